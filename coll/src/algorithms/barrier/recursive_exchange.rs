//! Barrier by recursive exchange: in round i, ranks that differ in bit i signal each other.
//!
//! Source: Brooks's butterfly barrier. Cost: log₂p α, and 2α more unless p is a power of two.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, _: &Call<'_>, _: &Parameters) {
    let fold = Fold::to_power_of_two(comm.size());
    let partner = fold.partner(comm.rank());
    if let Some(partner) = partner {
        if partner < comm.rank() {
            return comm.meet(partner).await;
        }
        comm.wait(partner).await;
    }
    for bit in powers(1, 2, fold.core) {
        let peer = fold.rank(fold.index(comm.rank()) ^ bit);
        comm.meet(peer).await;
    }
    if let Some(partner) = partner {
        comm.signal(partner).await;
    }
}
