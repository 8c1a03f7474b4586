//! Receiving from one rank of the node.

use std::collections::VecDeque;

use oxcoll_coll::{Incoming, Tag};

use super::Common;
use super::pool::Loan;
use super::ring::{Answer, Consumer, Header, Kind};
use super::single_copy::Offer;

/// How much of the early pieces' buffers is kept for reuse.
const MOST_SPARE_BYTES: usize = 64 << 10;

/// What was next in a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    None,
    Taken,
    /// Something else, or nothing while the message may have been set aside. `poll_recv` finds it.
    Other,
}

/// What a piece did to the message that took it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Taken {
    Last,
    More,
    /// It was another message's.
    SetAside,
}

/// Pieces that came before the one that was wanted. A chunk stays on loan here, so only short pieces are copied.
#[derive(Default)]
struct Early {
    pieces: VecDeque<(Header, Vec<u8>)>,
    spare: Vec<Vec<u8>>,
    spare_bytes: usize,
}

impl Early {
    #[inline(never)]
    fn keep(&mut self, header: Header, payload: &[u8]) -> Taken {
        let mut copy = self.spare.pop().unwrap_or_default();
        self.spare_bytes -= copy.capacity();
        copy.clear();
        copy.extend_from_slice(payload);
        self.pieces.push_back((header, copy));
        Taken::SetAside
    }

    fn forget(&mut self, index: usize) {
        let buffer = self.pieces.remove(index).map(|(_, buffer)| buffer).unwrap_or_default();
        if (1..=MOST_SPARE_BYTES - self.spare_bytes).contains(&buffer.capacity()) {
            self.spare_bytes += buffer.capacity();
            self.spare.push(buffer);
        }
    }
}

struct Sender {
    rank: usize,
    /// Whether its memory may be read, once that has been tried.
    readable: Option<bool>,
    has_lent: bool,
}

pub(super) struct Inbox {
    consumer: Consumer,
    early: Early,
    sender: Sender,
}

impl Inbox {
    pub fn new(consumer: Consumer, peer: usize) -> Inbox {
        Inbox { consumer, early: Early::default(), sender: Sender { rank: peer, readable: None, has_lent: false } }
    }

    /// Receives one more piece if it has come, and says whether the message is whole.
    #[inline(always)]
    pub fn advance(&mut self, common: &Common, tag: Tag, message: &mut Incoming<'_>) -> bool {
        if !self.early.pieces.is_empty()
            && let Some(whole) = self.advance_from_early(common, tag, message)
        {
            return whole;
        }
        loop {
            let taken = self.consumer.take(
                #[inline(always)]
                |header, payload| match header.tag == tag {
                    true => self.sender.deliver(common, header, payload, message),
                    false => Some(self.early.keep(header, payload)),
                },
            );
            if taken != Some(Taken::SetAside) {
                return taken == Some(Taken::Last);
            }
        }
    }

    #[inline(always)]
    pub fn recv_short(&mut self, tag: Tag, len: usize, take: impl FnOnce(&[u8])) -> Arrival {
        if !self.early.pieces.is_empty() {
            return Arrival::Other;
        }
        let mut arrival = Arrival::None;
        self.consumer.take(
            #[inline(always)]
            |header, payload| {
                let is_expected = header == Header { tag, kind: Kind::Inline, last: true, len };
                arrival = if is_expected { Arrival::Taken } else { Arrival::Other };
                is_expected.then(|| take(payload))
            },
        );
        arrival
    }

    #[inline(always)]
    pub fn watch_second_cell(&self) {
        self.consumer.watch_second_cell();
    }

    pub fn set_aside(&mut self) {
        while self.consumer.take(|header, payload| Some(self.early.keep(header, payload))).is_some() {}
    }

    #[inline(never)]
    fn advance_from_early(&mut self, common: &Common, tag: Tag, message: &mut Incoming<'_>) -> Option<bool> {
        let index = self.early.pieces.iter().position(|(header, _)| header.tag == tag)?;
        let (header, payload) = &self.early.pieces[index];
        let taken = self.sender.deliver(common, *header, payload, message);
        if taken.is_some() {
            self.early.forget(index);
        }
        Some(taken == Some(Taken::Last))
    }
}

impl Sender {
    /// Gives a piece to its message, unless the message's limit holds it back.
    #[inline(always)]
    fn deliver(
        &mut self,
        common: &Common,
        header: Header,
        payload: &[u8],
        message: &mut Incoming<'_>,
    ) -> Option<Taken> {
        match header.kind {
            Kind::Inline => accept(payload, message)?,
            Kind::Chunk => self.read_chunk(common, payload, message)?,
            Kind::Offer if self.answer_offer(common, payload, message) => {}
            Kind::Offer => return Some(Taken::More),
        }
        Some(if header.last { Taken::Last } else { Taken::More })
    }

    #[inline(never)]
    fn read_chunk(&mut self, common: &Common, note: &[u8], message: &mut Incoming<'_>) -> Option<()> {
        if !std::mem::replace(&mut self.has_lent, true) {
            common.segment.expect_chunks_of(self.rank);
        }
        let [loan, len] = super::words(note);
        let loan = Loan::from_word(loan);
        // SAFETY: the sender wrote these bytes before the note, and leaves them alone until the receipt is signed.
        accept(unsafe { &*common.segment.chunk(self.rank, loan.chunk, len as usize) }, message)?;
        common.segment.receipt(self.rank, loan.chunk).sign(loan.serial, Answer::Read);
        Some(())
    }

    /// Reads an offered message, or asks for it in pieces.
    #[inline(never)]
    fn answer_offer(&mut self, common: &Common, note: &[u8], message: &mut Incoming<'_>) -> bool {
        let offer = Offer::parse(note);
        let fitting = message.direct().filter(|into| offer.len <= into.len().min(message.limit));
        let answer = match fitting.and_then(|into| into.as_contiguous()) {
            None => Answer::NotThisOne,
            Some(_) if !*self.readable.get_or_insert_with(|| common.identity.is_some() && offer.is_readable()) => {
                log::info!("single copy from the node's rank {} is not allowed; copying twice", self.rank);
                Answer::Never
            }
            // SAFETY: the sink is one run of at least the message's length.
            Some(into) if unsafe { offer.read_into(into) }.is_err() => Answer::Never,
            Some(_) => {
                message.received = offer.len;
                Answer::Read
            }
        };
        common.segment.receipt(self.rank, offer.loan.chunk).sign(offer.loan.serial, answer);
        answer == Answer::Read
    }
}

#[inline(always)]
fn accept(bytes: &[u8], message: &mut Incoming<'_>) -> Option<()> {
    (message.received + bytes.len() <= message.limit).then(|| message.accept(bytes))
}
