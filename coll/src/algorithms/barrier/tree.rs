//! Tree barrier: arrivals go up a k-nomial tree, and the release comes down it.
//!
//! Source: the tournament barrier of Hensgen, Finkel and Manber. Cost: 2 log_k p α, in only 2 (p-1) messages.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, _: &Call<'_>, parameters: &Parameters) {
    let tree = Tree::knomial(comm, 0, parameters.radix());
    arrive(comm, &tree).await;
    release(comm, &tree).await;
}
