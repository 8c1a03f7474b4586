//! Ring reduce_scatter: each block goes once round the ring, gathering operands, and ends at its owner.
//!
//! Source: the first half of Patarasuk and Yuan's allreduce. Cost: (p-1) α + n (β + γ), between neighbours only.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    if comm.size() == 1 {
        return comm.copy_now(call.recv.whole(), call.send.at(0));
    }
    let (op, result) = (call.reduction(), call.recv.whole());
    let longest = (0..comm.size()).map(|owner| call.send.at(owner).len()).max().unwrap_or(0);
    let segments = Segments::new(longest, parameters.segment(), op.unit());
    let spares = [comm.scratch(segments.longest()), comm.scratch(segments.longest())];
    for segment in segments {
        let part_of = |block| segment.within(View::len(&block)).of(block);
        let mut passing = part_of(call.send.at(comm.below(1)));
        for distance in 2..=comm.size() {
            let with = part_of(call.send.at(comm.below(distance)));
            // In place, the result's bytes may hold input until the last round has ended.
            let into = if distance == comm.size() && !call.in_place {
                part_of(result)
            } else {
                spares[distance % 2].first(with.len())
            };
            let sink = Sink::Reduce { into, with, op, arriving: Operand::Left };
            join(comm.send(comm.above(1), passing), comm.recv_to(comm.below(1), sink)).await;
            passing = into;
        }
        comm.copy_now(part_of(result), passing);
    }
}
