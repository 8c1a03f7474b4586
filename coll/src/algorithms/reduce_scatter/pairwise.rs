//! Pairwise reduce_scatter: in round i a rank sends the one i above it that rank's block, and combines what the one i
//! below sends.
//!
//! Source: Thakur, Rabenseifner and Gropp, on MPICH's collectives. Cost: (p-1) α + n (β + γ).

use crate::algorithms::parts::*;

const IN_PLACE_SEGMENT: usize = 4 << 20;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let result = call.recv.whole();
    if !call.in_place {
        return comm.copy_now(result, combine(comm, call, result, |block| block).await);
    }
    // The result's bytes hold input until that is sent, and programs expect the rest of the buffer to stay as it is.
    let longest = (0..comm.size()).map(|owner| call.send.at(owner).len()).max().unwrap_or(0);
    let segments = Segments::new(longest, IN_PLACE_SEGMENT, call.reduction().unit());
    let scratch = comm.scratch(segments.longest());
    for segment in segments {
        let part_of = |block| segment.within(View::len(&block)).of(block);
        let combined = combine(comm, call, scratch.first(part_of(result).len()), part_of).await;
        // No block starts before the result does, so this overwrites only what has been sent.
        comm.copy_now(part_of(result), combined);
    }
}

/// Reduces one part of every block. Gives this rank's result: `into`, unless the rank is alone.
#[inline]
async fn combine<'c: 'v, 'v>(
    comm: &Comm<'_>,
    call: &Call<'c>,
    into: View<'v>,
    part_of: impl Fn(View<'c>) -> View<'c>,
) -> View<'v> {
    let mut partial: View<'v> = part_of(call.send.at(comm.rank()));
    for distance in 1..comm.size() {
        let (to, from) = (comm.above(distance), comm.below(distance));
        let sink = comm.in_rank_order(from, call.reduction(), into, partial);
        join(comm.send(to, part_of(call.send.at(to))), comm.recv_to(from, sink)).await;
        partial = into;
    }
    partial
}
