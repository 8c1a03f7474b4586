//! Barrier by the adapter's fetch-and-add.
//!
//! The link does the work. Where it cannot, recursive exchange runs instead.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    match comm.link().delegate(Delegate::AdapterAtomic, *comm, call) {
        Some(adapter) => adapter.await,
        None => super::recursive_exchange::run(comm, call, parameters).await,
    }
}
