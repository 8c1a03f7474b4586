//! Bcast as a binomial scatter of p pieces, and an allgather of them round a ring or by recursive doubling.
//!
//! Source: van de Geijn's long-vector broadcast. Cost: (log₂p + p - 1) α + 2nβ by ring, 2 log₂p α + 2nβ by doubling.

use crate::algorithms::parts::*;

use crate::algorithms::allgather::{recursive_doubling, ring};

pub async fn by_ring(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let (data, root) = (call.recv.whole(), call.root_rank());
    let pieces = scatter(comm, data, root).await;
    ring::circulate(comm, pieces.at(comm.rank()).of(data), |rank| pieces.at(rank).of(data), Some(root)).await;
}

pub async fn by_doubling(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let (data, root) = (call.recv.whole(), call.root_rank());
    let pieces = scatter(comm, data, root).await;
    let mine = pieces.at(comm.rank()).of(data);
    recursive_doubling::double(comm, mine, |ranks| pieces.span(ranks).of(data), Some(root)).await;
}

async fn scatter(comm: &Comm<'_>, data: View<'_>, root: usize) -> Pieces {
    let pieces = Pieces::new(data.len(), comm.size(), 1);
    let tree = Tree::knomial(comm, root, 2);
    if let Some(parent) = tree.parent {
        comm.recv(parent, pieces.span(tree.subtree(comm.rank())).of(data)).await;
    }
    // One at a time, so that the largest subtree can start first.
    for child in tree.children.iter().rev() {
        comm.send(child.rank(), pieces.span(child.subtree()).of(data)).await;
    }
    pieces
}
