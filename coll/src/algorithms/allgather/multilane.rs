//! Multi-lane allgather: the ranks of a node share its blocks, each exchanges them with its own share of the other
//! nodes, and they then share what they got. No leader is a bottleneck, and there is one round between nodes.
//!
//! Source: the locality-aware Bruck algorithm of Bienz, Gautam and Kharel. Cost: α + (p-1) block β between nodes, and
//! 2 log_k(ranks a node) α + p block β inside each.

use crate::algorithms::parts::*;

use super::bruck::concatenate;
use super::row::ByPlace;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let (hierarchy, node) = (comm.shape().hierarchy(), comm.node());
    let (own, nodes) = (hierarchy.node(), comm.shape().nodes());
    let row = ByPlace::new(comm, &call.recv);
    let start = hierarchy.node_positions(own).start;
    let of_ranks = |ranks: Range<usize>| row.positions(start + ranks.start..start + ranks.end);
    concatenate(&node, parameters.radix(), call.send.whole(), of_ranks).await;

    if nodes > 1 {
        let share = |ranks: Range<usize>| ranks.start * nodes / node.size()..ranks.end * nodes / node.size();
        let mine = share(node.rank()..node.rank() + 1);
        let exchanges = mine.clone().filter(|&other| other != own).map(|other| {
            // The rank of the other node whose share has this one.
            let there = hierarchy.node_positions(other);
            let peer = hierarchy.rank_at(there.start + ((own + 1) * there.len() - 1) / nodes);
            comm.exchange(peer, row.nodes(own..own + 1), Sink::Store(row.nodes(other..other + 1)))
        });
        together(exchanges).await;
        // Where every rank has a share, a single round keeps all ports busy, and an early share waits for no late one.
        let radix = if nodes >= node.size() { node.size().max(2) } else { parameters.radix() };
        concatenate(&node, radix, row.nodes(mine), |ranks| row.nodes(share(ranks))).await;
    }
    row.finish();
}
