//! Linear gather and gatherv: every rank sends its block straight to the root.
//!
//! Cost: α + (p-1) nβ.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let root = call.root_rank();
    if comm.rank() != root {
        return comm.send(root, call.send.whole()).await;
    }
    let peers = (1..comm.size()).map(|distance| comm.above(distance));
    let arrivals = peers.map(|peer| comm.recv(peer, call.recv.at(peer)));
    join(comm.copy(call.recv.at(root), call.send.whole()), together(arrivals)).await;
}
