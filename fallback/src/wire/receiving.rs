//! Receiving from one rank over the host's point-to-point.

use std::collections::VecDeque;
use std::ptr::slice_from_raw_parts_mut;

use oxcoll_coll::{Fault, Incoming, Tag};

use super::Common;
use super::envelope::{ENVELOPE_TAG, Envelope, PIECES_AT_ONCE};
use super::host::Posted;

/// A long message whose envelope has come.
struct Receiving {
    envelope: Envelope,
    /// In the places that `Envelope::piece_at` gives.
    pieces: [Option<Posted>; PIECES_AT_ONCE],
    posted_bytes: usize,
}

#[derive(Default)]
pub(super) struct Inbox {
    /// Posted only while a message is awaited, so that none is left to cancel at the end.
    next_envelope: Option<Posted>,
    /// Envelopes that came before the one that was wanted, with what they enclose.
    early: VecDeque<(Envelope, Vec<u8>)>,
    under_way: Vec<Receiving>,
}

impl Inbox {
    /// Says whether the message is whole.
    pub fn advance(
        &mut self,
        common: &Common,
        peer: usize,
        tag: Tag,
        message: &mut Incoming,
    ) -> Result<bool, Box<Fault>> {
        let index = match self.under_way.iter().position(|receiving| receiving.envelope.tag == tag) {
            Some(index) => index,
            None => match self.open_envelope(common, peer, tag, message)? {
                None => return Ok(false),
                Some(envelope) if !envelope.is_long() => return Ok(true),
                Some(envelope) => {
                    self.under_way.push(Receiving {
                        envelope,
                        pieces: Default::default(),
                        posted_bytes: envelope.enclosed(),
                    });
                    self.under_way.len() - 1
                }
            },
        };
        let advanced = self.under_way[index].advance(common, peer, message);
        if advanced != Ok(false) {
            self.under_way.swap_remove(index);
        }
        advanced
    }

    /// Finds the message's envelope, and gives the message what that encloses.
    fn open_envelope(
        &mut self,
        common: &Common,
        peer: usize,
        tag: Tag,
        message: &mut Incoming,
    ) -> Result<Option<Envelope>, Box<Fault>> {
        let position = self.early.iter().position(|(envelope, _)| envelope.tag == tag);
        if let Some((envelope, enclosed)) = position.and_then(|index| self.early.remove(index)) {
            message.accept(&enclosed);
            return Ok(Some(envelope));
        }
        loop {
            if self.next_envelope.is_none() {
                self.next_envelope = Some(Posted::recv(&*common.host, common.envelopes.take(), peer, ENVELOPE_TAG)?);
            }
            let Some(buffer) = common.finished(&mut self.next_envelope)? else { return Ok(None) };
            let envelope = Envelope::parse(&buffer);
            let enclosed = &buffer[Envelope::BYTES..][..envelope.enclosed()];
            if envelope.tag == tag {
                message.accept(enclosed);
                common.envelopes.give_back(buffer);
                return Ok(Some(envelope));
            }
            self.early.push_back((envelope, enclosed.to_vec()));
            common.envelopes.give_back(buffer);
        }
    }
}

impl Receiving {
    fn advance(&mut self, common: &Common, peer: usize, message: &mut Incoming) -> Result<bool, Box<Fault>> {
        let (host, Envelope { len, pieces_tag, .. }) = (&*common.host, self.envelope);
        let (place, piece) = self.envelope.piece_at(self.posted_bytes);
        let slot = &mut self.pieces[place];
        if self.posted_bytes < len && slot.is_none() {
            let fitting = message.direct().filter(|into| self.posted_bytes + piece <= into.len());
            *slot = Some(match fitting.and_then(|into| into.slice(self.posted_bytes, piece).as_contiguous()) {
                Some(start) => {
                    // SAFETY: these bytes are the sink's, which is ours until the message is whole.
                    let started = unsafe { host.irecv(slice_from_raw_parts_mut(start, piece), peer, pieces_tag) };
                    Posted::new(started, Vec::new(), peer)?
                }
                None => Posted::recv(host, common.buffers_for(piece).take(), peer, pieces_tag)?,
            });
            self.posted_bytes += piece;
        }
        let (place, piece) = self.envelope.piece_at(message.received);
        if let Some(buffer) = common.finished(&mut self.pieces[place])? {
            match buffer.is_empty() {
                true => message.received += piece,
                false => message.accept(&buffer[..piece]),
            }
            common.buffers_for(piece).give_back(buffer);
        }
        Ok(message.received == len)
    }
}
