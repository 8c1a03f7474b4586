//! Bruck's alltoall: a block travels its distance one base-k digit at a time, with all others that share that digit.
//!
//! In the v and w forms the ranks first agree on the longest block, and pad every block to it.
//!
//! Source: Bruck, Ho, Kipnis, Upfal and Weathersby. Cost: log_k p (α + (k-1)/k p nβ).

use crate::algorithms::parts::*;

use oxcoll_dte::Element;
use oxcoll_ops::Op;

use crate::algorithms::allreduce::recursive_doubling;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let (size, radix) = (comm.size(), parameters.radix());
    let each = if call.collective == Collective::Alltoall {
        call.send.at(0).len()
    } else {
        longest_block(comm, call, parameters).await
    };
    let scratch = [(); 3].map(|()| comm.scratch(size * each));
    let [by_distance, outbox, inbox] = scratch.each_ref().map(|scratch| scratch.all());
    for distance in 0..size {
        comm.copy_now(by_distance.slice(distance * each, each), call.send.at(comm.above(distance)));
    }

    for stride in powers(1, radix, size) {
        // The runs of blocks that make a hop, and each hop's part of a box.
        let runs = |hop: usize| {
            let firsts = (hop..size).step_by(stride * radix);
            firsts.map(move |first| by_distance.slice(first * each, stride.min(size - first) * each))
        };
        let hops = || {
            multiples(stride, radix, size).scan(Part::NONE, |part, hop| {
                *part = Part { offset: part.end(), len: runs(hop).map(|run| run.len()).sum() };
                Some((hop, *part))
            })
        };
        let boxed_runs = || {
            multiples(stride, radix, size).flat_map(runs).scan(Part::NONE, |part, run| {
                *part = Part { offset: part.end(), len: run.len() };
                Some((run, *part))
            })
        };
        boxed_runs().for_each(|(run, part)| comm.copy_now(part.of(outbox), run));
        join(
            together(hops().map(|(hop, part)| comm.send(comm.above(hop), part.of(outbox)))),
            together(hops().map(|(hop, part)| comm.recv(comm.below(hop), part.of(inbox)))),
        )
        .await;
        boxed_runs().for_each(|(run, part)| comm.copy_now(run, part.of(inbox)));
    }

    for distance in 0..size {
        let block = call.recv.at(comm.below(distance));
        let padded = call.collective != Collective::Alltoall;
        comm.copy_now(block, by_distance.slice(distance * each, if padded { block.len().min(each) } else { each }));
    }
}

async fn longest_block(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) -> usize {
    let longest = (0..comm.size()).map(|peer| call.send.at(peer).len() as u64).max().unwrap_or(0);
    let mut bytes = longest.to_ne_bytes();
    let max = Reduction::builtin(Op::Max, Element::U64).expect("integers have a maximum");
    let value = View::of_bytes_mut(&mut bytes);
    let agreement = Call { collective: Collective::Allreduce, op: Some(&max), ..call.stage(value, value, 0) };
    recursive_doubling::run(comm, &agreement, parameters).await;
    // After a fault the ranks may differ, and one that took 0 would send nothing.
    (if comm.link().is_spoiled() { longest } else { u64::from_ne_bytes(bytes) }).max(1) as usize
}
