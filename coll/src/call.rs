//! One rank's part of a collective call, with its datatypes already turned into views.

use oxcoll_config::Collective;
use oxcoll_dte::View;
use oxcoll_ops::Reduction;

/// The blocks of a send or receive buffer: one for each rank or neighbour, or a single one.
#[derive(Clone, Copy)]
pub enum Blocks<'a> {
    /// Blocks of `each` bytes, which follow each other in `all`.
    Even { all: View<'a>, each: usize },
    /// Blocks with their own counts, and perhaps their own displacements and types.
    Listed(&'a [View<'a>]),
}

impl<'a> Blocks<'a> {
    /// A buffer that this rank does not have.
    pub const NONE: Blocks<'a> = Blocks::Even { all: View::EMPTY, each: 0 };

    #[inline]
    pub fn single(view: View<'a>) -> Self {
        Blocks::Even { all: view, each: view.len() }
    }

    #[inline]
    pub fn at(&self, index: usize) -> View<'a> {
        match *self {
            Blocks::Even { all, each } => all.slice(index * each, each),
            Blocks::Listed(views) => views[index],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Root {
    /// A rank; on an intercommunicator, one of the remote group. 0 where the collective has no root.
    Rank(usize),
    /// `MPI_ROOT`: this rank is the root of an intercommunicator's call.
    Here,
    /// `MPI_PROC_NULL`: this rank takes no part.
    Absent,
}

/// `MPI_IN_PLACE` is resolved: `send` or `recv` then names the very bytes of the other buffer that stand for it.
///
/// | Collective | `send` | `recv` |
/// |---|---|---|
/// | bcast | the buffer, on every rank | the same |
/// | gather(v) | one block | at the root, a block for each rank |
/// | scatter(v) | at the root, a block for each rank | one block |
/// | allgather(v), neighbor_allgather(v) | one block | a block for each rank or source |
/// | alltoall(v, w), neighbor_alltoall(v, w) | a block for each rank or destination | one for each rank or source |
/// | reduce | one block | at the root, one block |
/// | allreduce, scan, exscan | one block | one block; none on rank 0 of an exscan |
/// | reduce_scatter(_block) | a block for each local rank, consecutive slices of one view | one block |
///
/// On an intercommunicator "each rank" means those of the remote group. In place, a reduce_scatter's `recv` is the
/// start of its `send`.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub collective: Collective,
    pub send: Blocks<'a>,
    pub recv: Blocks<'a>,
    /// Known to this rank alone: no message may depend on it.
    pub in_place: bool,
    pub root: Root,
    pub op: Option<&'a Reduction<'a>>,
}
