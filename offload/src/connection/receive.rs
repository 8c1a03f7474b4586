//! The receiver's end of a message.

use std::collections::VecDeque;
use std::sync::Arc;

use oxcoll_coll::{Incoming, Tag};

use super::Connection;
use super::bulk::{Bulk, INBOUND_SLOTS, Lease, Piece, SLOT_BYTES};
use super::frame::{End, Grant, Kind, Offer, Source, to_words};
use crate::CallTransport;
use crate::ibv::sys::*;
use crate::ibv::{Buffer, Result};
use crate::memory::{Access, Chain, Lists};

/// A read into bounce slots takes half of them, so that one arrives while the CPU works on the other.
const BOUNCED_READ_BYTES: usize = INBOUND_SLOTS / 2 * SLOT_BYTES;

/// A message that was offered.
pub struct Receiving {
    offer: Offer,
    /// The start of it that the sink has room for. The rest never leaves the sender.
    wanted: usize,
    /// The most bytes of one request.
    piece: usize,
    /// `None` where the bytes pass through bounce slots, to be unpacked or combined.
    direct: Option<(Arc<Chain>, Arc<Lists>)>,
    posted: usize,
    requests: usize,
    in_flight: VecDeque<Piece>,
}

impl Receiving {
    fn new(call: CallTransport, offer: Offer, message: &Incoming) -> Receiving {
        let (device, wanted) = (call.device(), offer.len.min(message.sink.target().len()));
        let view = message.direct().map(|view| view.slice(0, wanted));
        let chain = view.and_then(|view| call.chain(view, Access::Write));
        let (entries, piece) = match (offer.source, &chain) {
            (Source::Readable(_), Some(_)) => (device.max_read_entries, device.max_message),
            (Source::Readable(_), None) => (1, BOUNCED_READ_BYTES.min(device.max_message)),
            (Source::Pieces { reach }, Some(chain)) => (device.max_entries, reach.min(chain.reach)),
            (Source::Pieces { reach }, None) => (1, reach.min(SLOT_BYTES)),
        };
        let direct = chain.zip(view).map(|(chain, view)| (chain.clone(), chain.lists(view, entries, piece)));
        Receiving { offer, wanted, piece, direct, posted: 0, requests: 0, in_flight: VecDeque::new() }
    }

    fn take_arrived(&mut self, bulk: &mut Bulk, buffer: &Buffer, message: &mut Incoming) {
        let completed = match self.offer.source {
            Source::Readable(_) => bulk.sends.completed,
            Source::Pieces { .. } => bulk.receives.completed,
        };
        let arrived = self.in_flight.partition_point(|piece| piece.ticket <= completed);
        for piece in self.in_flight.drain(..arrived) {
            match piece.bounce {
                None => message.received += piece.len,
                Some(lease) => {
                    message.accept(buffer.bytes(lease.offset, lease.len));
                    bulk.inbound.give_back(lease);
                }
            }
        }
    }

    /// Queues the request for the next piece, if there is one and there is room for it.
    fn queue_next(&mut self, bulk: &mut Bulk, buffer: &Buffer) -> Option<()> {
        let queue = if matches!(self.offer.source, Source::Readable(_)) { &bulk.sends } else { &bulk.receives };
        if self.posted == self.wanted || queue.room() == 0 {
            return None;
        }
        let slot;
        let (entries, bounce): (&[ibv_sge], Option<Lease>) = match &self.direct {
            Some((_, lists)) => (lists.get(self.requests), None),
            None => {
                let lease = bulk.inbound.lease(self.piece.min(self.wanted - self.posted))?;
                slot = [buffer.entry(lease.offset, lease.len)];
                (&slot, Some(lease))
            }
        };
        let piece = match self.offer.source {
            Source::Readable(remote) => {
                bulk.queue_send(IBV_WR_RDMA_READ, Destination { rdma: remote.at(self.posted) }, entries, bounce)
            }
            Source::Pieces { .. } => bulk.queue_receive(entries, bounce),
        };
        (self.posted, self.requests) = (self.posted + piece.len, self.requests + 1);
        self.in_flight.push_back(piece);
        Some(())
    }
}

impl Connection {
    /// True once the whole message has arrived.
    #[inline]
    pub fn poll_recv(&mut self, call: CallTransport, tag: Tag, message: &mut Incoming) -> Result<bool> {
        if message.token == 0 {
            // What arrived before a failure is still delivered.
            if let Err(error) = self.progress() {
                self.fail(error);
            }
            let first = self.ring.take(&self.buffer, tag, End::Receiver, |kind, body| match kind {
                Kind::Offer => Some(Offer::from(to_words(body))),
                _ => {
                    message.accept(body);
                    None
                }
            });
            match first {
                None => return self.step(|this| this.check().map(|()| false)),
                Some(None) => {
                    call.count(false, message.received);
                    return self.step(|_| Ok(true)).or(Ok(true));
                }
                Some(Some(offer)) => {
                    message.token = self.receives.insert(Receiving::new(call, offer, message)) as u64 + 1
                }
            }
        }
        let key = message.token as usize - 1;
        let done = self.step(|this| this.receive_long(tag, key, message));
        if !matches!(done, Ok(false)) {
            let receiving = self.receives.remove(key);
            call.count(receiving.direct.is_some(), message.received);
            message.received = receiving.offer.len;
        }
        done
    }

    fn receive_long(&mut self, tag: Tag, key: usize, message: &mut Incoming) -> Result<bool> {
        self.progress()?;
        let may_grant = self.has_room_for_control();
        let Connection { bulk, buffer, receives, .. } = self;
        let receiving = &mut receives[key];
        receiving.take_arrived(bulk, buffer, message);
        let Receiving { wanted, piece, .. } = *receiving;
        let reads = matches!(receiving.offer.source, Source::Readable(_));
        if message.received == wanted {
            // A sender of pieces learns of the end from its own completions.
            let tell = reads || wanted == 0;
            return if tell { self.send_control(tag, Kind::Done, [wanted as u64, 0, 0, 0]) } else { Ok(true) };
        }
        // Requests go in batches, once half of those under way have completed.
        let capacity = if receiving.direct.is_some() { bulk.receives.depth } else { INBOUND_SLOTS };
        if receiving.in_flight.len() <= capacity / 2 && (reads || may_grant) {
            let first = bulk.receives.posted;
            while receiving.queue_next(bulk, buffer).is_some() {}
            bulk.post()?;
            let count = bulk.receives.posted - first;
            if count > 0 {
                self.send_control(tag, Kind::Grant, Grant { wanted, piece, first, count }.into())?;
            }
        }
        Ok(false)
    }
}
