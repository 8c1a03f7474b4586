//! `oxcoll tune`. Each run tries one candidate in every cell at once, through a tuning file of its own. The winners
//! are then measured afresh against the built-in rules, because the best of many noisy times flatters itself.

mod cell;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use indicatif::ProgressBar;
use oxcoll_config::{Form, Rule, Settings, Tuning};

use crate::bench::case::{self, Layout, Series};
use crate::bench::program::{self, Program};
use crate::bench::statistics::Sample;
use crate::cache::Cache;
use crate::launch::{self, Job};
use crate::process::TimedOut;
use crate::{bench, files, glue};
use cell::{Candidate, Cell, Target, Times};

const TIME_PER_CASE: Duration = Duration::from_millis(5);
const CONFIRMING_ROUNDS: u32 = 7;
/// The built-in rules are run again after this many trials, as the machine drifts.
const TRIALS_PER_BASELINE: usize = 4;
/// The built-in rules, a few trials, and three rounds to confirm.
const LEAST_RUNS: u32 = 12;

#[derive(clap::Args)]
pub struct Args {
    /// Names such as allreduce, or all
    #[arg(
        default_value = "barrier,bcast,reduce,allreduce,allgather,alltoall,reduce_scatter_block",
        value_delimiter = ','
    )]
    collectives: Vec<String>,
    /// The tuning file to write
    #[arg(short, long, value_name = "FILE", default_value = "oxcoll-tuning.toml")]
    output: PathBuf,
    /// The time to spend, at most
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..))]
    budget: u32,
    /// The form to tune: blocking, nonblocking or persistent
    #[arg(long, default_value = "blocking")]
    form: Form,
    #[command(flatten)]
    sizes: case::Sizes,
    #[command(flatten)]
    glue: glue::Options,
    /// The launcher and its arguments, without a program [default: two bound ranks of the MPI on PATH]
    #[arg(last = true, value_name = "LAUNCHER")]
    launcher: Vec<OsString>,
}

struct Tuner {
    job: Job,
    program: Program,
    /// In the cache, which every node sees.
    scratch: tempfile::TempDir,
    bar: ProgressBar,
    start: Instant,
    end: Instant,
}

/// Cells by index, and what each is to run: `None` for the built-in choice.
type Plan = [(usize, Option<Candidate>)];

pub fn run(args: Args) -> Result<ExitCode> {
    let (start, budget) = (Instant::now(), Duration::from_secs(args.budget.into()));
    let settings = launch::check_settings()?.settings;
    let (collectives, sizes) = (case::collectives(&args.collectives)?, args.sizes.list()?);
    for &collective in &collectives {
        check_tunable(&settings, collective, args.form)?;
    }
    files::check_writable(&args.output)?;
    let job = Job::new(&launch::or_two_ranks(&args.launcher, &args.glue)?, &args.glue)?;
    job.warn();
    let (program, scratch) = (Program::build(&job.glue.mpi)?, Cache::open()?.scratch()?);
    let tuner =
        Tuner { job, program, scratch, bar: bench::progress_bar(args.budget.into()), start, end: start + budget };

    let too_short = || format!("--budget {} is too short; raise it, or name fewer collectives or sizes", args.budget);
    let explain = |error: anyhow::Error| if error.is::<TimedOut>() { error.context(too_short()) } else { error };
    let first = Series::new(collectives[0], args.form, Layout::Contiguous, &sizes[..1]);
    let report = tuner.program.report(&tuner.job, first.as_slice(), Some(tuner.end)).map_err(explain)?;
    let can_offload = report.nodes > 1 && report.device.is_some();
    let target = Target { ranks: report.ranks, nodes: report.nodes, form: args.form, can_offload };
    let mut cells: Vec<_> = collectives.iter().flat_map(|&it| Cell::all_of(it, &sizes, target)).collect();

    let before = Instant::now();
    tuner.run_built_in(&mut cells, tuner.end).map_err(explain)?;
    let (one_run, left) = (before.elapsed(), tuner.end.saturating_duration_since(Instant::now()));
    ensure!(one_run * LEAST_RUNS <= left, "{}: one run takes {one_run:.1?}, and {LEAST_RUNS} are needed", too_short());
    let searched_all = in_time(tuner.search(&mut cells, tuner.end - (one_run * 2 * CONFIRMING_ROUNDS).min(left / 2)))?;
    let winners = tuner.confirm(&cells)?;
    tuner.bar.finish_and_clear();

    let heading = format!(
        "Measured by `oxcoll tune` under {}. Ranks: {}. Nodes: {}.",
        tuner.job.glue.mpi, target.ranks, target.nodes
    );
    let tuning = Tuning { rules: merged(winners.iter().map(|(rule, _)| rule.clone())) };
    files::write_atomically(&args.output, tuning.to_toml(&heading).as_bytes(), 0o644)?;
    for (rule, gain) in &winners {
        let choice = [rule.algorithm.clone(), rule.path.map(|path| path.to_string())].into_iter().flatten();
        let sizes = if rule.bytes.max == usize::MAX {
            "any size".into()
        } else {
            format!("{} to {} bytes", rule.bytes.min, rule.bytes.max)
        };
        println!("{:<21} {sizes:<26} {gain:>5.2}x  {}", rule.collectives[0], choice.collect::<Vec<_>>().join(", "));
    }
    if !searched_all {
        println!("The budget ran out before every candidate was tried.");
    }
    println!("The built-in choice was beaten in {} of {} cases.", winners.len(), cells.len());
    let path = std::path::absolute(&args.output)?;
    println!("To use the result: export OXCOLL_TUNING_FILE={}", shlex::try_quote(&path.to_string_lossy())?);
    Ok(ExitCode::SUCCESS)
}

