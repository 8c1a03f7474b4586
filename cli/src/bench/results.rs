//! The outcome of `oxcoll bench`, as a table, CSV or JSON.

use std::fmt::{self, Write};

use anyhow::Result;
use serde::Serialize;

use super::case::Series;
use super::statistics::{self, Sample};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Table,
    Csv,
    Json,
}

#[derive(Serialize)]
pub struct Results {
    version: u32,
    host: String,
    ranks: usize,
    nodes: usize,
    /// oxcoll first.
    pub contenders: Vec<String>,
    pub series: Vec<SeriesResult>,
    /// The geometric mean over all cases.
    pub speed_up: f64,
}

#[derive(Serialize)]
pub struct SeriesResult {
    collective: &'static str,
    form: &'static str,
    layout: String,
    pub cases: Vec<CaseResult>,
    speed_up: f64,
}

#[derive(Serialize)]
pub struct CaseResult {
    pub bytes: usize,
    /// One for each contender.
    pub microseconds: Vec<f64>,
    /// Over the fastest other contender.
    speed_up: f64,
    /// False if the cores were never equally far apart for oxcoll and for some peer.
    paired: bool,
}

impl CaseResult {
    fn new(samples: &[Vec<Sample>]) -> CaseResult {
        let medians = samples.iter().map(|rounds| statistics::median(rounds.iter().map(|sample| sample.microseconds)));
        let speed_ups = samples[1..].iter().map(|peer| statistics::speed_up(&samples[0], peer));
        CaseResult {
            bytes: samples[0][0].bytes,
            microseconds: medians.collect(),
            speed_up: speed_ups.fold(f64::INFINITY, f64::min),
            paired: super::is_paired(samples),
        }
    }
}

impl SeriesResult {
    pub fn title(&self) -> String {
        format!("{}, {}, {}", self.collective, self.form, self.layout)
    }
}

impl Results {
    pub fn new(
        host: String,
        (ranks, nodes): (usize, usize),
        contenders: Vec<String>,
        series: &[Series],
        samples: &[Vec<Vec<Sample>>],
    ) -> Results {
        let mut all_cases = samples.iter().map(|case| CaseResult::new(case));
        let result_of = |series: &Series| {
            let cases: Vec<_> = all_cases.by_ref().take(series.sizes.len()).collect();
            let speed_up = statistics::geometric_mean(cases.iter().map(|case| case.speed_up));
            let (collective, form) = (series.collective.name(), series.form.name());
            SeriesResult { collective, form, layout: series.layout.to_string(), cases, speed_up }
        };
        let series: Vec<_> = series.iter().map(result_of).collect();
        let speed_up = statistics::geometric_mean(series.iter().flat_map(|it| &it.cases).map(|case| case.speed_up));
        Results { version: 1, host, ranks, nodes, contenders, series, speed_up }
    }

    pub fn to_text(&self, format: Format) -> Result<String> {
        let mut text = String::new();
        match format {
            Format::Table => self.write_table(&mut text)?,
            Format::Csv => self.write_csv(&mut text)?,
            Format::Json => writeln!(text, "{}", serde_json::to_string_pretty(self)?)?,
        }
        Ok(text)
    }

    fn cases(&self) -> impl Iterator<Item = (&SeriesResult, &CaseResult)> {
        self.series.iter().flat_map(|series| series.cases.iter().map(move |case| (series, case)))
    }

    fn write_table(&self, out: &mut String) -> fmt::Result {
        let width = self.contenders.iter().map(|name| name.len() + 2).fold(12, usize::max);
        writeln!(out, "# Host: {}. Ranks: {}. Nodes: {}. Times in microseconds.", self.host, self.ranks, self.nodes)?;
        for series in &self.series {
            write!(out, "\n# {}\n{:<10}", series.title(), "# Size")?;
            self.contenders.iter().try_for_each(|name| write!(out, "{name:>width$}"))?;
            writeln!(out, "{:>10}", "Speed-up")?;
            for case in &series.cases {
                write!(out, "{:<10}", case.bytes)?;
                case.microseconds.iter().try_for_each(|time| write!(out, "{time:>width$.2}"))?;
                writeln!(out, "{:>10.2}{}", case.speed_up, if case.paired { "" } else { " ?" })?;
            }
            writeln!(out, "# Geometric mean: {:.2}", series.speed_up)?;
        }
        writeln!(out)?;
        if self.cases().any(|(_, case)| !case.paired) {
            writeln!(out, "# ? The distance between the cores differed from run to run.")?;
        }
        if let Some((series, case)) = self.cases().min_by(|a, b| a.1.speed_up.total_cmp(&b.1.speed_up)) {
            writeln!(out, "# Lowest speed-up: {:.2} ({}, {} bytes)", case.speed_up, series.title(), case.bytes)?;
        }
        writeln!(out, "# Speed-up over the fastest other contender, geometric mean of all cases: {:.2}", self.speed_up)
    }

    /// No field can hold a comma or a quote.
    fn write_csv(&self, out: &mut String) -> fmt::Result {
        write!(out, "collective,form,layout,bytes")?;
        self.contenders.iter().try_for_each(|name| write!(out, ",us_{name}"))?;
        writeln!(out, ",speed_up,paired")?;
        for (series, case) in self.cases() {
            write!(out, "{},{},{},{}", series.collective, series.form, series.layout, case.bytes)?;
            case.microseconds.iter().try_for_each(|time| write!(out, ",{time:.4}"))?;
            writeln!(out, ",{:.3},{}", case.speed_up, case.paired)?;
        }
        Ok(())
    }
}
