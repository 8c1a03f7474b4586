//! Moving data up or down a tree, a segment at a time.

use std::cell::Cell;
use std::future::{Future, poll_fn};
use std::task::Poll;

use super::tree::Child;
use super::*;
use crate::comm::Scratch;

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

/// Combines all inputs at the root. A rank works on three segments at once: it combines one with those of its nearer
/// children, finishes the one before with that of its farthest child, and passes on the one before that. `done` tells
/// how many bytes this rank is finished with.
pub async fn flow_up(comm: &Comm<'_>, tree: &Tree, upward: Upward<'_>, mut segments: Segments, done: &Progress) {
    let (nearer, farthest) = tree.children.split_at(tree.children.len().saturating_sub(1));
    let spares = [(); 3].map(|()| comm.scratch(segments.longest()));
    let (mut begun, mut finished) = (None, None);
    for spare in spares.iter().cycle() {
        let mut next = segments.next().map(|segment| Partial { segment, value: segment.of(upward.input), spare });
        if next.is_none() && begun.is_none() && finished.is_none() {
            break;
        }
        let passing = async {
            let Some(Partial { segment, value, .. }) = finished else { return };
            match (tree.parent, upward.output) {
                (Some(parent), _) => comm.send(parent, value).await,
                (None, Some(output)) => comm.copy_now(segment.of(output), value),
                (None, None) => unreachable!("the root has an output"),
            }
            done.advance_to(segment.end());
        };
        join(passing, join(absorb(comm, &upward, &mut begun, farthest), absorb(comm, &upward, &mut next, nearer)))
            .await;
        (finished, begun) = (begun, next);
    }
}

/// A segment on its way up.
#[derive(Clone, Copy)]
struct Partial<'a> {
    segment: Part,
    /// What has been combined so far.
    value: View<'a>,
    spare: &'a Scratch<'a>,
}

async fn absorb<'a>(comm: &Comm<'_>, upward: &Upward<'a>, partial: &mut Option<Partial<'a>>, children: &[Child]) {
    let Some(Partial { segment, value, spare }) = partial else { return };
    for child in children {
        let into = upward.output.map_or_else(|| spare.first(segment.len), |output| segment.of(output));
        comm.recv_to(child.rank(), comm.in_rank_order(child.rank(), upward.op, into, *value)).await;
        *value = into;
    }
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
