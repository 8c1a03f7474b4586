//! Frames, written by RDMA into a ring at the peer, and matched there by tag.
//!
//! Each write carries an immediate, so its completion says that all of its bytes have landed, in whatever order. The
//! immediate also returns credits: how much of the ring in the other direction may be written again.

use std::collections::{HashMap, VecDeque};

use oxcoll_coll::Tag;
use oxcoll_dte::View;

use super::frame::{End, HEADER_BYTES, Header, Kind};
use super::window::{Queue, Window};
use crate::ibv::sys::*;
use crate::ibv::{Batch, Buffer, QueuePair, Ready, Result};

/// Frames take whole cells, which bounds the receives that their immediates need.
const CELL: usize = 256;
const CELLS: usize = 192;
pub const RING_BYTES: usize = CELL * CELLS;
/// A frame takes at most a quarter of the ring, so a sender can only be held up while more than half is in use.
pub const MOST_EAGER: usize = RING_BYTES / 4 - HEADER_BYTES;
const CREDITS_DUE: u64 = CELLS as u64 / 2;

pub const SEND_DEPTH: usize = 128;
const SIGNAL_EVERY: u64 = 32;
const REPOST_BATCH: usize = 32;
pub const RECEIVE_DEPTH: usize = CELLS + 2 * REPOST_BATCH;

/// The connection's buffer starts with the ring that the peer writes, and then has our image of the peer's ring.
const IMAGE: usize = RING_BYTES;

/// The immediate is the count of freed cells in its low half, and above that the cells of the frame, if there is one.
const FRAME_SHIFT: u32 = 16;

/// A frame that is still in the ring.
struct Arrival {
    header: Header,
    offset: usize,
    /// The count of cells up to its end.
    end: u64,
    taken: bool,
}

type Stashed = (Kind, Box<[u8]>);

pub struct Ring {
    pub pair: QueuePair<Ready>,
    pub sends: Window,
    receives: Window,
    reposts: Batch<ibv_recv_wr>,
    remote: Remote,
    /// Counts of cells: in the peer's ring, then in ours.
    written: u64,
    credited: u64,
    arrived: u64,
    freed: u64,
    reported: u64,
    arrivals: VecDeque<Arrival>,
    /// Frames that were moved out of the ring to let later ones in.
    stash: HashMap<(Tag, End), VecDeque<Stashed>>,
}

/// Where a frame of `cells` starts after `count` cells. It never wraps around the ring's end.
#[inline]
fn start_of_frame(count: u64, cells: usize) -> u64 {
    let left = CELLS - (count % CELLS as u64) as usize;
    if cells > left { count + left as u64 } else { count }
}

#[inline]
fn offset_of(count: u64) -> usize {
    (count % CELLS as u64) as usize * CELL
}

#[inline]
fn cells_for(len: usize) -> usize {
    (HEADER_BYTES + len).div_ceil(CELL)
}

impl Ring {
    pub fn new(pair: QueuePair<Ready>, remote: Remote, most_requests: usize) -> Result<Ring> {
        let mut ring = Ring {
            pair,
            sends: Window::new(Queue::RingSend, SEND_DEPTH.min(most_requests)),
            receives: Window::new(Queue::RingReceive, RECEIVE_DEPTH.min(most_requests)),
            reposts: Batch::default(),
            remote,
            written: 0,
            credited: 0,
            arrived: 0,
            freed: 0,
            reported: 0,
            arrivals: VecDeque::with_capacity(CELLS),
            stash: HashMap::new(),
        };
        ring.post_receives()?;
        Ok(ring)
    }

    fn post_receives(&mut self) -> Result<()> {
        for _ in 0..self.receives.room() {
            self.reposts.push(ibv_recv_wr { wr_id: self.receives.next_id(), ..<_>::default() });
        }
        self.pair.receive_all(&mut self.reposts)
    }

