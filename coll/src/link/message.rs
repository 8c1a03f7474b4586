//! A message under way, at either end.

use oxcoll_dte::View;
use oxcoll_ops::Reduction;

use super::{Fault, Outcome};

/// A message that is being sent.
pub struct Outgoing<'a> {
    pub data: View<'a>,
    /// How many bytes the transport has finished reading.
    pub sent: usize,
    /// The transport's own; 0 at first.
    pub token: u64,
    /// A receive is waiting to overwrite `data` up to `sent`, so `sent` must advance without the peer's help.
    pub overwritten: bool,
}

impl<'a> Outgoing<'a> {
    #[inline]
    pub fn new(data: View<'a>) -> Self {
        Outgoing { data, sent: 0, token: 0, overwritten: false }
    }
}

/// Which operand of a reduction the arriving bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operand {
    Left,
    Right,
}

/// What becomes of arriving bytes.
#[derive(Clone, Copy)]
// A whole word for the tag keeps copies of it aligned.
#[repr(usize)]
pub enum Sink<'a> {
    Store(View<'a>),
    /// `into = arriving op with`, or `with op arriving`. `with` is `into` itself, or apart from it.
    Reduce {
        into: View<'a>,
        with: View<'a>,
        op: &'a Reduction<'a>,
        arriving: Operand,
    },
}

impl<'a> Sink<'a> {
    /// Where the result goes.
    #[inline]
    pub fn target(&self) -> View<'a> {
        match *self {
            Sink::Store(into) | Sink::Reduce { into, .. } => into,
        }
    }

    #[inline]
    pub fn slice(&self, offset: usize, len: usize) -> Sink<'a> {
        match *self {
            Sink::Store(into) => Sink::Store(into.slice(offset, len)),
            Sink::Reduce { into, with, op, arriving } => {
                Sink::Reduce { into: into.slice(offset, len), with: with.slice(offset, len), op, arriving }
            }
        }
    }
}

/// A message that is being received.
pub struct Incoming<'a> {
    pub sink: Sink<'a>,
    /// How many bytes have arrived, those past the sink's end included.
    pub received: usize,
    /// On a link that streams, `received` stays at or below this for now.
    pub limit: usize,
    /// The transport's own; 0 at first.
    pub token: u64,
    /// The start of an item of a reduction whose end has not arrived.
    partial: Vec<u8>,
}

impl<'a> Incoming<'a> {
    #[inline]
    pub fn new(sink: Sink<'a>) -> Self {
        Incoming { sink, received: 0, limit: usize::MAX, token: 0, partial: Vec::new() }
    }

    /// The memory that a transport may fill by itself, adding to `received`. A reduction has none.
    #[inline]
    pub fn direct(&self) -> Option<View<'a>> {
        match self.sink {
            Sink::Store(into) => Some(into),
            Sink::Reduce { .. } => None,
        }
    }

    /// Takes the next bytes of the message, cut anywhere. What the sink has no room for is dropped.
    #[inline]
    pub fn accept(&mut self, bytes: &[u8]) {
        let offset = self.received;
        self.received += bytes.len();
        let bytes = &bytes[..bytes.len().min(self.sink.target().len().saturating_sub(offset))];
        if bytes.is_empty() {
            return;
        }
        match self.sink {
            Sink::Store(into) => into.slice(offset, bytes.len()).unpack(bytes),
            Sink::Reduce { op, .. } if self.partial.is_empty() && op.is_whole(bytes.len()) => {
                self.reduce(offset, bytes)
            }
            Sink::Reduce { op, .. } => self.reduce_cut_items(op.unit(), offset, bytes),
        }
    }

    /// The outcome, once the last byte has arrived. A short message is no fault, since hosts let it pass.
    #[inline]
    pub fn finish(&self) -> Outcome {
        let room = self.sink.target().len();
        if self.received > room { Err(Box::new(Fault::Truncated { arrived: self.received, room })) } else { Ok(()) }
    }

    #[inline]
    fn reduce(&self, offset: usize, items: &[u8]) {
        if let Sink::Reduce { into, with, op, arriving } = self.sink.slice(offset, items.len()) {
            match arriving {
                Operand::Left => op.combine(into, View::of_bytes(items), with),
                Operand::Right => op.combine(into, with, View::of_bytes(items)),
            }
        }
    }

    #[cold]
    fn reduce_cut_items(&mut self, unit: usize, mut offset: usize, mut bytes: &[u8]) {
        if !self.partial.is_empty() {
            let (missing, rest) = bytes.split_at(bytes.len().min(unit - self.partial.len()));
            self.partial.extend_from_slice(missing);
            (offset, bytes) = (offset + missing.len(), rest);
            if self.partial.len() < unit {
                return;
            }
            self.reduce(offset - unit, &self.partial);
            self.partial.clear();
        }
        let (whole, rest) = bytes.split_at(bytes.len() - bytes.len() % unit);
        if !whole.is_empty() {
            self.reduce(offset, whole);
        }
        self.partial.extend_from_slice(rest);
    }
}
