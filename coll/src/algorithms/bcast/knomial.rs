//! k-nomial bcast: in each round, every rank that has the data sends it to k - 1 that do not.
//!
//! Source: the binomial tree, widened to k. Cost: log_k p (α + (k-1) nβ).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let tree = Tree::knomial(comm, call.root_rank(), parameters.radix());
    if let Some(parent) = tree.parent {
        comm.recv(parent, call.recv.whole()).await;
    }
    together(tree.children.iter().rev().map(|child| comm.send(child.rank(), call.recv.whole()))).await;
}
