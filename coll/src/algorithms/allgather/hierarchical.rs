//! Hierarchical allgather: each node gathers to its leader, the leaders allgather, and each passes the result down its
//! node's tree. With a ring of leaders, one node's blocks go down while the next arrive.
//!
//! Cost: log_k p α + (p-1) block β between nodes, and a pipelined bcast of p blocks inside each.

use crate::algorithms::parts::*;

use super::bruck::concatenate;
use super::row::ByPlace;
use crate::algorithms::gather::knomial::collect;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let (hierarchy, node) = (comm.shape().hierarchy(), comm.node());
    let row = ByPlace::new(comm, &call.recv);
    let own_node = row.nodes(hierarchy.node()..hierarchy.node() + 1);
    let gathering = Tree::knomial(&node, 0, parameters.node_radix().max(2));
    collect(&node, &gathering, call.send.whole(), (node.rank() == 0).then_some(own_node), row.each).await;

    let tree = Tree::inside_node(hierarchy, 0, parameters.node_radix());
    if parameters.radix() == 1 && !parameters.host() {
        pass_round_and_down(comm, &tree, &row, parameters.segment()).await;
    } else {
        if let Some(leaders) = comm.leaders()
            && !(parameters.host() && ran_by_host(&leaders, call, &row, parameters).await)
        {
            concatenate(&leaders, parameters.radix().max(2), own_node, |nodes| row.nodes(nodes)).await;
        }
        bcast_along(comm, &tree, row.all(), parameters.segment()).await;
    }
    row.finish();
}

async fn pass_round_and_down(comm: &Comm<'_>, tree: &Tree, row: &ByPlace<'_>, segment: usize) {
    let (own, nodes) = (comm.shape().hierarchy().node(), comm.shape().nodes());
    let of_round = |round: usize| {
        let node = (own + nodes - round) % nodes;
        row.nodes(node..node + 1)
    };
    let arrived = Progress::none();
    let round_the_ring = async {
        if let Some(leaders) = comm.leaders() {
            for round in 1..nodes {
                let sending = leaders.send(leaders.above(1), of_round(round - 1));
                join(sending, leaders.recv(leaders.below(1), of_round(round))).await;
                arrived.advance_to(round);
            }
        }
        arrived.advance_to(nodes);
    };
    let down_the_node = async {
        for round in 0..nodes {
            arrived.reached(round).await;
            bcast_along(comm, tree, of_round(round), segment).await;
        }
    };
    join(round_the_ring, down_the_node).await;
}

/// Nodes may differ in size, so the leaders' stage is an allgatherv.
async fn ran_by_host(leaders: &Comm<'_>, call: &Call<'_>, row: &ByPlace<'_>, parameters: &Parameters) -> bool {
    let blocks: smallvec::SmallVec<[View<'_>; 16]> =
        (0..leaders.size()).map(|node| row.nodes(node..node + 1)).collect();
    let (send, recv) = (Blocks::single(blocks[leaders.rank()]), Blocks::Listed(&blocks));
    let stage = Call { collective: Collective::Allgatherv, send, recv, in_place: true, ..*call };
    leaders.ran_by_host(&stage, parameters).await
}
