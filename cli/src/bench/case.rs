//! What is measured.

use std::fmt;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use oxcoll_config::{Collective, Form, format_bytes, parse_bytes};

const ELEMENT_BYTES: usize = size_of::<f64>();
const MOST_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Layout {
    /// Consecutive doubles
    Contiguous,
    /// Every third double
    Strided,
    /// Runs of 256 bytes
    Blocks,
    /// A grid's halo across its fastest axis, two cells deep
    Face,
    /// A grid's halo across its middle axis
    Plane,
    /// Two fields of an array of records
    Particles,
    /// Runs and gaps of random lengths
    Irregular,
    /// Sent by rows, received by columns
    Transpose,
    /// Each of the above
    All,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.to_possible_value().expect("no variant is skipped").get_name())
    }
}

/// One call at several sizes.
#[derive(Clone, Debug)]
pub struct Series {
    pub collective: Collective,
    pub form: Form,
    pub layout: Layout,
    /// Bytes of one block: what one rank sends to, or gets from, one other.
    pub sizes: Vec<usize>,
}

impl Series {
    /// `None` where MPI has no such call: its built-in operations take no derived type.
    pub fn new(collective: Collective, form: Form, layout: Layout, sizes: &[usize]) -> Option<Series> {
        let is_barrier = collective == Collective::Barrier;
        let sizes = if is_barrier { vec![0] } else { sizes.to_vec() };
        let exists = layout == Layout::Contiguous || !(is_barrier || collective.is_reduction());
        exists.then_some(Series { collective, form, layout, sizes })
    }

    pub fn argument(&self) -> String {
        let sizes: Vec<_> = self.sizes.iter().map(usize::to_string).collect();
        format!("{}/{}/{}/{}", self.collective, self.form, self.layout, sizes.join(","))
    }
}

#[derive(clap::Args)]
pub struct Sizes {
    /// The least bytes of a block
    #[arg(long, default_value = "8", value_name = "BYTES", value_parser = size)]
    min: usize,
    /// The most bytes of a block
    #[arg(long, default_value = "2m", value_name = "BYTES", value_parser = size)]
    max: usize,
    /// From one size to the next
    #[arg(long, default_value_t = 4.0)]
    factor: f64,
}

fn size(text: &str) -> Result<usize, String> {
    let bytes = parse_bytes(text).ok().filter(|bytes| (ELEMENT_BYTES..=MOST_BYTES).contains(bytes));
    bytes.ok_or_else(|| format!("expected a size from {ELEMENT_BYTES} to {}, such as 4k", format_bytes(MOST_BYTES)))
}

impl Sizes {
    /// In whole doubles, rising.
    pub fn list(&self) -> Result<Vec<usize>> {
        ensure!(self.min <= self.max, "--min {} is above --max {}", format_bytes(self.min), format_bytes(self.max));
        ensure!(self.factor >= 1.1, "--factor {} is under 1.1", self.factor);
        let exact = std::iter::successors(Some(self.min as f64), |bytes| Some(bytes * self.factor));
        let within = exact.take_while(|&bytes| bytes <= self.max as f64);
        let mut sizes: Vec<_> = within.map(|bytes| bytes as usize / ELEMENT_BYTES * ELEMENT_BYTES).collect();
        sizes.dedup();
        Ok(sizes)
    }
}

/// Collectives by name, or `all`.
pub fn collectives(names: &[String]) -> Result<Vec<Collective>> {
    let mut chosen = Vec::new();
    for name in names {
        let named: Vec<_> = Collective::ALL.into_iter().filter(|it| name == "all" || name == it.name()).collect();
        let known = Collective::ALL.map(Collective::name).join(", ");
        ensure!(!named.is_empty(), "no collective is called {name:?}; choose from all, {known}");
        chosen.extend(named);
    }
    chosen.sort();
    chosen.dedup();
    Ok(chosen)
}
