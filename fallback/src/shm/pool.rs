//! The chunks that a process lends to the receivers of its long messages.

use oxcoll_coll::Tag;

use super::ring::Answer;
use super::segment::Segment;

/// How many chunks the messages of one tag to one peer may hold. This is also what keeps a sender from running far
/// ahead of a receiver that has not asked yet.
const WINDOW: usize = 8;

/// A chunk that is out until its receipt shows `serial`.
#[derive(Clone, Copy)]
pub(super) struct Loan {
    pub chunk: usize,
    pub serial: u64,
}

impl Loan {
    /// The loan as one word, which is never 0.
    pub fn to_word(self) -> u64 {
        self.serial << 8 | self.chunk as u64
    }

    pub fn from_word(word: u64) -> Loan {
        Loan { chunk: word as u8 as usize, serial: word >> 8 }
    }
}

pub(super) enum Borrowed {
    Chunk(Loan),
    /// The message's own receiver holds chunks, and will give one back.
    Wait,
    /// Other messages hold every chunk. They may be waiting for this one, so it must do without.
    Nothing,
}

struct Lent {
    loan: Loan,
    peer: usize,
    tag: Tag,
}

pub(super) struct Pool {
    free: Vec<usize>,
    /// Oldest first.
    lent: Vec<Lent>,
    serial: u64,
}

impl Pool {
    pub fn new(chunks: usize) -> Pool {
        Pool { free: (0..chunks).rev().collect(), lent: Vec::with_capacity(chunks), serial: 0 }
    }

    /// A chunk for a piece of a message. The pool takes it back by itself.
    pub fn borrow(&mut self, segment: &Segment, peer: usize, tag: Tag) -> Borrowed {
        let mut own = self.lent.iter().enumerate().filter(|(_, lent)| lent.peer == peer && lent.tag == tag);
        let oldest = own.next().map(|(index, _)| index);
        if let Some(oldest) = oldest.filter(|_| own.count() + 1 >= WINDOW) {
            if answer(segment, self.lent[oldest].loan).is_none() {
                return Borrowed::Wait;
            }
            self.free.push(self.lent.remove(oldest).loan.chunk);
        }
        match self.take(segment) {
            Some(loan) => {
                self.lent.push(Lent { loan, peer, tag });
                Borrowed::Chunk(loan)
            }
            None if oldest.is_some() => Borrowed::Wait,
            None => Borrowed::Nothing,
        }
    }

    /// A chunk that stays out until `settle` has seen its receipt.
    pub fn take(&mut self, segment: &Segment) -> Option<Loan> {
        if self.free.is_empty() {
            let returned = self.lent.extract_if(.., |lent| answer(segment, lent.loan).is_some());
            self.free.extend(returned.map(|lent| lent.loan.chunk));
        }
        let chunk = self.free.pop()?;
        self.serial += 1;
        Some(Loan { chunk, serial: self.serial })
    }

    pub fn settle(&mut self, segment: &Segment, loan: Loan) -> Option<Answer> {
        answer(segment, loan).inspect(|_| self.free.push(loan.chunk))
    }
}

fn answer(segment: &Segment, loan: Loan) -> Option<Answer> {
    segment.receipt(segment.rank, loan.chunk).answer(loan.serial)
}
