//! Linear reduce: every rank sends to the root, which combines outwards from its own vector, first with the lower
//! ranks and then with the higher ones.
//!
//! Cost: α + (p-1) n (β + γ).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let root = call.root_rank();
    let mut partial = call.send.whole();
    if comm.rank() != root {
        return comm.send(root, partial).await;
    }
    let result = call.recv.whole();
    for turn in 1..comm.size() {
        let peer = if turn <= root { root - turn } else { turn };
        comm.recv_to(peer, comm.in_rank_order(peer, call.reduction(), result, partial)).await;
        partial = result;
    }
    if comm.size() == 1 {
        comm.copy_now(result, partial);
    }
}
