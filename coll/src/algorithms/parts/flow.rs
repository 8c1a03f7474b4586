//! Moving data up or down a tree, a segment at a time.

use std::cell::Cell;
use std::future::{Future, poll_fn};
use std::task::Poll;

use super::*;

/// How far one stage of a pipeline has come. The stage that waits for it must be polled after it.
pub struct Progress(Cell<usize>);

impl Progress {
    #[inline]
    pub fn none() -> Progress {
        Progress(Cell::new(0))
    }

    #[inline]
    pub fn complete() -> Progress {
        Progress(Cell::new(usize::MAX))
    }

    #[inline]
    pub fn advance_to(&self, mark: usize) {
        self.0.set(mark);
    }

    #[inline]
    pub fn reached(&self, mark: usize) -> impl Future<Output = ()> {
        poll_fn(move |_| if self.0.get() >= mark { Poll::Ready(()) } else { Poll::Pending })
    }
}

/// Copies the root's `data` to every rank. A rank receives a segment while it passes on the one before, and touches
/// none before `free` has reached its end.
pub async fn flow_down(comm: &Comm<'_>, tree: &Tree, data: View<'_>, mut segments: Segments, free: &Progress) {
    let mut arrived = Part::NONE;
    loop {
        let next = segments.next();
        let children = if arrived.len > 0 { &tree.children[..] } else { &[] };
        let sends = children.iter().rev().map(|child| comm.send(child.rank(), arrived.of(data)));
        let receiving = async {
            let Some(next) = next else { return };
            free.reached(next.end()).await;
            if let Some(parent) = tree.parent {
                comm.recv(parent, next.of(data)).await;
            }
        };
        join(together(sends), receiving).await;
        let Some(next) = next else { return };
        arrived = next;
    }
}

/// One rank's part in a reduction along a tree.
pub struct Upward<'a> {
    pub op: &'a Reduction<'a>,
    pub input: View<'a>,
    /// The root's result. Another rank may offer room for its partial result, and otherwise uses scratch.
    pub output: Option<View<'a>>,
}

/// Combines all inputs at the root. A rank combines a segment while it passes on the one before. `done` tells how many
/// bytes this rank is finished with.
pub async fn flow_up(comm: &Comm<'_>, tree: &Tree, upward: Upward<'_>, segments: Segments, done: &Progress) {
    let spares = [comm.scratch(segments.longest()), comm.scratch(segments.longest())];
    let mut finished = View::EMPTY;
    for (number, segment) in segments.enumerate() {
        let mut partial = segment.of(upward.input);
        let passing = async {
            if let Some(parent) = tree.parent {
                comm.send(parent, finished).await;
                done.advance_to(segment.offset);
            }
        };
        let combining = async {
            for child in &tree.children {
                let into = upward.output.map_or_else(|| spares[number % 2].first(segment.len), |all| segment.of(all));
                comm.recv_to(child.rank(), comm.in_rank_order(child.rank(), upward.op, into, partial)).await;
                partial = into;
            }
        };
        join(passing, combining).await;
        finished = partial;
        if let (None, Some(output)) = (tree.parent, upward.output) {
            comm.copy_now(segment.of(output), partial);
            done.advance_to(segment.end());
        }
    }
    if let Some(parent) = tree.parent {
        comm.send(parent, finished).await;
    }
    done.advance_to(usize::MAX);
}

/// Ends at the root once every rank has begun it.
pub async fn arrive(comm: &Comm<'_>, tree: &Tree) {
    together(tree.children.iter().map(|child| comm.wait(child.rank()))).await;
    if let Some(parent) = tree.parent {
        comm.signal(parent).await;
    }
}

/// Ends on no rank before the root has begun it.
pub async fn release(comm: &Comm<'_>, tree: &Tree) {
    if let Some(parent) = tree.parent {
        comm.wait(parent).await;
    }
    together(tree.children.iter().rev().map(|child| comm.signal(child.rank()))).await;
}

/// `flow_down`, where it waits for no other stage.
pub async fn bcast_along(comm: &Comm<'_>, tree: &Tree, data: View<'_>, segment: usize) {
    flow_down(comm, tree, data, Segments::new(data.len(), segment, 1), &Progress::complete()).await;
}

/// `flow_up`, where no other stage waits for it.
pub async fn reduce_along(comm: &Comm<'_>, tree: &Tree, upward: Upward<'_>, segment: usize) {
    let segments = Segments::new(upward.input.len(), segment, upward.op.unit());
    flow_up(comm, tree, upward, segments, &Progress::none()).await;
}
