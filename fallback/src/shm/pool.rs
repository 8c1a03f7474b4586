//! The chunks that a process lends to the receivers of its long messages.

use std::collections::VecDeque;

use oxcoll_coll::Tag;

use super::geometry::CHUNK_BYTES;
use super::prefetch;
use super::ring::Answer;
use super::segment::Segment;

/// How many chunks one message may hold, so that one whose receiver has not asked yet leaves some for the others.
const WINDOW: usize = 8;

/// Which chunks take turns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Turns {
    /// A chunk that its last reader's cache has let go of is the quickest to write.
    All,
    /// Where a message is long or its reader far away, that gains nothing, and more chunks only take room in the caches.
    Few,
}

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
    lent: VecDeque<Lent>,
    serial: u64,
}

impl Pool {
    pub fn new(chunks: usize) -> Pool {
        Pool { free: (0..chunks).rev().collect(), lent: VecDeque::with_capacity(chunks), serial: 0 }
    }

    /// A chunk for the piece of a message that follows its first `sent` bytes. The pool takes it back by itself.
    pub fn borrow(&mut self, segment: &Segment, peer: usize, tag: Tag, sent: usize, turns: Turns) -> Borrowed {
        let is_own = |lent: &Lent| lent.peer == peer && lent.tag == tag;
        if sent >= WINDOW * CHUNK_BYTES {
            let mut own = self.lent.iter().filter(|lent| is_own(lent));
            if own.nth_back(WINDOW - 1).is_some_and(|lent| answer(segment, lent.loan).is_none()) {
                return Borrowed::Wait;
            }
        }
        while turns == Turns::Few && self.lent.len() >= WINDOW && answer(segment, self.lent[0].loan).is_some() {
            self.free.extend(self.lent.pop_front().map(|lent| lent.loan.chunk));
        }
        match self.take(segment) {
            Some(loan) => {
                self.lent.push_back(Lent { loan, peer, tag });
                Borrowed::Chunk(loan)
            }
            None if self.lent.iter().any(is_own) => Borrowed::Wait,
            None => Borrowed::Nothing,
        }
    }

    /// A chunk that stays out until `settle` has seen its receipt.
    pub fn take(&mut self, segment: &Segment) -> Option<Loan> {
        let chunk = self.free.pop().or_else(|| {
            let returned = self.lent.iter().position(|lent| answer(segment, lent.loan).is_some())?;
            self.lent.remove(returned).map(|lent| lent.loan.chunk)
        })?;
        if let Some(next) = self.lent.front() {
            prefetch::for_reading(segment.receipt(segment.rank, next.loan.chunk));
        }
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
