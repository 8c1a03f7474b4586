//! The words that processes share, and so every memory ordering of the transport. `loom` checks this file.
//!
//! A channel is a ring of one-line cells, each with its flag and a short payload, beside a ring of bytes for longer
//! ones. The sender alone writes those; the receiver alone writes the credit and the receipts.

#[cfg(loom)]
use loom::{cell::UnsafeCell, sync::atomic::AtomicU64};
#[cfg(not(loom))]
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use oxcoll_coll::Tag;

use super::geometry::LINE;
use super::prefetch;

/// The payload that shares a cache line with its flag.
pub(super) const CELL_BYTES: usize = 48;

/// Both ends expect the next payload to be like the last. Up to this size, a waiting receiver fetches its lines along
/// with the flag, which saves a trip between the cores. Past it, the sender claims this much ahead.
const MOST_WATCHED: usize = 1 << 10;

/// The standard cell, in the shape of loom's.
#[cfg(not(loom))]
#[derive(Default)]
#[repr(transparent)]
struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

#[cfg(not(loom))]
impl<T> UnsafeCell<T> {
    #[inline(always)]
    fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    #[inline(always)]
    fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

#[derive(Default)]
#[repr(C)]
struct Body {
    team: u32,
    sequence: u32,
    payload: [u64; CELL_BYTES / 8],
}

#[derive(Default)]
#[repr(C, align(64))]
pub(super) struct Cell {
    /// From the top: length 24, last 1, kind 7, step 16, and 16 bits of the cell's number in the stream, from 1.
    flag: AtomicU64,
    body: UnsafeCell<Body>,
}

/// Where a piece's bytes are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    /// In the channel itself: in the cell if they fit, or else in the ring of bytes.
    Inline = 0,
    /// In a chunk of the sender's, which the payload names.
    Chunk = 1,
    /// In the sender's own memory, which the payload describes.
    Offer = 2,
}

/// What a cell says of the piece of a message that it carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Header {
    pub tag: Tag,
    pub kind: Kind,
    pub last: bool,
    /// Of the payload.
    pub len: usize,
}

/// One direction between two processes, and how far this end has come in it.
pub(super) struct Channel {
    cells: *const Cell,
    cell_count: u32,
    ring: *mut u8,
    ring_bytes: u32,
    /// The receiver's `cell` and `byte`.
    credit: *const AtomicU64,
    cell: u32,
    byte: u32,
}

// SAFETY: the pointers are into shared memory, which belongs to no thread.
unsafe impl Send for Channel {}

impl Channel {
    /// # Safety
    /// The memory is zeroed, outlives the channel, and is used by one `Producer` and one `Consumer` alone. Both
    /// lengths are powers of two.
    pub unsafe fn new(credit: *const AtomicU64, cells: *const [Cell], ring: *mut [u8]) -> Channel {
        let (cell_count, ring_bytes) = (cells.len() as u32, ring.len() as u32);
        Channel { cells: cells.cast(), cell_count, ring: ring.cast(), ring_bytes, credit, cell: 0, byte: 0 }
    }

    #[inline(always)]
    fn next_cell(&self) -> &Cell {
        self.cell_at(self.cell)
    }

    #[inline(always)]
    fn cell_at(&self, number: u32) -> &Cell {
        // SAFETY: the index is masked to the ring.
        unsafe { &*self.cells.add((number & (self.cell_count - 1)) as usize) }
    }

    #[inline(always)]
    fn credit(&self) -> &AtomicU64 {
        // SAFETY: it outlives the channel.
        unsafe { &*self.credit }
    }

    /// Where the next `len` bytes of the ring are, and `byte` after them. They never wrap, and start on a line.
    #[inline(always)]
    fn next_bytes(&self, len: usize) -> (*mut u8, u32) {
        assert!(len <= self.ring_bytes as usize / 2);
        let len = len.next_multiple_of(LINE) as u32;
        let offset = self.byte & (self.ring_bytes - 1);
        let (offset, skipped) =
            if offset + len > self.ring_bytes { (0, self.ring_bytes - offset) } else { (offset, 0) };
        (self.ring.wrapping_add(offset as usize), self.byte.wrapping_add(skipped + len))
    }
}

pub(super) struct Producer {
    channel: Channel,
    /// The credit as last read, which spares reading a line that the receiver writes.
    cells_taken: u32,
    bytes_taken: u32,
}

impl Producer {
    pub fn new(channel: Channel) -> Producer {
        Producer { channel, cells_taken: 0, bytes_taken: 0 }
    }

    /// Whether a payload of `len` bytes can be put now.
    #[inline(always)]
    pub fn has_room(&mut self, len: usize) -> bool {
        let end = if len > CELL_BYTES { self.channel.next_bytes(len).1 } else { self.channel.byte };
        let fits = |this: &Self| {
            this.channel.cell.wrapping_sub(this.cells_taken) < this.channel.cell_count
                && end.wrapping_sub(this.bytes_taken) <= this.channel.ring_bytes
        };
        fits(self) || self.read_credit() && fits(self)
    }

    /// Says whether the receiver has taken more.
    #[inline]
    pub fn read_credit(&mut self) -> bool {
        let (credit, before) = (self.channel.credit().load(Acquire), self.cells_taken);
        (self.cells_taken, self.bytes_taken) = (credit as u32, (credit >> 32) as u32);
        self.cells_taken != before
    }

