//! Linear allgather and allgatherv: every rank sends its block straight to every other.
//!
//! Cost: α + (p-1) block β, in p (p-1) messages.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let sends = (1..comm.size()).map(|distance| comm.send(comm.above(distance), call.send.whole()));
    let receives =
        (1..comm.size()).map(|distance| comm.below(distance)).map(|peer| comm.recv(peer, call.recv.at(peer)));
    join(together(sends), join(comm.copy(call.recv.at(comm.rank()), call.send.whole()), together(receives))).await;
}
