//! Allgather and alltoall on an intercommunicator, in all their forms: each rank exchanges with each remote one.
//!
//! Ranks i and j meet in turn (i + j) mod the larger group's size, so the earliest unfinished exchange is always under
//! way at both ends. Cost: q/window α + q block β, for q remote ranks.

use crate::algorithms::parts::*;

pub async fn allgather(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    exchange_all(comm, |_| call.send.whole(), &call.recv, parameters.window()).await;
}

pub async fn alltoall(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    exchange_all(comm, |rank| call.send.at(rank), &call.recv, parameters.window()).await;
}

async fn exchange_all<'a>(comm: &Comm<'a>, outgoing: impl Fn(usize) -> View<'a>, incoming: &Blocks<'a>, width: usize) {
    let remote_size = comm.shape().remote_size();
    let turns = remote_size.max(comm.size());
    let ranks = (turns - comm.rank()..turns).chain(0..turns - comm.rank()).filter(|&rank| rank < remote_size);
    let exchanges = ranks.map(|rank| comm.exchange(comm.remote(rank), outgoing(rank), Sink::Store(incoming.at(rank))));
    window::<{ Parameters::MOST_WINDOW }, _>(width, exchanges).await;
}
