//! Reduce_scatter by recursive halving: in round i, ranks that differ in bit i exchange half of the blocks that they
//! have left, and combine the half that they keep.
//!
//! Near ranks meet first, which keeps rank order. The blocks are staged in bit-reversed order, so that each half is one
//! run of bytes. Each pass takes the same segment of every block.
//!
//! Source: Träff's reduce-scatter for non-commutative operations. Cost: log₂p α + n (β + γ).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let (op, rank) = (call.reduction(), comm.rank());
    let longest = (0..comm.size()).map(|owner| call.send.at(owner).len()).max().unwrap_or(0);
    let fold = Fold::to_power_of_two(comm.size());
    for segment in Segments::new(longest, parameters.segment() / comm.size(), op.unit()) {
        let staging = Staging { blocks: &call.send, segment, fold };
        let scratch = comm.scratch(staging.len(0..fold.core));
        let mut left = scratch.all();
        staging.fill(comm, left);
        // In place, this overwrites only what is staged by now: no block starts before the result does.
        let result = segment.within(call.recv.whole().len()).of(call.recv.whole());

        let partner = fold.partner(rank);
        if let Some(partner) = partner {
            if partner < rank {
                comm.send(partner, left).await;
                comm.recv(partner, result).await;
                continue;
            }
            comm.recv_to(partner, comm.in_rank_order(partner, op, left, left)).await;
        }
        let mut slots = 0..fold.core;
        for bit in powers(1, 2, fold.core) {
            let peer = fold.rank(fold.index(rank) ^ bit);
            let middle = slots.start.midpoint(slots.end);
            let cut = staging.len(slots.start..middle);
            let (lower, upper) = (left.slice(0, cut), left.slice(cut, left.len() - cut));
            let given;
            (slots, left, given) =
                if rank < peer { (slots.start..middle, lower, upper) } else { (middle..slots.end, upper, lower) };
            comm.exchange(peer, given, comm.in_rank_order(peer, op, left, left)).await;
        }
        let own = staging.block(rank).len();
        if let Some(partner) = partner {
            comm.send(partner, left.slice(own, left.len() - own)).await;
        }
        comm.copy_now(result, left.slice(0, own));
    }
}

/// One segment of every block. Each slot holds those of the ranks that one index of the fold stands for.
struct Staging<'a> {
    blocks: &'a Blocks<'a>,
    segment: Part,
    fold: Fold,
}

impl<'a> Staging<'a> {
    fn block(&self, owner: usize) -> View<'a> {
        let block = self.blocks.at(owner);
        self.segment.within(block.len()).of(block)
    }

    fn blocks(&self, slots: Range<usize>) -> impl Iterator<Item = View<'a>> {
        let indices = slots.map(|slot| slot.reverse_bits().rotate_left(self.fold.core.ilog2()));
        indices.flat_map(|index| self.fold.rank(index)..self.fold.rank(index + 1)).map(|owner| self.block(owner))
    }

    fn len(&self, slots: Range<usize>) -> usize {
        self.blocks(slots).map(|block| block.len()).sum()
    }

    fn fill(&self, comm: &Comm<'_>, into: View<'_>) {
        let mut offset = 0;
        for block in self.blocks(0..self.fold.core) {
            comm.copy_now(into.slice(offset, block.len()), block);
            offset += block.len();
        }
    }
}
