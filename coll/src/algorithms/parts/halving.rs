//! The reduce-scatter by vector halving that starts Rabenseifner's reduce and allreduce.

use super::*;

/// In round i, ranks whose indices differ in bit i each keep half of what they have left. Near ranks meet first, which
/// keeps rank order and sends the longest messages the shortest way.
pub struct Halving {
    pub fold: Fold,
    pieces: Pieces,
}

impl Halving {
    #[inline]
    pub fn new(comm: &Comm<'_>, len: usize, unit: usize) -> Halving {
        let fold = Fold::to_power_of_two(comm.size());
        Halving { fold, pieces: Pieces::new(len, fold.core, unit) }
    }

    /// What the rank at `index` keeps in the round of `bit`.
    #[inline]
    pub fn kept(&self, index: usize, bit: usize) -> Part {
        let (mut first, mut count) = (0, self.fold.core);
        for earlier in powers(1, 2, 2 * bit) {
            count /= 2;
            first += if index & earlier == 0 { 0 } else { count };
        }
        self.pieces.span(first..first + count)
    }

    /// The rounds' bits, from the last to the first.
    #[inline]
    pub fn bits_backwards(&self) -> impl Iterator<Item = usize> {
        (0..self.fold.core.ilog2()).rev().map(|round| 1 << round)
    }

    /// Leaves this rank's piece of the result at its place in `work`. Not for a rank that sits out.
    pub async fn reduce_scatter(&self, comm: &Comm<'_>, op: &Reduction<'_>, input: View<'_>, work: View<'_>) {
        let mut partial = input;
        if let Some(partner) = self.fold.partner(comm.rank()) {
            comm.recv_to(partner, comm.in_rank_order(partner, op, work, input)).await;
            partial = work;
        } else if comm.size() == 1 {
            comm.copy_now(work, input);
        }
        let index = self.fold.index(comm.rank());
        for bit in powers(1, 2, self.fold.core) {
            let (peer, kept) = (self.fold.rank(index ^ bit), self.kept(index, bit));
            let sink = comm.in_rank_order(peer, op, kept.of(work), kept.of(partial));
            comm.exchange(peer, self.kept(index ^ bit, bit).of(partial), sink).await;
            partial = work;
        }
    }
}
