//! Linear bcast: the root sends to every other rank.
//!
//! Cost: α + (p-1) nβ.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    if comm.rank() == call.root_rank() {
        together((1..comm.size()).map(|distance| comm.send(comm.above(distance), call.send.whole()))).await;
    } else {
        comm.recv(call.root_rank(), call.recv.whole()).await;
    }
}
