//! Collectives on an intercommunicator through each group's rank 0: a group collects along a binomial tree, the two
//! leaders exchange, and each passes on what it got.
//!
//! Source: the MPI standard's definitions, read as an algorithm. Cost: (2 log₂p + 1) (α + nβ).

use crate::algorithms::parts::*;

use crate::algorithms::gather::knomial::collect;

pub async fn barrier(comm: &Comm<'_>, _: &Call<'_>, _: &Parameters) {
    let tree = Tree::knomial(comm, 0, 2);
    arrive(comm, &tree).await;
    if comm.rank() == 0 {
        comm.meet(comm.remote(0)).await;
    }
    release(comm, &tree).await;
}

pub async fn allgather(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let (tree, mine) = (Tree::knomial(comm, 0, 2), call.send.whole());
    let scratch = comm.scratch(comm.size() * mine.len());
    let ours = (comm.rank() == 0).then(|| scratch.all());
    collect(comm, &tree, mine, ours, mine.len()).await;
    if let Some(ours) = ours {
        comm.exchange(comm.remote(0), ours, Sink::Store(call.recv.whole())).await;
    }
    bcast_along(comm, &tree, call.recv.whole(), usize::MAX).await;
}

pub async fn allreduce(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let (op, tree) = (call.reduction(), Tree::knomial(comm, 0, 2));
    for segment in Segments::new(call.send.whole().len(), parameters.segment(), op.unit()) {
        let theirs = segment.of(call.recv.whole());
        trade_results(comm, &tree, op, segment.of(call.send.whole()), theirs).await;
        bcast_along(comm, &tree, theirs, usize::MAX).await;
    }
}

/// The groups cut the one vector into different blocks, so the segments ignore the blocks.
pub async fn reduce_scatter(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let (op, tree) = (call.reduction(), Tree::knomial(comm, 0, 2));
    let total = (0..comm.size()).map(|owner| call.send.at(owner).len()).sum();
    let segments = Segments::new(total, parameters.segment(), op.unit());
    let scratch = [comm.scratch(segments.longest()), comm.scratch(segments.longest())];
    for segment in segments {
        // Each block's overlap with the segment: as a part of the block, and as a part of the segment.
        let overlaps = || {
            (0..comm.size()).scan(Part::NONE, |block, owner| {
                *block = Part { offset: block.end(), len: call.send.at(owner).len() };
                Some((owner, segment.seen_from(*block), block.seen_from(segment)))
            })
        };
        let input = scratch[0].first(segment.len);
        for (owner, of_block, of_segment) in overlaps() {
            comm.copy_now(of_segment.of(input), of_block.of(call.send.at(owner)));
        }
        let theirs = if comm.rank() == 0 { scratch[1].first(segment.len) } else { View::EMPTY };
        trade_results(comm, &tree, op, input, theirs).await;

        let (_, of_block, of_segment) = overlaps().nth(comm.rank()).expect("each rank has a block");
        if comm.rank() == 0 {
            let shares = overlaps().skip(1).map(|(owner, _, of_segment)| comm.send(owner, of_segment.of(theirs)));
            join(together(shares), comm.copy(of_block.of(call.recv.whole()), of_segment.of(theirs))).await;
        } else {
            comm.recv(0, of_block.of(call.recv.whole())).await;
        }
    }
}

/// Combines the group's inputs, and gives its leader the other group's result.
async fn trade_results(comm: &Comm<'_>, tree: &Tree, op: &Reduction<'_>, input: View<'_>, theirs: View<'_>) {
    let scratch = comm.scratch(input.len());
    let ours = (comm.rank() == 0).then(|| if comm.size() == 1 { input } else { scratch.all() });
    reduce_along(comm, tree, Upward { op, input, output: ours }, usize::MAX).await;
    if let Some(ours) = ours {
        comm.exchange(comm.remote(0), ours, Sink::Store(theirs)).await;
    }
}
