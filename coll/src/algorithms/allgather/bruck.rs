//! Bruck's allgather and allgatherv: in round i a rank has k^i blocks from its own upwards, and gets as many from each
//! of k - 1 ranks above it.
//!
//! Blocks stay at their final places, so nothing is rotated; a run that passes the last rank goes as two messages.
//!
//! Source: Bruck, Ho, Kipnis, Upfal and Weathersby. Cost: log_k p α + (p-1) block β.

use crate::algorithms::parts::*;

use super::row::ByRank;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let row = ByRank::new(comm, &call.recv);
    concatenate(comm, parameters.radix(), call.send.whole(), |ranks| row.span(ranks)).await;
    row.finish(comm);
}

/// Fills every rank's block, this rank's from `mine`. `span` gives the blocks of consecutive ranks.
pub async fn concatenate<'a>(comm: &Comm<'a>, radix: usize, mine: View<'a>, span: impl Fn(Range<usize>) -> View<'a>) {
    let (rank, size) = (comm.rank(), comm.size());
    let mut own_copy = comm.copy(span(rank..rank + 1), mine);
    for have in powers(1, radix, size) {
        let messages = || multiples(have, radix, size).flat_map(|distance| [(distance, 0), (distance, 1)]);
        let blocks = |first: usize, distance: usize, half: u16| {
            let end = first + have.min(size - distance);
            span(if half == 0 { first..end.min(size) } else { 0..end.saturating_sub(size) })
        };
        let sends = messages().map(|(distance, half)| {
            let data = if have == 1 && half == 0 { mine } else { blocks(rank, distance, half) };
            comm.with_step(half).send(comm.below(distance), data)
        });
        let receives = messages().map(|(distance, half)| {
            comm.with_step(half).recv(comm.above(distance), blocks(comm.above(distance), distance, half))
        });
        join(together(sends), join(&mut own_copy, together(receives))).await;
    }
    own_copy.await;
}
