//! Reduce as a reduce-scatter by vector halving, and a binomial gather of the pieces.
//!
//! Source: Rabenseifner's long-vector reduce. Cost: 2 log₂p α + 2nβ + nγ, and nβ + nγ more unless p is a power of two.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let (op, rank, root) = (call.reduction(), comm.rank(), call.root_rank());
    let segments = Segments::new(call.send.whole().len(), parameters.segment(), op.unit());
    let scratch = comm.scratch(segments.longest());
    for segment in segments {
        let input = segment.of(call.send.whole());
        let halving = Halving::new(comm, segment.len, op.unit());
        let fold = halving.fold;
        if let Some(stand_in) = fold.stand_in(rank) {
            comm.send(stand_in, input).await;
            if rank == root {
                comm.recv(stand_in, segment.of(call.recv.whole())).await;
            }
            continue;
        }
        let work = if rank == root { segment.of(call.recv.whole()) } else { scratch.first(segment.len) };
        halving.reduce_scatter(comm, op, input, work).await;

        let index = fold.index(rank);
        for bit in halving.bits_backwards() {
            let peer = fold.rank(index ^ bit);
            if (index ^ fold.index(root)) & bit != 0 {
                comm.send(peer, halving.kept(index, bit).of(work)).await;
                break;
            }
            comm.recv(peer, halving.kept(index ^ bit, bit).of(work)).await;
        }
        if fold.stand_in(root) == Some(rank) {
            comm.send(root, work).await;
        }
    }
}
