//! Ring reduce_scatter: each block goes once round the ring, gathering operands, and ends at its owner.
//!
//! Source: the first half of Patarasuk and Yuan's allreduce. Cost: (p-1) α + n (β + γ), between neighbours only.

use crate::algorithms::parts::*;

use super::landing::{landing, settle};

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    if comm.size() == 1 {
        return settle(comm, call, call.send.at(0));
    }
    let (op, result) = (call.reduction(), landing(comm, call));
    let longest = (0..comm.size()).map(|owner| call.send.at(owner).len()).max().unwrap_or(0);
    let segments = Segments::new(longest, parameters.segment(), op.unit());
    let spares = [comm.scratch(segments.longest()), comm.scratch(segments.longest())];
    for segment in segments {
        let part_of = |block| segment.within(View::len(&block)).of(block);
        let mut passing = part_of(call.send.at(comm.below(1)));
        for distance in 2..=comm.size() {
            let with = part_of(call.send.at(comm.below(distance)));
            let into = if distance == comm.size() { part_of(result) } else { spares[distance % 2].first(with.len()) };
            let sink = Sink::Reduce { into, with, op, arriving: Operand::Left };
            join(comm.send(comm.above(1), passing), comm.recv_to(comm.below(1), sink)).await;
            passing = into;
        }
    }
    settle(comm, call, result);
}
