//! Hierarchical barrier: arrivals go up by cache, NUMA domain and node, the nodes' leaders disseminate, and the release
//! comes down the same way.
//!
//! Cost: 2 log_k(ranks a node) α inside a node, and log_k(nodes) α between nodes.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let tree = Tree::inside_node(comm.shape().hierarchy(), 0, parameters.node_radix());
    arrive(comm, &tree).await;
    if let Some(leaders) = comm.leaders()
        && !leaders.ran_by_host(call, parameters).await
    {
        super::dissemination::disseminate(&leaders, parameters.radix()).await;
    }
    release(comm, &tree).await;
}
