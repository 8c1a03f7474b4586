//! Sending to one rank over the host's point-to-point.

use std::ptr::slice_from_raw_parts;

use oxcoll_coll::{Fault, Outgoing, Tag};

use super::Common;
use super::envelope::{ENVELOPE_TAG, Envelope, PIECES_AT_ONCE};
use super::host::Posted;

struct Sending {
    envelope: Envelope,
    posted_envelope: Option<Posted>,
    /// In the places that `Envelope::piece_at` gives.
    pieces: [Option<Posted>; PIECES_AT_ONCE],
    posted_bytes: usize,
}

#[derive(Default)]
pub(super) struct Outbox {
    under_way: Vec<Sending>,
    last_pieces_tag: i32,
}

impl Outbox {
    /// Says whether the message is gone.
    pub fn advance(
        &mut self,
        common: &Common,
        peer: usize,
        tag: Tag,
        message: &mut Outgoing,
    ) -> Result<bool, Box<Fault>> {
        let index = match self.under_way.iter().position(|sending| sending.envelope.tag == tag) {
            Some(index) => index,
            None => self.begin(common, peer, tag, message)?,
        };
        let advanced = self.under_way[index].advance(common, peer, message);
        if advanced != Ok(false) {
            self.under_way.swap_remove(index);
        }
        advanced
    }

    fn begin(&mut self, common: &Common, peer: usize, tag: Tag, message: &mut Outgoing) -> Result<usize, Box<Fault>> {
        let mut envelope = Envelope { tag, len: message.data.len(), pieces_tag: ENVELOPE_TAG };
        let mut buffer = common.envelopes.take();
        let enclosed = envelope.enclosed();
        if envelope.is_long() {
            self.last_pieces_tag = self.last_pieces_tag % common.host.max_tag() + 1;
            envelope.pieces_tag = self.last_pieces_tag;
        }
        envelope.write(&mut buffer);
        message.data.slice(0, enclosed).pack(&mut buffer[Envelope::BYTES..][..enclosed]);
        let posted = Posted::send(&*common.host, buffer, Envelope::BYTES + enclosed, peer, ENVELOPE_TAG)?;
        message.sent = enclosed;
        let pieces = Default::default();
        self.under_way.push(Sending { envelope, posted_envelope: Some(posted), pieces, posted_bytes: enclosed });
        Ok(self.under_way.len() - 1)
    }
}

impl Sending {
    fn advance(&mut self, common: &Common, peer: usize, message: &mut Outgoing) -> Result<bool, Box<Fault>> {
        let (host, len) = (&*common.host, self.envelope.len);
        let (place, piece) = self.envelope.piece_at(self.posted_bytes);
        let slot = &mut self.pieces[place];
        if self.posted_bytes < len && slot.is_none() {
            let piece = message.data.slice(self.posted_bytes, piece);
            let tag = self.envelope.pieces_tag;
            *slot = Some(match piece.as_contiguous() {
                Some(start) => {
                    // SAFETY: the data stays as it is until the message is gone, which is after this request.
                    let started = unsafe { host.isend(slice_from_raw_parts(start, piece.len()), peer, tag) };
                    Posted::new(started, Vec::new(), peer)?
                }
                None => {
                    let mut buffer = common.buffers_for(piece.len()).take();
                    piece.pack(&mut buffer[..piece.len()]);
                    Posted::send(host, buffer, piece.len(), peer, tag)?
                }
            });
            self.posted_bytes += piece.len();
        }
        if let Some(buffer) = common.finished(&mut self.posted_envelope)? {
            common.envelopes.give_back(buffer);
        }
        let (place, piece) = self.envelope.piece_at(message.sent);
        if let Some(buffer) = common.finished(&mut self.pieces[place])? {
            common.buffers_for(piece).give_back(buffer);
            message.sent += piece;
        }
        Ok(message.sent == len && self.posted_envelope.is_none())
    }
}
