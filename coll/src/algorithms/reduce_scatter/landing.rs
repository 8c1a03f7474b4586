//! Where a reduce_scatter's result forms. In place, its final bytes still hold input that other ranks need.

use crate::algorithms::parts::*;

const BOUNCE: usize = 256 << 10;

/// The receive buffer, or in place this rank's own block of the input.
#[inline]
pub fn landing<'a>(comm: &Comm<'_>, call: &Call<'a>) -> View<'a> {
    if call.in_place { call.send.at(comm.rank()) } else { call.recv.whole() }
}

/// Brings the finished `result` to the receive buffer, once all input has been sent.
#[inline]
pub fn settle(comm: &Comm<'_>, call: &Call<'_>, result: View<'_>) {
    let gap = || (0..comm.rank()).map(|lower| call.send.at(lower).len()).sum();
    if call.in_place && (1..result.len()).contains(&gap()) {
        move_down(comm, call.recv.whole(), result);
    } else {
        comm.copy_now(call.recv.whole(), result);
    }
}

fn move_down(comm: &Comm<'_>, into: View<'_>, overlapping: View<'_>) {
    let segments = Segments::new(overlapping.len(), BOUNCE, 1);
    let bounce = comm.scratch(segments.longest());
    for segment in segments {
        comm.copy_now(bounce.first(segment.len), segment.of(overlapping));
        comm.copy_now(segment.of(into), bounce.first(segment.len));
    }
}
