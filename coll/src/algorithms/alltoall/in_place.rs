//! Alltoall, alltoallv and alltoallw as one swap at a time: in place, it needs at most one segment of scratch.
//!
//! Source: a round-robin tournament. Cost: (p-1) (α + nβ).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let mut own_copy = comm.copy(call.recv.at(comm.rank()), call.send.at(comm.rank()));
    for peer in super::scattered::opponents(comm) {
        join(comm.swap(peer, call.send.at(peer), Sink::Store(call.recv.at(peer))), &mut own_copy).await;
    }
    own_copy.await;
}
