//! k-nomial scatter: each rank gets the blocks of its subtree, which are consecutive, and shares them out.
//!
//! Source: the binomial tree, widened to k. Cost: log_k p α + (p-1) nβ.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let tree = Tree::knomial(comm, call.root_rank(), parameters.radix());
    let mine = call.recv.whole();
    if let (Some(parent), []) = (tree.parent, &tree.children[..]) {
        return comm.recv(parent, mine).await;
    }
    let subtree = tree.subtree(comm.rank());
    let scratch = comm.scratch(subtree.len() * mine.len());
    let (all, each) = match tree.parent {
        None => (call.send.whole(), call.send.at(0).len()),
        Some(parent) => {
            comm.recv(parent, scratch.all()).await;
            (scratch.all(), mine.len())
        }
    };
    let blocks = |ranks: Range<usize>| all.slice((ranks.start - subtree.start) * each, ranks.len() * each);
    let departures = tree.children.iter().rev().map(|child| comm.send(child.rank(), blocks(child.subtree())));
    join(together(departures), comm.copy(mine, blocks(comm.rank()..comm.rank() + 1))).await;
}
