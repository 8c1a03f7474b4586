//! Pipelined reduce: segments follow each other up a k-ary tree, or along a chain for k = 1.
//!
//! Cost: (depth + n/s) k (α + sβ + sγ).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let tree = Tree::kary(comm, call.root_rank(), parameters.radix());
    let output = tree.parent.is_none().then(|| call.recv.whole());
    let upward = Upward { op: call.reduction(), input: call.send.whole(), output };
    reduce_along(comm, &tree, upward, parameters.segment()).await;
}
