//! Bcast by the adapter's multicast.
//!
//! The link does the work. Where it cannot, a binomial tree runs instead.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    match comm.link().delegate(Delegate::AdapterMulticast, *comm, call) {
        Some(adapter) => adapter.await,
        None => bcast_along(comm, &Tree::knomial(comm, call.root_rank(), 2), call.recv.whole(), usize::MAX).await,
    }
}
