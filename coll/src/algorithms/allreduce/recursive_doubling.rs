//! Allreduce by recursive doubling: in round i, ranks that differ in bit i swap their vectors and both combine them.
//!
//! Source: Thakur, Rabenseifner and Gropp, on MPICH's collectives. Cost: log₂p (α + nβ + nγ), and two rounds more
//! unless p is a power of two.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let fold = Fold::to_power_of_two(comm.size());
    let mut partial = &call.send;
    if let Some(partner) = fold.partner(comm.rank()) {
        if partner < comm.rank() {
            comm.send(partner, call.send.whole()).await;
            return comm.recv(partner, call.recv.whole()).await;
        }
        comm.recv_to(partner, comm.in_rank_order(partner, call.reduction(), call.recv.whole(), partial.whole())).await;
        partial = &call.recv;
    }
    let mut bit = 1;
    while bit < fold.core {
        let peer = fold.rank(fold.index(comm.rank()) ^ bit);
        let sink = comm.in_rank_order(peer, call.reduction(), call.recv.whole(), partial.whole());
        comm.swap(peer, partial.whole(), sink).await;
        (partial, bit) = (&call.recv, bit * 2);
    }
    if let Some(partner) = fold.partner(comm.rank()) {
        comm.send(partner, call.recv.whole()).await;
    } else if comm.size() == 1 {
        comm.copy_now(call.recv.whole(), call.send.whole());
    }
}
