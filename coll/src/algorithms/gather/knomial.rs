//! k-nomial gather: each rank collects the blocks of its subtree, which are consecutive, and passes them up.
//!
//! Source: the binomial tree, widened to k. Cost: log_k p α + (p-1) nβ.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let root = call.root_rank();
    let all = (comm.rank() == root).then(|| call.recv.whole());
    let each = if comm.rank() == root { call.recv.at(0).len() } else { call.send.whole().len() };
    collect(comm, &Tree::knomial(comm, root, parameters.radix()), call.send.whole(), all, each).await;
}

/// `room` is for the blocks of this rank's subtree, of `each` bytes. The root has it; another rank may use scratch.
pub async fn collect(comm: &Comm<'_>, tree: &Tree, mine: View<'_>, room: Option<View<'_>>, each: usize) {
    if let (Some(parent), []) = (tree.parent, &tree.children[..]) {
        return comm.send(parent, mine).await;
    }
    let subtree = tree.subtree(comm.rank());
    let scratch = comm.scratch(subtree.len() * each);
    let room = room.unwrap_or_else(|| scratch.all());
    let blocks = |ranks: Range<usize>| room.slice((ranks.start - subtree.start) * each, ranks.len() * each);
    let arrivals = tree.children.iter().map(|child| comm.recv(child.rank(), blocks(child.subtree())));
    join(comm.copy(blocks(comm.rank()..comm.rank() + 1), mine), together(arrivals)).await;
    if let Some(parent) = tree.parent {
        comm.send(parent, room).await;
    }
}
