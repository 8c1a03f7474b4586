//! The queue pair that carries long messages and atomics, and the bounce buffers for what the adapter cannot reach.

use super::ring::RING_BYTES;
use super::window::{Queue, Window};
use crate::ibv::sys::*;
use crate::ibv::{Batch, QueuePair, Ready, Result};

pub const DEPTH: usize = 64;
pub const SLOT_BYTES: usize = 16 << 10;
/// The two directions have their own slots. Were they shared, both ends could hold all for receiving, and none send.
pub const INBOUND_SLOTS: usize = 8;
const OUTBOUND_SLOTS: usize = 2;
const INBOUND: usize = 2 * RING_BYTES;
const OUTBOUND: usize = INBOUND + INBOUND_SLOTS * SLOT_BYTES;
/// All that a connection registers.
pub const BUFFER_BYTES: usize = OUTBOUND + OUTBOUND_SLOTS * SLOT_BYTES;
const _: () = assert!(BUFFER_BYTES <= 256 << 10);

/// Bounce slots that follow each other, at `offset` in the connection's buffer.
pub struct Lease {
    pub offset: usize,
    pub len: usize,
    slots: u32,
}

pub struct Slots {
    offset: usize,
    free: u32,
}

impl Slots {
    fn new(offset: usize, count: usize) -> Slots {
        Slots { offset, free: (1 << count) - 1 }
    }

    /// Up to `most` bytes, and at least a slot's worth of them.
    pub fn lease(&mut self, most: usize) -> Option<Lease> {
        let first = (self.free != 0).then(|| self.free.trailing_zeros())?;
        let len = most.min((self.free >> first).trailing_ones() as usize * SLOT_BYTES);
        let slots = ((1 << len.div_ceil(SLOT_BYTES)) - 1) << first;
        self.free &= !slots;
        Some(Lease { offset: self.offset + first as usize * SLOT_BYTES, len, slots })
    }

    pub fn give_back(&mut self, lease: Lease) {
        self.free |= lease.slots;
    }
}

/// A posted request. It has completed once its queue's count reaches `ticket`.
pub struct Piece {
    pub ticket: u64,
    pub len: usize,
    pub bounce: Option<Lease>,
}

pub struct Bulk {
    pub pair: QueuePair<Ready>,
    pub sends: Window,
    pub receives: Window,
    /// How many of the peer's receives have been used.
    pub filled: u64,
    pub inbound: Slots,
    pub outbound: Slots,
    send_batch: Batch<ibv_send_wr>,
    receive_batch: Batch<ibv_recv_wr>,
}

impl Bulk {
    pub fn new(pair: QueuePair<Ready>, most_requests: usize) -> Bulk {
        Bulk {
            pair,
            sends: Window::new(Queue::BulkSend, DEPTH.min(most_requests)),
            receives: Window::new(Queue::BulkReceive, DEPTH.min(most_requests)),
            filled: 0,
            inbound: Slots::new(INBOUND, INBOUND_SLOTS),
            outbound: Slots::new(OUTBOUND, OUTBOUND_SLOTS),
            send_batch: Batch::default(),
            receive_batch: Batch::default(),
        }
    }

    /// Adds a request to the batch. One with a bounce buffer is signalled, so that the buffer comes back early.
    pub fn queue_send(&mut self, opcode: i32, wr: Destination, entries: &[ibv_sge], bounce: Option<Lease>) -> Piece {
        let send_flags = if bounce.is_some() { IBV_SEND_SIGNALED } else { 0 };
        self.send_batch.entries.extend_from_slice(entries);
        self.send_batch.push(ibv_send_wr { wr_id: self.sends.next_id(), opcode, send_flags, wr, ..<_>::default() });
        Piece { ticket: self.sends.posted, len: total(entries), bounce }
    }

    pub fn queue_receive(&mut self, entries: &[ibv_sge], bounce: Option<Lease>) -> Piece {
        self.receive_batch.entries.extend_from_slice(entries);
        self.receive_batch.push(ibv_recv_wr { wr_id: self.receives.next_id(), ..<_>::default() });
        Piece { ticket: self.receives.posted, len: total(entries), bounce }
    }

    /// Posts what is queued, and has the last send signal for all.
    pub fn post(&mut self) -> Result<()> {
        if let Some(last) = self.send_batch.last_mut() {
            last.send_flags |= IBV_SEND_SIGNALED;
        }
        self.pair.receive_all(&mut self.receive_batch)?;
        self.pair.send_all(&mut self.send_batch)
    }
}

fn total(entries: &[ibv_sge]) -> usize {
    entries.iter().map(|entry| entry.length as usize).sum()
}
