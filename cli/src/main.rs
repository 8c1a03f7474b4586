//! Runs an unchanged MPI program with faster collectives.

mod bench;
mod cache;
mod files;
mod glue;
mod launch;
mod mpi;
mod payload;
mod process;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// Runs an unchanged MPI program with faster collectives
#[derive(Parser)]
#[command(name = "oxcoll", version)]
enum Command {
    /// Run a launcher's command line with oxcoll loaded on every rank
    Run(run::Args),
    /// Time collectives with and without oxcoll
    Bench(bench::Args),
}

/// As `env` and `timeout` do, `run` keeps its own failures apart from the job's usual statuses.
const LAUNCH_FAILED: u8 = 125;

fn main() -> ExitCode {
    let command = Command::parse();
    let failure = if matches!(command, Command::Run(_)) { LAUNCH_FAILED } else { 1 };
    let outcome = match command {
        Command::Run(args) => run::run(args),
        Command::Bench(args) => bench::run(args),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("oxcoll: {error:#}");
        ExitCode::from(failure)
    })
}