/// Variables win over a tuning file, so they would hide every trial.
fn check_tunable(settings: &Settings, collective: oxcoll_config::Collective, form: Form) -> Result<()> {
    ensure!(settings.enable, "OXCOLL_ENABLE=0 leaves nothing to tune");
    ensure!(
        !settings.reproducible || !collective.is_reduction(),
        "OXCOLL_REPRODUCIBLE fixes the algorithm of {collective}"
    );
    ensure!(settings.collectives.contains(collective, form), "OXCOLL_COLLECTIVES leaves {collective} to the host");
    if let Some(forced) = settings.for_call(collective, form).algorithm {
        bail!("{} would win over every rule; unset it", forced.scope.variable("ALGORITHM"));
    }
    Ok(())
}

/// Whether a stage ran to its end. Running out of time is no error.
fn in_time(stage: Result<()>) -> Result<bool> {
    match stage {
        Err(error) if error.is::<TimedOut>() => Ok(false),
        outcome => outcome.map(|()| true),
    }
}

/// Joins neighbouring ranges that have one choice.
fn merged(rules: impl Iterator<Item = Rule>) -> Vec<Rule> {
    let mut merged: Vec<Rule> = Vec::new();
    for rule in rules {
        match merged.last_mut() {
            Some(last)
                if last.bytes.max.checked_add(1) == Some(rule.bytes.min)
                    && *last == (Rule { bytes: last.bytes, ..rule.clone() }) =>
            {
                last.bytes.max = rule.bytes.max;
            }
            _ => merged.push(rule),
        }
    }
    merged
}

impl Tuner {
    /// Runs one job, and gives each planned cell's samples.
    fn measure(&self, cells: &[Cell], plan: &Plan, deadline: Instant) -> Result<Vec<Vec<Sample>>> {
        ensure!(Instant::now() < deadline, TimedOut);
        self.bar.set_position(self.start.elapsed().as_secs());
        let rules = plan.iter().filter_map(|(index, candidate)| Some(cells[*index].rule(candidate.as_ref()?)));
        let text = Tuning { rules: rules.collect() }.to_toml("");
        // A new name each time, because a network file system may serve an old file from its cache.
        let file = tempfile::NamedTempFile::new_in(self.scratch.path())?;
        std::fs::write(file.path(), &text)?;

        let series: Vec<_> = plan.iter().map(|(index, _)| cells[*index].series.clone()).collect();
        let settings = [("OXCOLL_TUNING_FILE", file.path().as_os_str()), ("OXCOLL_REPORT", "off".as_ref())];
        let command = self.job.command(&self.program.arguments(&series, TIME_PER_CASE), &settings)?;
        let mut samples = program::run(command, &series, Some(deadline)).context("a trial failed")?.samples.into_iter();
        Ok(series.iter().map(|series| samples.by_ref().take(series.sizes.len()).collect()).collect())
    }

    fn run_built_in(&self, cells: &mut [Cell], deadline: Instant) -> Result<()> {
        self.bar.set_message("the built-in rules");
        let plan: Vec<_> = (0..cells.len()).map(|index| (index, None)).collect();
        let runs = self.measure(cells, &plan, deadline)?;
        cells.iter_mut().zip(runs).for_each(|(cell, run)| cell.built_in.add(run));
        Ok(())
    }

    fn search(&self, cells: &mut [Cell], deadline: Instant) -> Result<()> {
        for trial in 1.. {
            let next = cells.iter_mut().map(Cell::next_candidate).enumerate();
            let plan: Vec<_> = next.filter(|(_, candidate)| candidate.is_some()).collect();
            if plan.is_empty() {
                break;
            }
            self.bar.set_message(format!("trial {trial}: {} candidates", plan.len()));
            let runs = self.measure(cells, &plan, deadline)?;
            for ((index, candidate), run) in plan.into_iter().zip(runs) {
                cells[index].record(candidate.unwrap_or_default(), run);
            }
            if trial % TRIALS_PER_BASELINE == 0 {
                self.run_built_in(cells, deadline)?;
            }
        }
        Ok(())
    }

    /// The rules that hold up, each with its gain.
    fn confirm(&self, cells: &[Cell]) -> Result<Vec<(Rule, f64)>> {
        let finalists: Vec<_> =
            cells.iter().enumerate().filter_map(|(index, cell)| Some((index, cell.finalist()?))).collect();
        let plans = [false, true].map(|tuned| {
            finalists.iter().map(|&(index, candidate)| (index, tuned.then(|| candidate.clone()))).collect::<Vec<_>>()
        });
        let mut times = vec![[Times::default(), Times::default()]; finalists.len()];
        let rounds = if finalists.is_empty() { 0 } else { CONFIRMING_ROUNDS as usize };
        in_time((0..2 * rounds).try_for_each(|turn| {
            self.bar.set_message(format!("confirming {} winners, round {}", finalists.len(), turn / 2 + 1));
            // Each side goes first in every other round.
            let side = turn.div_ceil(2) % 2;
            let runs = self.measure(cells, &plans[side], self.end)?;
            times.iter_mut().zip(runs).for_each(|(sides, run)| sides[side].add(run));
            Ok(())
        }))?;
        let confirmed = finalists.iter().zip(&times).filter(|(_, [built_in, tuned])| tuned.clearly_beat(built_in));
        let winner = |(&(index, candidate), [built_in, tuned]): (&(usize, &Candidate), &[Times; 2])| {
            (cells[index].rule(candidate), tuned.speed_up_over(built_in))
        };
        Ok(confirmed.map(winner).collect())
    }
}
