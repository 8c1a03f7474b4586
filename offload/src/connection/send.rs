//! The sender's end of a message.

use std::collections::VecDeque;
use std::sync::Arc;

use oxcoll_coll::{Outgoing, Tag};
use oxcoll_dte::View;

use super::Connection;
use super::bulk::{Piece, SLOT_BYTES};
use super::frame::{End, Grant, Kind, Offer, Source, to_words};
use super::ring::MOST_EAGER;
use crate::CallTransport;
use crate::ibv::Result;
use crate::ibv::sys::*;
use crate::memory::{Access, Chain, Lists};

/// A message that is too long for a frame, or whose blocks the adapter gathers.
pub struct Sending {
    /// `None` where the CPU packs.
    chain: Option<Arc<Chain>>,
    offered: bool,
    grants: VecDeque<Grant>,
    lists: Option<Arc<Lists>>,
    /// The bytes that the receiver has room for, once it has said so.
    wanted: Option<usize>,
    posted: usize,
    in_flight: VecDeque<Piece>,
}

impl Connection {
    /// True once the data may be overwritten.
    #[inline]
    pub fn poll_send(&mut self, call: CallTransport, tag: Tag, message: &mut Outgoing) -> Result<bool> {
        let data = message.data;
        if message.token == 0 {
            let fits = data.len() <= MOST_EAGER;
            let chain = if fits && data.mean_run() == data.len() { None } else { call.chain(data, Access::Read) };
            if fits && chain.is_none() {
                return self.step(|this| this.send_eager(call, tag, data));
            }
            let (grants, in_flight) = <_>::default();
            let sending = Sending { chain, offered: false, grants, lists: None, wanted: None, posted: 0, in_flight };
            message.token = self.sends.insert(sending) as u64 + 1;
        }
        let key = message.token as usize - 1;
        let done = self.step(|this| this.send_long(call, tag, key, data));
        if !matches!(done, Ok(false)) {
            let sending = self.sends.remove(key);
            call.count(sending.chain.is_some(), sending.wanted.unwrap_or(0));
        }
        done
    }

    #[inline]
    fn send_eager(&mut self, call: CallTransport, tag: Tag, data: View) -> Result<bool> {
        self.check()?;
        let room = self.ring.has_room(data.len());
        if room {
            self.ring.send(&mut self.buffer, tag, Kind::Eager, data)?;
            call.count(false, data.len());
        }
        self.progress().map(|()| room)
    }

    fn send_long(&mut self, call: CallTransport, tag: Tag, key: usize, data: View) -> Result<bool> {
        self.progress()?;
        if !self.sends[key].offered {
            let source = match &self.sends[key].chain {
                Some(chain) => chain.whole.map_or(Source::Pieces { reach: chain.reach }, Source::Readable),
                None => Source::Pieces { reach: SLOT_BYTES.min(call.device().max_message) },
            };
            self.sends[key].offered = self.send_control(tag, Kind::Offer, Offer { len: data.len(), source }.into())?;
            return Ok(false);
        }
        let Connection { ring, bulk, buffer, sends, .. } = self;
        let sending = &mut sends[key];
        while let Some((kind, words)) = ring.take(buffer, tag, End::Sender, |kind, body| (kind, to_words(body))) {
            sending.wanted = Some(words[0] as usize);
            if kind == Kind::Done {
                return Ok(true);
            }
            sending.grants.push_back(words.into());
        }
        while sending.in_flight.front().is_some_and(|piece| piece.ticket <= bulk.sends.completed) {
            if let Some(lease) = sending.in_flight.pop_front().and_then(|piece| piece.bounce) {
                bulk.outbound.give_back(lease);
            }
        }
        while let Some(grant) = sending.grants.front_mut().filter(|it| it.first == bulk.filled && bulk.sends.room() > 0)
        {
            let nowhere = Destination { rdma: Remote::default() };
            let piece = if let Some(chain) = &sending.chain {
                let build = || chain.lists(data.slice(0, grant.wanted), call.device().max_entries, grant.piece);
                let entries = sending.lists.get_or_insert_with(build).get(sending.posted / grant.piece);
                bulk.queue_send(IBV_WR_SEND, nowhere, entries, None)
            } else {
                let Some(lease) = bulk.outbound.lease(grant.piece.min(grant.wanted - sending.posted)) else { break };
                data.slice(sending.posted, lease.len).pack(buffer.bytes_mut(lease.offset, lease.len));
                let piece =
                    bulk.queue_send(IBV_WR_SEND, nowhere, &[buffer.entry(lease.offset, lease.len)], Some(lease));
                // It leaves while the next is packed.
                bulk.post()?;
                piece
            };
            sending.posted += piece.len;
            sending.in_flight.push_back(piece);
            bulk.filled += 1;
            (grant.first, grant.count) = (grant.first + 1, grant.count - 1);
            if grant.count == 0 {
                sending.grants.pop_front();
            }
        }
        bulk.post()?;
        Ok(sending.wanted == Some(sending.posted) && sending.in_flight.is_empty())
    }
}
