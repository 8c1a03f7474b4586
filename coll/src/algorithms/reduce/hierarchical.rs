//! Hierarchical reduce: segments follow each other up one tree with a level for ranks, caches, NUMA domains and nodes.
//! One vector leaves each node.
//!
//! Cost: (depth + n/s) children × (α + sβ + sγ).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    if parameters.host() {
        return through_leaders(comm, call, parameters).await;
    }
    let hierarchy = comm.shape().hierarchy();
    let tree = Tree::across_nodes(hierarchy, call.root_rank(), parameters.radix(), parameters.node_radix());
    let output = tree.parent.is_none().then(|| call.recv.whole());
    let upward = Upward { op: call.reduction(), input: call.send.whole(), output };
    reduce_along(comm, &tree, upward, parameters.segment()).await;
}

/// The same ranks lead for every root, so that the host needs only one communicator for them.
async fn through_leaders(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let (op, root, hierarchy) = (call.reduction(), call.root_rank(), comm.shape().hierarchy());
    let root_node = hierarchy.node_of(root);
    let root_leader = hierarchy.leaders()[root_node] as usize;
    let tree = Tree::inside_node(hierarchy, 0, parameters.node_radix());
    let segments = Segments::new(call.send.whole().len(), parameters.segment(), op.unit());
    let scratch = comm.scratch(segments.longest());
    for segment in segments {
        let result = (comm.rank() == root).then(|| segment.of(call.recv.whole()));
        let input = segment.of(call.send.whole());
        let Some(leaders) = comm.leaders() else {
            reduce_along(comm, &tree, Upward { op, input, output: None }, usize::MAX).await;
            comm.recv(root_leader, result.unwrap_or(View::EMPTY)).await;
            continue;
        };
        let partial = result.unwrap_or_else(|| scratch.first(segment.len));
        reduce_along(comm, &tree, Upward { op, input, output: Some(partial) }, usize::MAX).await;
        let total = if comm.rank() == root_leader { partial } else { View::EMPTY };
        if !leaders.ran_by_host(&call.stage(partial, total, root_node), parameters).await {
            let between = Tree::knomial(&leaders, root_node, parameters.radix().max(2));
            reduce_along(&leaders, &between, Upward { op, input: partial, output: Some(partial) }, usize::MAX).await;
        }
        if result.is_none() {
            comm.send(root, total).await;
        }
    }
}
