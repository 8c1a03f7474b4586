//! Pipelined bcast: segments follow each other down a k-ary tree, or down a chain for k = 1.
//!
//! Cost: (depth + n/s) (α + k sβ).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let tree = Tree::kary(comm, call.root_rank(), parameters.radix());
    bcast_along(comm, &tree, call.recv.whole(), parameters.segment()).await;
}