    /// Has `fill` write the payload and publishes it, if there is room.
    #[inline(always)]
    pub fn put(&mut self, header: Header, fill: impl FnOnce(&mut [u8])) -> bool {
        if !self.has_room(header.len) {
            return false;
        }
        let channel = &mut self.channel;
        let (cell, number) = (channel.next_cell(), channel.cell.wrapping_add(1));
        let mut byte = channel.byte;
        cell.body.with_mut(
            #[inline(always)]
            |body| {
                // SAFETY: the credit says that the receiver is done with this cell and these bytes, and it does not
                // look at them again before the flag changes.
                unsafe {
                    let mut payload = (&raw mut (*body).payload).cast();
                    if header.len > CELL_BYTES {
                        (payload, byte) = channel.next_bytes(header.len);
                    }
                    fill(std::slice::from_raw_parts_mut(payload, header.len));
                    ((*body).team, (*body).sequence) = (header.tag.team, header.tag.sequence);
                }
            },
        );
        let about = (header.len as u64) << 8 | (header.last as u64) << 7 | header.kind as u64;
        cell.flag.store(about << 32 | (header.tag.step as u64) << 16 | number as u16 as u64, Release);
        (channel.cell, channel.byte) = (number, byte);
        if header.len > MOST_WATCHED {
            let (next, _) = channel.next_bytes(header.len);
            (0..MOST_WATCHED).step_by(LINE).for_each(|at| prefetch::for_writing(next.wrapping_add(at)));
        }
        true
    }

    #[inline(always)]
    pub fn claim_second_cell(&self) {
        prefetch::for_writing(self.channel.cell_at(self.channel.cell.wrapping_add(1)));
    }

    #[inline(always)]
    pub fn claim_next_cell(&self) {
        prefetch::for_writing(self.channel.next_cell());
    }
}

pub(super) struct Consumer {
    channel: Channel,
    last_len: usize,
}

impl Consumer {
    pub fn new(channel: Channel) -> Consumer {
        Consumer { channel, last_len: 0 }
    }

    #[inline(always)]
    pub fn watch_second_cell(&self) {
        prefetch::for_reading(self.channel.cell_at(self.channel.cell.wrapping_add(1)));
    }

    /// Shows the next piece to `take`, if it has come. The piece stays where `take` gives `None`.
    #[inline(always)]
    pub fn take<R>(&mut self, take: impl FnOnce(Header, &[u8]) -> Option<R>) -> Option<R> {
        let channel = &mut self.channel;
        let (cell, number) = (channel.next_cell(), channel.cell.wrapping_add(1));
        if (CELL_BYTES + 1..=MOST_WATCHED).contains(&self.last_len) {
            let (next, _) = channel.next_bytes(self.last_len);
            (0..self.last_len).step_by(LINE).for_each(|at| prefetch::for_reading(next.wrapping_add(at)));
        }
        let flag = cell.flag.load(Acquire);
        if flag as u16 != number as u16 {
            return None;
        }
        let kind = match flag >> 32 & 0x7f {
            0 => Kind::Inline,
            1 => Kind::Chunk,
            _ => Kind::Offer,
        };
        let (len, last) = ((flag >> 40) as usize, flag >> 39 & 1 == 1);
        let mut byte = channel.byte;
        let taken = cell.body.with(
            #[inline(always)]
            |body| {
                // SAFETY: the flag says that the sender has written this cell and these bytes, and it leaves them
                // alone until the credit passes them.
                let (tag, payload) = unsafe {
                    let mut payload = (&raw const (*body).payload).cast::<u8>().cast_mut();
                    if len > CELL_BYTES {
                        (payload, byte) = channel.next_bytes(len);
                    }
                    let tag = Tag { team: (*body).team, sequence: (*body).sequence, step: (flag >> 16) as u16 };
                    (tag, std::slice::from_raw_parts(payload, len))
                };
                take(Header { tag, kind, last, len }, payload)
            },
        )?;
        (channel.cell, channel.byte, self.last_len) = (number, byte, len);
        channel.credit().store((byte as u64) << 32 | number as u64, Release);
        Some(taken)
    }
}

/// What a receiver says when it gives a loan back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Read = 0,
    /// Send this message in pieces instead.
    NotThisOne = 1,
    /// The receiver may not read the sender's memory.
    Never = 2,
}

/// Where the receiver of a chunk says that it is done with it. Each loan has a new serial number, from 1.
#[derive(Default)]
#[repr(transparent)]
pub(super) struct Receipt(AtomicU64);

impl Receipt {
    #[inline]
    pub fn sign(&self, serial: u64, answer: Answer) {
        self.0.store(serial << 2 | answer as u64, Release);
    }

    #[inline]
    pub fn answer(&self, serial: u64) -> Option<Answer> {
        let word = self.0.load(Acquire);
        (word >> 2 == serial).then_some(match word & 3 {
            0 => Answer::Read,
            1 => Answer::NotThisOne,
            _ => Answer::Never,
        })
    }
}

#[cfg(all(test, loom))]
#[path = "ring_model.rs"]
mod model;
