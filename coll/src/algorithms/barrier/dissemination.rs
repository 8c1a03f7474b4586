//! k-dissemination barrier: in round i, each rank signals those j × k^i above it, for j from 1 to k - 1.
//!
//! Source: Hensgen, Finkel and Manber, widened to k by Hoefler and others. Cost: log_k p α.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, _: &Call<'_>, parameters: &Parameters) {
    disseminate(comm, parameters.radix()).await;
}

pub async fn disseminate(comm: &Comm<'_>, radix: usize) {
    for stride in powers(1, radix, comm.size()) {
        let distances = || multiples(stride, radix, comm.size());
        join(
            together(distances().map(|distance| comm.signal(comm.above(distance)))),
            together(distances().map(|distance| comm.wait(comm.below(distance)))),
        )
        .await;
    }
}
