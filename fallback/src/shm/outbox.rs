//! Sending to one rank of the node.

use oxcoll_coll::{Outgoing, Tag};
use oxcoll_dte::View;

use super::distance::Distance;
use super::geometry::CHUNK_BYTES;
use super::pool::{Borrowed, Loan, Turns};
use super::ring::{Answer, Header, Kind, Producer};
use super::single_copy::Offer;
use super::{Common, Copies};

/// Up to this size a message goes through the channel itself, which needs no receipt.
const MOST_INLINE: usize = 4 << 10;
/// A message is cut in about this many pieces, so that the receiver reads one while the sender writes the next.
const PIECES: usize = 4;
/// Packing takes longer than copying, which makes more pieces worth their cost.
const PACKED_PIECES: usize = 8;
const LEAST_PIECE: usize = 8 << 10;
/// `Outgoing::token` once an offer has been turned down. Until then it is 0 or the offer's loan.
const IN_PIECES: u64 = u64::MAX;

pub(super) fn most_inline(ring_bytes: usize) -> usize {
    MOST_INLINE.min(ring_bytes / 2)
}

fn piece_bytes(data: View<'_>) -> usize {
    let most = if data.as_contiguous().is_some() { PIECES } else { PACKED_PIECES };
    data.len().div_ceil((data.len() / LEAST_PIECE).clamp(1, most)).next_multiple_of(256).min(CHUNK_BYTES)
}

pub(super) struct Outbox {
    producer: Producer,
    peer: usize,
    most_inline: usize,
    takes_offers: bool,
    distance: Distance,
}

impl Outbox {
    pub fn new(producer: Producer, peer: usize, ring_bytes: usize) -> Outbox {
        Outbox {
            producer,
            peer,
            most_inline: most_inline(ring_bytes),
            takes_offers: true,
            distance: Distance::default(),
        }
    }

    /// Sends one more piece if it can, and says whether the message is gone.
    #[inline(always)]
    pub fn advance(&mut self, common: &Common, tag: Tag, message: &mut Outgoing<'_>, copies: Copies) -> bool {
        if message.data.len() > self.most_inline {
            return self.advance_long(common, tag, message, copies);
        }
        let gone = self.send_short(tag, message.data);
        if gone {
            message.sent = message.data.len();
        }
        gone
    }

    #[inline(always)]
    pub fn send_short(&mut self, tag: Tag, data: View<'_>) -> bool {
        self.producer.put(
            Header { tag, kind: Kind::Inline, last: true, len: data.len() },
            #[inline(always)]
            |payload| data.pack(payload),
        )
    }

    #[inline(always)]
    pub fn claim_second_cell(&self) {
        self.producer.claim_second_cell();
    }

    #[inline(always)]
    pub fn claim_next_cell(&self) {
        self.producer.claim_next_cell();
    }

    #[inline(never)]
    fn advance_long(&mut self, common: &Common, tag: Tag, message: &mut Outgoing<'_>, copies: Copies) -> bool {
        match message.token {
            IN_PIECES => self.send_piece(common, tag, message),
            0 if !self.producer.has_room(0) => {}
            0 => {
                message.token = self.offer(common, tag, message, copies).map_or(IN_PIECES, Loan::to_word);
                if message.token == IN_PIECES {
                    self.send_piece(common, tag, message);
                }
            }
            loan => match common.pool.enter().settle(&common.segment, Loan::from_word(loan)) {
                None => {}
                Some(Answer::Read) => message.sent = message.data.len(),
                Some(answer) => (message.token, self.takes_offers) = (IN_PIECES, answer != Answer::Never),
            },
        }
        message.sent == message.data.len()
    }

    fn offer(&mut self, common: &Common, tag: Tag, message: &Outgoing<'_>, copies: Copies) -> Option<Loan> {
        if copies == Copies::Two || message.overwritten || !self.takes_offers {
            return None;
        }
        let (identity, address) = (common.identity.as_ref()?, message.data.as_contiguous()?);
        let loan = common.pool.enter().take(&common.segment)?;
        let offer = identity.offer(loan, address, message.data.len());
        self.put_note(Header { tag, kind: Kind::Offer, last: true, len: Offer::BYTES }, |payload| offer.write(payload));
        Some(loan)
    }

    fn send_piece(&mut self, common: &Common, tag: Tag, message: &mut Outgoing<'_>) {
        if !self.producer.has_room(0) {
            return;
        }
        let (data, sent) = (message.data, message.sent);
        let left = data.len() - sent;
        let turns = if data.len() > PIECES * CHUNK_BYTES || self.distance.is_far() { Turns::Few } else { Turns::All };
        let borrowed = common.pool.enter().borrow(&common.segment, self.peer, tag, sent, turns);
        match borrowed {
            Borrowed::Wait => {}
            Borrowed::Chunk(loan) => {
                let len = piece_bytes(data).min(left);
                // SAFETY: the chunk is this rank's own, and nobody reads it before the note below.
                let chunk =
                    View::of_bytes_mut(unsafe { &mut *common.segment.chunk(common.segment.rank, loan.chunk, len) });
                let piece = data.slice(sent, len);
                if self.distance.is_far() {
                    chunk.stream_from(piece)
                } else {
                    chunk.copy_from(piece)
                }
                let note = [loan.to_word(), len as u64].map(u64::to_ne_bytes);
                let header = Header { tag, kind: Kind::Chunk, last: len == left, len: size_of_val(&note) };
                self.put_note(header, |payload| payload.copy_from_slice(note.as_flattened()));
                message.sent += len;
                self.distance.sample(|| self.producer.read_credit());
            }
            Borrowed::Nothing => {
                let len = self.most_inline.min(left);
                let header = Header { tag, kind: Kind::Inline, last: len == left, len };
                if self.producer.put(header, |payload| data.slice(sent, len).pack(payload)) {
                    message.sent += len;
                }
            }
        }
    }

    #[inline(always)]
    fn put_note(&mut self, header: Header, fill: impl FnOnce(&mut [u8])) {
        assert!(self.producer.put(header, fill), "a cell was found free before the chunk was borrowed");
    }
}
