//! Allgather and allgatherv by recursive doubling: in round i, ranks that differ in bit i exchange all that they have.
//!
//! Source: Thakur, Rabenseifner and Gropp, on MPICH's collectives. Cost: log₂p α + (p-1) block β.

use crate::algorithms::parts::*;

use super::row::ByRank;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let row = ByRank::new(comm, &call.recv);
    double(comm, call.send.whole(), |ranks| row.span(ranks), None).await;
    row.finish(comm);
}

/// Fills every rank's block, this rank's from `mine`. `span` gives the blocks of consecutive ranks. The rank `complete`
/// has them all already, and gets none.
pub async fn double<'a>(
    comm: &Comm<'a>,
    mine: View<'a>,
    span: impl Fn(Range<usize>) -> View<'a>,
    complete: Option<usize>,
) {
    let rank = comm.rank();
    let mut own_copy = comm.copy(span(rank..rank + 1), mine);
    for bit in powers(1, 2, comm.size()) {
        let peer = rank ^ bit;
        let held_by = |rank: usize| span(rank & !(bit - 1)..(rank | (bit - 1)) + 1);
        let held = if bit == 1 { mine } else { held_by(rank) };
        let sending = comm.send(peer, if complete == Some(peer) { View::EMPTY } else { held });
        let receiving = comm.recv(peer, if complete == Some(rank) { View::EMPTY } else { held_by(peer) });
        join(sending, join(&mut own_copy, receiving)).await;
    }
    own_copy.await;
}
