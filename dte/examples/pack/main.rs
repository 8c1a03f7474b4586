//! Times pack, unpack and translation beside both hosts and a plain C loop. `make bench-pack` runs it.
//!
//! The contestants take turns on the same buffers in one process, and each figure is a median. Arguments, if any, choose
//! the cases whose names hold them.

#[path = "../../tests/engine"]
#[allow(dead_code)]
mod shared_with_tests {
    pub mod host;
    pub mod mock;
    pub mod model;
    pub mod recipe;
}
mod layouts;

use std::hint::black_box;
use std::time::Instant;

use host::{COMPILERS, Host};
use layouts::Layout;
use oxcoll_dte::View;
use shared_with_tests::{host, mock, model, recipe};

/// What the engine is also timed on: a transport packs a message in pieces.
const PIECE: usize = 32 << 10;
/// Reading this much pushes everything else out of the caches.
const EVICTION: usize = 128 << 20;

type PlainLoop = unsafe extern "C" fn(*mut u8, *mut u8, usize, *const i32);

struct Bench {
    hosts: [Host; 2],
    loops: &'static libloading::os::unix::Library,
    filler: Vec<u64>,
}

fn microseconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e6
}

/// The median of each contestant. Who goes first rotates.
fn medians<const N: usize>(rounds: usize, mut time: impl FnMut(usize) -> f64) -> [f64; N] {
    let mut samples = [const { Vec::new() }; N];
    for who in (0..rounds).flat_map(|round| (0..N).map(move |turn| (round + turn) % N)) {
        samples[who].push(time(who));
    }
    samples.map(|mut samples| *samples.select_nth_unstable_by(rounds / 2, f64::total_cmp).1)
}

impl Bench {
    /// The microseconds of the engine, the engine in pieces, the two hosts and the loop.
    fn transfer(&self, layout: &Layout, packs: bool, from_memory: bool) -> [f64; 5] {
        let types = self.hosts.each_ref().map(|host| host.make(&layout.recipe));
        let datatype = types[0].translate();
        let name = format!("{}_{}", if packs { "pack" } else { "unpack" }, layout.name);
        // SAFETY: the signature is that of every function in `loops.c`.
        let plain: PlainLoop = *unsafe { self.loops.get(name.as_bytes()) }.unwrap();
        let bytes = datatype.size();
        let run = |who: usize, [memory, packed]: &mut [Vec<u8>; 2]| {
            // SAFETY: `memory` holds one item of the layout, and `packed` its bytes.
            unsafe {
                if who < 2 {
                    let (view, piece) = (View::new(memory.as_mut_ptr(), &datatype, 1), [bytes, PIECE][who]);
                    for (index, packed) in packed.chunks_mut(piece).enumerate() {
                        let view = view.slice(index * piece, packed.len());
                        if packs { view.pack(packed) } else { view.unpack(packed) }
                    }
                } else if let Some(host) = self.hosts.get(who - 2) {
                    let transfer = if packs { host.pack } else { host.unpack };
                    transfer(types[who - 2].handle, 1, memory.as_mut_ptr(), packed.as_mut_ptr(), bytes as i32)
                } else {
                    plain(memory.as_mut_ptr(), packed.as_mut_ptr(), layout.n, layout.list.as_ptr())
                }
            }
        };

        let mut buffers = [vec![0; (datatype.true_lb() + datatype.true_extent()) as usize], vec![0; bytes]];
        buffers.iter_mut().for_each(|buffer| fastrand::fill(buffer));
        let result = |who| {
            let mut buffers = buffers.clone();
            run(who, &mut buffers);
            buffers
        };
        let expected = result(0);
        (1..5).for_each(|who| assert!(result(who) == expected, "contestant {who} gets another result in {name}"));

        medians(if from_memory { 11 } else { 101 }, |who| {
            if from_memory {
                black_box(black_box(&self.filler).iter().step_by(8).sum::<u64>());
                return microseconds(|| run(who, &mut buffers));
            }
            const REPEATS: usize = 4;
            run(who, &mut buffers);
            microseconds(|| (0..REPEATS).for_each(|_| run(who, &mut buffers))) / REPEATS as f64
        })
    }

    /// The microseconds of translation, and of each host's create and commit.
    fn translation(&self, blocks: usize) -> [f64; 3] {
        let recipe = layouts::mesh_blocks(blocks).recipe;
        let described = self.hosts[1].make(&recipe);
        medians(5, |who| {
            let (mut total, mut kept) = (0.0, None);
            match self.hosts.get(who.wrapping_sub(1)) {
                Some(host) => drop(host.make_observed(&recipe, &mut |call| total += microseconds(call))),
                None => total = microseconds(|| kept = Some(described.translate())),
            }
            total
        })
    }
}

fn summarise(against: &str, ratios: &[(f64, String)]) {
    let Some((worst, case)) = ratios.iter().min_by(|a, b| a.0.total_cmp(&b.0)) else { return };
    let mean = (ratios.iter().map(|ratio| ratio.0.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!("against {against}: geometric mean {mean:.2}x, worst {worst:.2}x ({case})");
}

fn main() {
    let filters: Vec<String> = std::env::args().skip(1).collect();
    let wanted = |case: &str| filters.is_empty() || filters.iter().any(|filter| case.contains(filter));
    let (hosts, loops) = (COMPILERS.map(Host::start), host::load_c("cc", include_str!("loops.c")));
    let bench = Bench { hosts, loops, filler: vec![1; EVICTION / 8] };

    let row = |case: &str, cells: &[String]| {
        println!("{case:<34}{}", cells.iter().map(|cell| format!("{cell:>11}")).collect::<String>())
    };
    row(
        "microseconds",
        &["oxcoll", "in 32 KiB", "MPICH", "Open MPI", "C loop", "vs hosts", "vs all"].map(String::from),
    );
    let (mut against_hosts, mut against_all) = (Vec::new(), Vec::new());
    for (source, bytes) in [("cache", 128 << 10), ("memory", 1 << 20)] {
        for layout in layouts::all(bytes) {
            for direction in ["pack", "unpack"] {
                let case = format!("{source}/{direction}/{}", layout.name);
                if !wanted(&case) {
                    continue;
                }
                let times = bench.transfer(&layout, direction == "pack", source == "memory");
                let [engine, _, mpich, open_mpi, plain] = times;
                let ratios = [open_mpi.min(mpich) / engine, open_mpi.min(mpich).min(plain) / engine];
                let cells = times.iter().map(|time| format!("{time:.1}"));
                row(&case, &cells.chain(ratios.map(|ratio| format!("{ratio:.2}x"))).collect::<Vec<_>>());
                against_hosts.push((ratios[0], case.clone()));
                against_all.push((ratios[1], case));
            }
        }
    }
    for blocks in [1_000_000, 10_000_000] {
        let case = format!("translate/{blocks}-blocks");
        if wanted(&case) {
            let times = bench.translation(blocks);
            let [engine, mpich, open_mpi] = times.map(|time| format!("{time:.0}"));
            let ratio = format!("{:.2}x", times[1].min(times[2]) / times[0]);
            row(&case, &[engine, String::new(), mpich, open_mpi, String::new(), ratio]);
        }
    }
    summarise("the faster host", &against_hosts);
    summarise("the best of the hosts and the loop", &against_all);
}
