//! Scan and exscan by recursive doubling: in round i, each rank passes its partial result 2^i ranks up.
//!
//! An exscan first moves every vector up one rank, and is then a scan without rank 0.
//!
//! Source: Hillis and Steele's parallel prefix. Cost: log₂p (α + nβ + nγ), and a round more for an exscan.

use crate::algorithms::parts::*;

pub fn scan(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) -> impl Future<Output = ()> {
    prefix(comm, call, parameters.segment(), 0)
}

pub fn exscan(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) -> impl Future<Output = ()> {
    prefix(comm, call, parameters.segment(), 1)
}

/// Rank r gets the combination of the ranks up to r - `shift`.
async fn prefix(comm: &Comm<'_>, call: &Call<'_>, segment: usize, shift: usize) {
    let (op, rank) = (call.reduction(), comm.rank());
    let segments = Segments::new(call.send.whole().len(), segment, op.unit());
    let spare = comm.scratch(segments.longest());
    for segment in segments {
        let mut partial = segment.of(call.send.whole());
        if rank < shift {
            if comm.size() > 1 {
                comm.send(1, partial).await;
            }
            continue;
        }
        let result = segment.of(call.recv.whole());
        if rank == 0 {
            let copies = powers(1, 2, comm.size()).map(|peer| comm.send(peer, partial));
            join(together(copies), comm.copy(result, partial)).await;
            continue;
        }
        let (mut distance, mut shifting) = (1, shift > 0);
        while shifting || distance + shift < comm.size() {
            let passed = if rank + distance < comm.size() { partial } else { View::EMPTY };
            if shifting || rank >= distance + shift {
                // The new partial result may not overwrite the one that is on its way.
                let into = if passed.same_as(result) { spare.first(result.len()) } else { result };
                let sink =
                    if shifting { Sink::Store(into) } else { comm.in_rank_order(rank - distance, op, into, partial) };
                join(comm.send(rank + distance, passed), comm.recv_to(rank - distance, sink)).await;
                partial = into;
            } else {
                comm.send(rank + distance, passed).await;
            }
            (distance, shifting) = (if shifting { 1 } else { 2 * distance }, false);
        }
        comm.copy_now(result, partial);
    }
}
