//! Prints the fastest algorithm for each size on simulated machines, beside the built-in rules' choice and the model's
//! lower bound, and plots the last machine. `--rules-only` tries nothing but the rules, which is far quicker.
//!
//! `cargo run --release -p oxcoll-coll --example simulate -- 1x64 8x16 64x64 plot.svg`

mod plot;

use std::error::Error;
use std::process::ExitCode;

use oxcoll_coll::select::{Adapter, Selector};
use oxcoll_coll::sim::{Machine, Scenario, Team};
use oxcoll_coll::{Algorithm, Choice, catalog};
use oxcoll_config::Collective::{self, Allgather, Allreduce, Barrier, Bcast, Reduce};
use oxcoll_config::{Settings, format_bytes};

const USAGE: &str =
    "usage: simulate [--rules-only] NODESxRANKS_PER_NODE... [PLOT.svg], such as: simulate 8x16 64x64 plot.svg";
const MOST_RANKS: usize = 16384;
const ITEM_BYTES: usize = 4;

/// Tried on every algorithm that has these parameters.
const VARIANTS: [&str; 10] = [
    "",
    "radix=2",
    "radix=4",
    "radix=8",
    "radix=8,node_radix=8",
    "radix=4,node_radix=2",
    "radix=2,node_radix=2,segment=16k",
    "radix=2,node_radix=1,segment=16k",
    "radix=1,node_radix=1,segment=32k",
    "radix=1,node_radix=1",
];

/// One collective at one size. Times are in microseconds.
struct Row {
    collective: Collective,
    /// Of the result.
    bytes: usize,
    bound: f64,
    builtin: (Choice, f64),
    best: (Choice, f64),
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("simulate: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    let rules_only = arguments.extract_if(.., |argument| argument == "--rules-only").count() > 0;
    let variants = if rules_only { &[][..] } else { &VARIANTS };
    let plot_file = arguments.pop_if(|last| last.ends_with(".svg"));
    let machines = arguments.iter().map(|text| parse_machine(text)).collect::<Result<Vec<_>, _>>()?;
    let selector = Selector::new(&Settings::default(), Adapter::Usable)?;
    let mut last = None;
    for machine in machines {
        last = Some((machine, survey(&machine, &selector, variants)?));
    }
    let (machine, rows) = last.ok_or(USAGE)?;
    plot_file.map_or(Ok(()), |file| plot::draw(&file, &machine, &rows))
}

fn parse_machine(text: &str) -> Result<Machine, String> {
    let counts = text.split_once('x').and_then(|(nodes, ranks)| Some((nodes.parse().ok()?, ranks.parse().ok()?)));
    let (nodes, ranks_per_node): (usize, usize) = counts.ok_or_else(|| format!("{text:?} is no machine; {USAGE}"))?;
    if !(2..=MOST_RANKS).contains(&nodes.saturating_mul(ranks_per_node)) {
        return Err(format!("{text} does not have from 2 to {MOST_RANKS} ranks"));
    }
    Ok(Machine::cluster(nodes, ranks_per_node))
}

fn survey(machine: &Machine, selector: &Selector, variants: &[&str]) -> Result<Vec<Row>, Box<dyn Error>> {
    println!("\nSimulated: {} nodes of {} ranks. Times in µs.\n", machine.nodes, machine.ranks_per_node);
    println!("| Collective | Bytes | Bound | Built-in rule | Time | × bound | Fastest tried | Time |");
    println!("|---|--:|--:|---|--:|--:|---|--:|");
    let team = machine.team();
    let mut rows = Vec::new();
    for collective in [Barrier, Bcast, Reduce, Allreduce, Allgather] {
        let blocks = if collective == Allgather { machine.ranks() } else { 1 };
        let mut counts: Vec<_> = (1..=8).map(|power| ((1 << (3 * power)) / blocks).max(8) / ITEM_BYTES).collect();
        counts.dedup();
        for count in if collective == Barrier { vec![0] } else { counts } {
            let row = compare(machine, &team, selector, variants, collective, count, count * blocks * ITEM_BYTES)?;
            let Row { bound, builtin: (builtin, time), best: (best, best_time), .. } = row;
            let (bytes, ratio) = (format_bytes(row.bytes), time / bound);
            println!(
                "| {collective} | {bytes} | {bound:.2} | `{builtin}` | {time:.2} | {ratio:.2} | `{best}` | {best_time:.2} |"
            );
            rows.push(row);
        }
    }
    Ok(rows)
}

fn compare(
    machine: &Machine,
    team: &Team,
    selector: &Selector,
    variants: &[&str],
    collective: Collective,
    count: usize,
    bytes: usize,
) -> Result<Row, Box<dyn Error>> {
    let time = |choice| Scenario::new(team, choice, count).time(machine).map(|run| (choice, run.nanoseconds / 1e3));
    let any = catalog::of(collective).next().ok_or("the catalog is empty")?.with_defaults();
    let query = Scenario::new(team, any, count).query();
    let builtin = time(selector.decide(&query).choice.ok_or("the built-in rules chose the host")?)?;
    let (mut best, mut tried) = (builtin, vec![builtin.0]);
    for row in catalog::of(collective).filter(|row| row.unmet(&query).is_none() && is_worth_trying(row, machine)) {
        for choice in variants.iter().map(|variant| catalog::parse(collective, &format!("{}:{variant}", row.name))) {
            if let Some(choice) = choice.ok().filter(|choice| !tried.contains(choice)) {
                tried.push(choice);
                best = std::cmp::min_by(best, time(choice)?, |a, b| a.1.total_cmp(&b.1));
            }
        }
    }
    let bound = machine.lower_bound(collective, bytes).ok_or("the model has no bound")? / 1e3;
    Ok(Row { collective, bytes, bound, builtin, best })
}

/// The model has no adapter that runs collectives, and p² messages take too long to simulate on a large machine.
fn is_worth_trying(row: &Algorithm, machine: &Machine) -> bool {
    let is_quadratic = row.name.ends_with("ring") || (row.collective, row.name) == (Allgather, "linear");
    !row.needs_adapter() && (machine.ranks() <= 512 || !is_quadratic)
}
