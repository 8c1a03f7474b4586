//! Fitting any number of ranks to an algorithm that wants a power of two, or some other round number.

/// The lowest ranks pair up, and one of each pair sits out, until `core` ranks are left. Those have the indices from
/// 0 in rank order, and each stands for consecutive ranks, so an operation need not commute.
#[derive(Clone, Copy)]
pub struct Fold {
    pub core: usize,
    pairs: usize,
}

impl Fold {
    /// `core` is at least half of `size`.
    #[inline]
    pub fn new(size: usize, core: usize) -> Fold {
        Fold { core, pairs: size - core }
    }

    #[inline]
    pub fn to_power_of_two(size: usize) -> Fold {
        Fold::new(size, 1 << (size | 1).ilog2())
    }

    /// The other rank of this one's pair. The odd one sits out.
    #[inline]
    pub fn partner(&self, rank: usize) -> Option<usize> {
        (rank < 2 * self.pairs).then_some(rank ^ 1)
    }

    /// The rank that stands for this one, if it sits out.
    #[inline]
    pub fn stand_in(&self, rank: usize) -> Option<usize> {
        self.partner(rank).filter(|&partner| partner < rank)
    }

    #[inline]
    pub fn index(&self, rank: usize) -> usize {
        if rank < 2 * self.pairs { rank / 2 } else { rank - self.pairs }
    }

    #[inline]
    pub fn rank(&self, index: usize) -> usize {
        index + index.min(self.pairs)
    }
}
