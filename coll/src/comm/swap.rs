//! An exchange whose sink may overwrite the data that is being sent.

use std::future::{Future, poll_fn};
use std::pin::Pin;
use std::task::{Context, Poll};

use oxcoll_dte::View;
use pin_project_lite::pin_project;

use super::transfer::Exchange;
use super::{Comm, join};
use crate::Sink;
use crate::algorithms::Segments;

/// Where a link does not stream, a swap goes in messages of this size, which bounds its scratch.
const SEGMENT: usize = 2 << 20;

pin_project! {
    #[project = SwapProjection]
    enum Swap<'a, Staged> {
        Direct { exchange: Exchange<'a> },
        Staged { #[pin] staged: Staged },
    }
}

impl<Staged: Future<Output = ()>> Future for Swap<'_, Staged> {
    type Output = ();

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        match self.project() {
            SwapProjection::Direct { exchange } => Pin::new(exchange).poll(context),
            SwapProjection::Staged { staged } => poll_out_of_line(staged, context),
        }
    }
}

#[inline(never)]
fn poll_out_of_line(future: Pin<&mut impl Future<Output = ()>>, context: &mut Context<'_>) -> Poll<()> {
    future.poll(context)
}

impl Comm<'_> {
    /// Like `exchange`, but the sink's target may be `data` itself. The peer swaps too, and need not know whether it is.
    #[inline]
    pub(crate) fn swap<'s>(&'s self, peer: usize, data: View<'s>, sink: Sink<'s>) -> impl Future<Output = ()> + 's {
        let route = self.route(peer);
        let overwritten = data.same_as(sink.target());
        let one_message = data.len().max(sink.target().len()) <= SEGMENT;
        if (one_message && !overwritten) || self.link.streams(route.peer as usize) {
            Swap::Direct { exchange: Exchange::new(route, data, sink, overwritten) }
        } else {
            Swap::Staged { staged: self.swap_in_segments(peer, data, sink) }
        }
    }

    async fn swap_in_segments(&self, peer: usize, data: View<'_>, sink: Sink<'_>) {
        let unit = match sink {
            Sink::Store(_) => 1,
            Sink::Reduce { op, .. } => op.unit(),
        };
        let segments = Segments::new(data.len().max(sink.target().len()), SEGMENT, unit);
        let scratch = self.scratch(segments.longest());
        for segment in segments {
            let room = segment.within(sink.target().len());
            let part = sink.slice(room.offset, room.len);
            let mut sending = self.send(peer, segment.within(data.len()).of(data));
            let sent = poll_fn(|context| Poll::Ready(Pin::new(&mut sending).poll(context).is_ready())).await;
            if sent || !data.same_as(sink.target()) {
                join(&mut sending, self.recv_to(peer, part)).await;
            } else {
                join(&mut sending, self.recv(peer, scratch.first(room.len))).await;
                self.deliver(part, scratch.first(room.len));
            }
        }
    }
}
