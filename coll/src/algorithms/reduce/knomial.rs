//! k-nomial reduce: each rank combines its children's vectors with its own, in rank order, and passes the result up.
//! With k = 2 the bits do not depend on the root.
//!
//! Source: the binomial tree, widened to k. Cost: log_k p (α + (k-1) n (β + γ)).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let tree = Tree::knomial(comm, call.root_rank(), parameters.radix());
    let output = tree.parent.is_none().then(|| call.recv.whole());
    let upward = Upward { op: call.reduction(), input: call.send.whole(), output };
    reduce_along(comm, &tree, upward, parameters.segment()).await;
}
