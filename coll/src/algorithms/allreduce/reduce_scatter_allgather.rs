//! Allreduce as a reduce-scatter by vector halving, and an allgather that retraces it. With a short segment, the
//! allgather finds its data still in the cache. The bits are those of recursive doubling, whatever the segment.
//!
//! Source: Rabenseifner's long-vector allreduce. Cost: 2 log₂p α + 2nβ + nγ, and 2nβ + nγ more unless p is a power of two.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let op = call.reduction();
    for segment in Segments::new(call.send.whole().len(), parameters.segment(), op.unit()) {
        let (input, result) = (segment.of(call.send.whole()), segment.of(call.recv.whole()));
        let halving = Halving::new(comm, segment.len, op.unit());
        let fold = halving.fold;
        if let Some(stand_in) = fold.stand_in(comm.rank()) {
            comm.send(stand_in, input).await;
            comm.recv(stand_in, result).await;
            continue;
        }
        halving.reduce_scatter(comm, op, input, result).await;
        let index = fold.index(comm.rank());
        for bit in halving.bits_backwards() {
            let (own, other) = (halving.kept(index, bit), halving.kept(index ^ bit, bit));
            comm.exchange(fold.rank(index ^ bit), own.of(result), Sink::Store(other.of(result))).await;
        }
        if let Some(partner) = fold.partner(comm.rank()) {
            comm.send(partner, result).await;
        }
    }
}
