//! A constructor tree, as a program would write it.

use oxcoll_dte::{Class, Combiner, Dimension, Distribution, Element, Order};

/// A predefined type.
#[derive(Clone, Copy, Debug)]
pub struct Named {
    pub class: Class,
    pub element: Element,
    pub alignment: i64,
    /// Displacement and size of each value.
    pub fields: &'static [(i64, i64)],
}

/// In the order of `named` in `host.c`.
pub const NAMED: [Named; 8] = [
    Named { class: Class::Byte, element: Element::Byte, alignment: 1, fields: &[(0, 1)] },
    Named { class: Class::Signed, element: Element::I16, alignment: 2, fields: &[(0, 2)] },
    Named { class: Class::Signed, element: Element::I32, alignment: 4, fields: &[(0, 4)] },
    Named { class: Class::Real, element: Element::F32, alignment: 4, fields: &[(0, 4)] },
    Named { class: Class::Real, element: Element::F64, alignment: 8, fields: &[(0, 8)] },
    Named { class: Class::Complex, element: Element::ComplexF64, alignment: 8, fields: &[(0, 16)] },
    Named { class: Class::SignedInt, element: Element::I16Int, alignment: 4, fields: &[(0, 2), (4, 4)] },
    Named { class: Class::RealInt, element: Element::F64Int, alignment: 8, fields: &[(0, 8), (8, 4)] },
];

#[derive(Clone, Debug)]
pub enum Constructor {
    /// An index into `NAMED`.
    Named(usize),
    Dup,
    Contiguous(usize),
    Vector {
        count: usize,
        length: usize,
        stride: i64,
        in_bytes: bool,
    },
    Indexed {
        lengths: Vec<usize>,
        displacements: Vec<i64>,
        in_bytes: bool,
    },
    IndexedBlock {
        length: usize,
        displacements: Vec<i64>,
        in_bytes: bool,
    },
    Struct {
        lengths: Vec<usize>,
        displacements: Vec<i64>,
    },
    Subarray {
        sizes: Vec<usize>,
        subsizes: Vec<usize>,
        starts: Vec<usize>,
        order: Order,
    },
    Darray {
        rank: usize,
        dimensions: Vec<Dimension>,
        order: Order,
    },
    Resized {
        lb: i64,
        extent: i64,
    },
}

#[derive(Clone, Debug)]
pub struct Recipe {
    pub constructor: Constructor,
    pub inner: Vec<Recipe>,
}

/// The arrays of `MPI_Type_get_contents`.
#[derive(Clone, Default)]
pub struct Arguments {
    is_large: bool,
    pub integers: Vec<i32>,
    pub addresses: Vec<i64>,
    pub large_counts: Vec<i64>,
}

impl Arguments {
    fn integers(&mut self, values: impl IntoIterator<Item = i32>) -> &mut Self {
        self.integers.extend(values);
        self
    }

    fn counts(&mut self, values: &[usize]) -> &mut Self {
        self.distances(&values.iter().map(|&value| value as i64).collect::<Vec<_>>(), false)
    }

    fn distances(&mut self, values: &[i64], in_bytes: bool) -> &mut Self {
        match (self.is_large, in_bytes) {
            (true, _) => self.large_counts.extend(values),
            (false, true) => self.addresses.extend(values),
            (false, false) => self.integers.extend(values.iter().map(|&value| value as i32)),
        }
        self
    }
}

impl Constructor {
    pub fn of(self, inner: Recipe) -> Recipe {
        Recipe { constructor: self, inner: vec![inner] }
    }

    pub fn alone(self) -> Recipe {
        Recipe { constructor: self, inner: Vec::new() }
    }

    pub fn combiner(&self) -> Combiner {
        match self {
            Constructor::Named(_) => Combiner::Named,
            Constructor::Dup => Combiner::Dup,
            Constructor::Contiguous(_) => Combiner::Contiguous,
            Constructor::Vector { in_bytes: false, .. } => Combiner::Vector,
            Constructor::Vector { .. } => Combiner::Hvector,
            Constructor::Indexed { in_bytes: false, .. } => Combiner::Indexed,
            Constructor::Indexed { .. } => Combiner::Hindexed,
            Constructor::IndexedBlock { in_bytes: false, .. } => Combiner::IndexedBlock,
            Constructor::IndexedBlock { .. } => Combiner::HindexedBlock,
            Constructor::Struct { .. } => Combiner::Struct,
            Constructor::Subarray { .. } => Combiner::Subarray,
            Constructor::Darray { .. } => Combiner::Darray,
            Constructor::Resized { .. } => Combiner::Resized,
        }
    }

    /// The arguments of the plain constructor, or of its large-count form.
    pub fn arguments(&self, is_large: bool) -> Arguments {
        let mut arguments = Arguments { is_large, ..Arguments::default() };
        let all = &mut arguments;
        match self {
            Constructor::Named(_) | Constructor::Dup => all,
            Constructor::Contiguous(count) => all.counts(&[*count]),
            Constructor::Vector { count, length, stride, in_bytes } => {
                all.counts(&[*count, *length]).distances(&[*stride], *in_bytes)
            }
            Constructor::Indexed { lengths, displacements, in_bytes } => {
                all.counts(&[lengths.len()]).counts(lengths).distances(displacements, *in_bytes)
            }
            Constructor::IndexedBlock { length, displacements, in_bytes } => {
                all.counts(&[displacements.len(), *length]).distances(displacements, *in_bytes)
            }
            Constructor::Struct { lengths, displacements } => {
                all.counts(&[lengths.len()]).counts(lengths).distances(displacements, true)
            }
            Constructor::Subarray { sizes, subsizes, starts, order } => all
                .integers([sizes.len() as i32])
                .counts(sizes)
                .counts(subsizes)
                .counts(starts)
                .integers([*order as i32]),
            Constructor::Darray { rank, dimensions, order } => {
                let code = |dimension: &Dimension| match dimension.distribution {
                    Distribution::Block(length) => (0, length),
                    Distribution::Cyclic(length) => (1, length),
                    Distribution::None => (2, None),
                };
                let processes = dimensions.iter().map(|dimension| dimension.processes as i32);
                all.integers([processes.clone().product(), *rank as i32, dimensions.len() as i32])
                    .counts(&dimensions.iter().map(|dimension| dimension.size).collect::<Vec<_>>())
                    .integers(dimensions.iter().map(|dimension| code(dimension).0))
                    .integers(dimensions.iter().map(|dimension| code(dimension).1.map_or(-1, |length| length as i32)))
                    .integers(processes)
                    .integers([*order as i32])
            }
            Constructor::Resized { lb, extent } => all.distances(&[*lb, *extent], true),
        };
        arguments
    }
}
