//! Ring allgather and allgatherv: in each round a rank passes on the block that it got in the round before.
//!
//! Source: Thakur, Rabenseifner and Gropp, on MPICH's collectives. Cost: (p-1) (α + block β).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    circulate(comm, call.send.whole(), |rank| call.recv.at(rank), None).await;
}

/// Fills each rank's `block`, this rank's from `mine`. The rank `complete` has them all already, and gets none.
pub async fn circulate<'a>(
    comm: &Comm<'_>,
    mine: View<'a>,
    block: impl Fn(usize) -> View<'a>,
    complete: Option<usize>,
) {
    let (next, previous) = (comm.above(1), comm.below(1));
    let mut own_copy = comm.copy(block(comm.rank()), mine);
    if comm.size() == 1 {
        return own_copy.await;
    }
    let mut passing = mine;
    for round in 1..comm.size() {
        let arriving = block(comm.below(round));
        let sending = comm.send(next, if complete == Some(next) { View::EMPTY } else { passing });
        let receiving = comm.recv(previous, if complete == Some(comm.rank()) { View::EMPTY } else { arriving });
        join(sending, join(&mut own_copy, receiving)).await;
        passing = arriving;
    }
}
