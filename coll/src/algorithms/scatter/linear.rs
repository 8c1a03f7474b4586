//! Linear scatter and scatterv: the root sends every rank its block.
//!
//! Cost: α + (p-1) nβ.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let root = call.root_rank();
    if comm.rank() != root {
        return comm.recv(root, call.recv.whole()).await;
    }
    let peers = (1..comm.size()).map(|distance| comm.above(distance));
    let departures = peers.map(|peer| comm.send(peer, call.send.at(peer)));
    join(together(departures), comm.copy(call.recv.whole(), call.send.at(root))).await;
}
