//! Pairwise reduce_scatter: in round i a rank sends the one i above it that rank's block, and combines what the one i
//! below sends.
//!
//! Source: Thakur, Rabenseifner and Gropp, on MPICH's collectives. Cost: (p-1) α + n (β + γ).

use crate::algorithms::parts::*;

use super::landing::{landing, settle};

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let into = landing(comm, call);
    let mut partial = call.send.at(comm.rank());
    for distance in 1..comm.size() {
        let (to, from) = (comm.above(distance), comm.below(distance));
        let sink = comm.in_rank_order(from, call.reduction(), into, partial);
        join(comm.send(to, call.send.at(to)), comm.recv_to(from, sink)).await;
        partial = into;
    }
    settle(comm, call, partial);
}
