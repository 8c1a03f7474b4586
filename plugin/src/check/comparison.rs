//! The rounds of one comparison: what a rank says in each, and what it makes of the answer. It moves nothing.
//!
//! Claims spread by dissemination, and each rank keeps the first two that it finds not to match. Where blocks have
//! sizes of their own, the same messages add up the ranks' balances. Blocks are compared only if those do not cancel.
//!
//! A replayed call sends its first message before the verdict, so an error has to take that back.

use super::Check;
use super::claim::{Claim, Words};
use crate::error::Result;

pub(super) type Message = [[u8; Words::BYTES]; 2];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Claims,
    /// Each rank tells each other what it sends there.
    Blocks,
    /// What that showed spreads as the claims did.
    Findings,
    /// After an error, each rank tells each other whether it has sent a message of the call ahead to it.
    Withdrawal,
    /// The rank that was last heard has sent one, with this step.
    Discard(u16),
}

pub(super) enum Round {
    Exchange {
        to: usize,
        said: Message,
        from: usize,
    },
    /// The message has arrived, and is to be dropped.
    Discard {
        from: usize,
        step: u16,
    },
}

/// A message of the call itself that went out before the verdict.
#[derive(Clone, Copy)]
pub struct SentAhead {
    pub to: u32,
    pub step: u16,
}

pub(super) struct Comparison {
    /// While these carry balances, the first has the sum of the `distance` ranks that end with this one, and the second
    /// that of the `size % distance` ranks.
    known: [Words; 2],
    distance: u32,
    stage: Stage,
    /// Unset while `known` is sure to match.
    has_doubt: bool,
    pub sent_ahead: Option<SentAhead>,
}

impl Comparison {
    #[inline(always)]
    pub fn new(check: &Check) -> Comparison {
        let (known, has_doubt) = (check.opening, check.contradicts_itself);
        Comparison { known, distance: 1, stage: Stage::Claims, has_doubt, sent_ahead: None }
    }

    /// `None` once there is a verdict.
    #[inline(always)]
    pub fn next_round(&mut self, check: &Check) -> Option<Round> {
        if self.stage != Stage::Claims || self.distance >= check.size && !self.is_settled(check) {
            return self.next_rare_round(check);
        }
        let (to, from) = (self.distance < check.size).then(|| self.partners(check))?;
        Some(Round::Exchange { to, said: self.known.map(Words::to_bytes), from })
    }

    /// Whether no round follows this one if all is well.
    #[inline(always)]
    pub fn is_in_last_round(&self, check: &Check) -> bool {
        self.stage == Stage::Claims && 2 * self.distance >= check.size
    }

    /// Ends a round. After a `Discard`, nothing of `heard` counts.
    #[inline(always)]
    pub fn hear(&mut self, check: &Check, heard: &Message) {
        if !matches!(self.stage, Stage::Claims | Stage::Findings) {
            return self.hear_from_each(check, heard);
        }
        let heard = heard.each_ref().map(Words::from_bytes);
        let ([all, rest], [their_all, their_rest]) = (&mut self.known, heard);
        if !(all.is_copy_of(their_all) && rest.is_copy_of(their_rest)) {
            self.merge(heard);
        } else if let (Some(own), Some(their_all), Some(their_rest)) =
            (all.balance(), their_all.balance(), their_rest.balance())
        {
            // The last round overlaps the first unless the size is a power of two, and no rank may count twice.
            if check.size & self.distance != 0 {
                *rest = rest.with_balance(own.wrapping_add(their_rest));
            }
            *all = all.with_balance(own.wrapping_add(their_all));
        }
        self.distance *= 2;
    }

    /// The same on all ranks, though they may name different pairs.
    #[inline(always)]
    pub fn verdict(&self) -> Result<()> {
        if !self.has_doubt {
            return Ok(());
        }
        let [first, second] = self.known.map(Claim::from_words);
        if first.matches(&second) { Ok(()) } else { Err(first.against(&second)) }
    }

    #[inline(always)]
    fn partners(&self, check: &Check) -> (usize, usize) {
        let wrap = |rank: u32| (if rank >= check.size { rank - check.size } else { rank }) as usize;
        (wrap(check.own.rank + self.distance), wrap(check.own.rank + check.size - self.distance))
    }

    #[inline(always)]
    fn is_settled(&self, check: &Check) -> bool {
        !self.has_doubt && self.total_balance(check) == 0
    }

    #[inline(always)]
    fn total_balance(&self, check: &Check) -> u64 {
        self.known[usize::from(!check.size.is_power_of_two())].balance().unwrap_or(0)
    }

    #[cold]
    fn next_rare_round(&mut self, check: &Check) -> Option<Round> {
        while self.distance >= check.size {
            let next = match self.stage {
                Stage::Claims if self.total_balance(check) != 0 => Stage::Blocks,
                Stage::Blocks => Stage::Findings,
                Stage::Claims | Stage::Findings if check.is_on_one_node && self.verdict().is_err() => Stage::Withdrawal,
                _ => return None,
            };
            (self.stage, self.distance) = (next, u32::from(next != Stage::Blocks));
            if next == Stage::Blocks {
                self.known = [check.own.to_words(); 2];
                self.compare_block(check, check.sent_to(check.own.rank as usize));
            }
        }
        let (to, from) = self.partners(check);
        let mut said = self.known.map(Words::to_bytes);
        match self.stage {
            Stage::Claims | Stage::Findings => {}
            Stage::Blocks => said[0] = check.sent_to(to).to_words().to_bytes(),
            Stage::Withdrawal => {
                let step = self.sent_ahead.filter(|sent| sent.to as usize == to).map(|sent| sent.step);
                let [low, high] = step.unwrap_or(0).to_le_bytes();
                said[0][..3].copy_from_slice(&[step.is_some().into(), low, high]);
            }
            Stage::Discard(step) => return Some(Round::Discard { from, step }),
        }
        Some(Round::Exchange { to, said, from })
    }

    #[cold]
    fn hear_from_each(&mut self, check: &Check, heard: &Message) {
        match (self.stage, heard[0]) {
            (Stage::Blocks, sent) => self.compare_block(check, Claim::from_words(Words::from_bytes(&sent))),
            (Stage::Withdrawal, [1, low, high, ..]) => self.stage = Stage::Discard(u16::from_le_bytes([low, high])),
            _ => (self.stage, self.distance) = (Stage::Withdrawal, self.distance + 1),
        }
    }

    #[cold]
    fn compare_block(&mut self, check: &Check, sent: Claim) {
        let expected = check.expected_from(self.partners(check).1);
        if !sent.matches(&expected) {
            (self.known, self.has_doubt) = ([sent, expected].map(Claim::to_words), true);
        }
        self.distance += 1;
    }

    #[inline(never)]
    fn merge(&mut self, heard: [Words; 2]) {
        let [known, heard] = [self.known, heard].map(|pair| pair.map(Claim::from_words));
        // A claim that matches any signature must not hide two that differ.
        let exact = |[first, second]: [Claim; 2]| if first.data.signature == 0 { second } else { first };
        let kept = match (known[0].matches(&known[1]), heard[0].matches(&heard[1])) {
            (false, _) => known,
            (true, false) => heard,
            (true, true) => [exact(known), exact(heard)],
        };
        (self.known, self.has_doubt) = (kept.map(Claim::to_words), true);
    }
}