    #[inline]
    pub fn replenish(&mut self) -> Result<()> {
        if self.receives.room() >= REPOST_BATCH.min(self.receives.depth) { self.post_receives() } else { Ok(()) }
    }

    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        let cells = cells_for(len);
        start_of_frame(self.written, cells) + cells as u64 - self.credited <= CELLS as u64 && self.sends.room() > 0
    }

    /// There must be room.
    #[inline]
    pub fn send(&mut self, buffer: &mut Buffer, tag: Tag, kind: Kind, body: View) -> Result<()> {
        let (len, cells) = (HEADER_BYTES + body.len(), cells_for(body.len()));
        let start = start_of_frame(self.written, cells);
        self.written = start + cells as u64;
        let offset = offset_of(start);
        let frame = buffer.bytes_mut(IMAGE + offset, len);
        Header { tag, kind, len: body.len() }.write(frame);
        body.pack(&mut frame[HEADER_BYTES..]);
        let flags = if len <= self.pair.max_inline { IBV_SEND_INLINE } else { 0 };
        self.write(offset, cells, flags, &[buffer.entry(IMAGE + offset, len)])
    }

    /// Writes nothing, but fails unless the peer's adapter answers.
    pub fn probe(&mut self) -> Result<()> {
        if self.sends.room() > 0 { self.write(0, 0, IBV_SEND_SIGNALED, &[]) } else { Ok(()) }
    }

    #[inline]
    fn write(&mut self, offset: usize, cells: usize, mut send_flags: u32, entries: &[ibv_sge]) -> Result<()> {
        let wr_id = self.sends.next_id();
        if self.sends.posted.is_multiple_of(SIGNAL_EVERY) || self.sends.room() == 0 {
            send_flags |= IBV_SEND_SIGNALED;
        }
        // A probe takes none of the peer's receives, which a sleeping peer does not post again.
        let opcode =
            if cells == 0 && self.freed == self.reported { IBV_WR_RDMA_WRITE } else { IBV_WR_RDMA_WRITE_WITH_IMM };
        self.reported = self.freed;
        let imm_data = ((cells as u32) << FRAME_SHIFT | u32::from(self.freed as u16)).to_be();
        let wr = Destination { rdma: self.remote.at(offset) };
        self.pair.send(ibv_send_wr { wr_id, opcode, send_flags, imm_data, wr, ..<_>::default() }, entries)
    }

    #[inline]
    pub fn on_receive(&mut self, buffer: &Buffer, completed: u64, immediate: u32) {
        let immediate = u32::from_be(immediate);
        self.receives.completed = completed;
        self.credited += u64::from((immediate as u16).wrapping_sub(self.credited as u16));
        let cells = (immediate >> FRAME_SHIFT) as usize;
        if cells > 0 {
            let start = start_of_frame(self.arrived, cells);
            self.arrived = start + cells as u64;
            let offset = offset_of(start);
            let header = Header::read(buffer.bytes(offset, HEADER_BYTES));
            self.arrivals.push_back(Arrival { header, offset: offset + HEADER_BYTES, end: self.arrived, taken: false });
        }
    }

    /// Hands `read` the oldest frame for this end of `tag`.
    #[inline]
    pub fn take<R>(&mut self, buffer: &Buffer, tag: Tag, end: End, read: impl FnOnce(Kind, &[u8]) -> R) -> Option<R> {
        if !self.stash.is_empty()
            && let Some((kind, body)) = self.unstash(tag, end)
        {
            return Some(read(kind, &body));
        }
        let wanted = |it: &&mut Arrival| !it.taken && it.header.tag == tag && it.header.kind.reader() == end;
        let arrival = self.arrivals.iter_mut().find(wanted)?;
        arrival.taken = true;
        let result = read(arrival.header.kind, buffer.bytes(arrival.offset, arrival.header.len));
        while let Some(oldest) = self.arrivals.front().filter(|oldest| oldest.taken) {
            self.freed = oldest.end;
            self.arrivals.pop_front();
        }
        Some(result)
    }

    #[cold]
    fn unstash(&mut self, tag: Tag, end: End) -> Option<Stashed> {
        let frames = self.stash.get_mut(&(tag, end))?;
        let oldest = frames.pop_front();
        if frames.is_empty() {
            self.stash.remove(&(tag, end));
        }
        oldest
    }

    /// For a message that has to wait: what it waits for may be held up by frames that nobody has asked for yet.
    #[inline]
    pub fn make_way(&mut self, buffer: &Buffer) {
        if self.arrived - self.reported < CREDITS_DUE {
            return;
        }
        for Arrival { header, offset, .. } in self.arrivals.drain(..).filter(|arrival| !arrival.taken) {
            let frames = self.stash.entry((header.tag, header.kind.reader())).or_default();
            frames.push_back((header.kind, buffer.bytes(offset, header.len).into()));
        }
        self.freed = self.arrived;
    }

    /// Credits mostly travel with frames. This sends them alone when many are owed.
    #[inline]
    pub fn return_credits(&mut self) -> Result<()> {
        if self.freed - self.reported >= CREDITS_DUE && self.sends.room() > 0 {
            self.write(0, 0, 0, &[])
        } else {
            Ok(())
        }
    }
}
