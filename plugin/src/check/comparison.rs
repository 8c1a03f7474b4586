//! The rounds of one comparison: what a rank says in each, and what it makes of the answer. It moves no message itself.
//!
//! Claims spread by dissemination, and each rank keeps the first two that it finds not to match. Where blocks have sizes
//! of their own, the same messages add up the ranks' balances. Only if those do not cancel are the blocks compared.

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
}

pub(super) struct Comparison {
    /// While these carry balances, the first has the sum of the `distance` ranks that end with this one, and the second
    /// that of the `size % distance` ranks.
    known: [Words; 2],
    distance: u32,
    stage: Stage,
    /// Unset while `known` is sure to match.
    has_doubt: bool,
}

impl Comparison {
    #[inline(always)]
    pub fn new(check: &Check) -> Comparison {
        Comparison { known: check.opening, distance: 1, stage: Stage::Claims, has_doubt: check.contradicts_itself }
    }

    /// To whom this rank sends next, what, and from whom it receives. `None` once there is a verdict.
    #[inline(always)]
    pub fn next_round(&mut self, check: &Check) -> Option<(usize, Message, usize)> {
        if self.distance >= check.size && (self.is_settled(check) || !self.next_stage(check)) {
            return None;
        }
        let (to, from) = self.partners(check);
        let said = if self.stage == Stage::Blocks { [check.sent_to(to).to_words(); 2] } else { self.known };
        Some((to, said.map(Words::to_bytes), from))
    }

    #[inline(always)]
    pub fn hear(&mut self, check: &Check, heard: &Message) {
        let heard = heard.each_ref().map(Words::from_bytes);
        let ([all, rest], [their_all, their_rest]) = (&mut self.known, heard);
        if self.stage == Stage::Blocks {
            return self.compare_block(check, Claim::from_words(their_all));
        }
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
        let total = self.known[usize::from(!check.size.is_power_of_two())].balance();
        self.stage != Stage::Blocks && total.is_none_or(|total| total == 0)
    }

    /// Says whether the new stage has any rounds.
    #[cold]
    fn next_stage(&mut self, check: &Check) -> bool {
        if self.stage == Stage::Claims {
            (self.stage, self.distance) = (Stage::Blocks, 0);
            self.known = self.known.map(|words| Claim::from_words(words).to_words());
            self.compare_block(check, check.sent_to(check.own.rank as usize));
        } else {
            (self.stage, self.distance) = (Stage::Findings, 1);
        }
        check.size > 1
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

#[cfg(test)]
mod tests {
    use super::super::claim::Data;
    use super::*;

    fn block(bytes: usize) -> Data {
        Data { bytes: bytes as u64, signature: 7, element: None }
    }

    /// Runs all ranks in step. `expected` may change what a rank expects from another.
    fn compare(size: usize, expected: impl Fn(usize, usize, Data) -> Data) -> (usize, Vec<Option<String>>) {
        let sent = |from: usize, to: usize| block(1 + (3 * from + to) % 5);
        let check = |rank: usize| {
            let blocks = (0..size).map(|peer| [sent(rank, peer), expected(peer, rank, sent(peer, rank))]).collect();
            Check::of([Claim { rank: rank as u32, ..Claim::default() }; 2], blocks, size)
        };
        let checks: Vec<Check> = (0..size).map(check).collect();
        let mut ranks: Vec<Comparison> = checks.iter().map(Comparison::new).collect();
        for rounds in 0.. {
            let said: Vec<_> = ranks.iter_mut().zip(&checks).filter_map(|(it, check)| it.next_round(check)).collect();
            if said.is_empty() {
                return (rounds, ranks.iter().map(|it| it.verdict().err().map(|error| format!("{error:?}"))).collect());
            }
            assert_eq!(said.len(), size, "some ranks have left");
            for (rank, &(_, _, from)) in said.iter().enumerate() {
                assert_eq!(said[from].0, rank);
                ranks[rank].hear(&checks[rank], &said[from].1);
            }
        }
        unreachable!()
    }

    #[test]
    fn blocks_that_match_take_one_dissemination() {
        for size in 1..=70 {
            let (rounds, errors) = compare(size, |_, _, sent| sent);
            assert_eq!((rounds, errors), (size.next_power_of_two().ilog2() as usize, vec![None; size]));
        }
    }

    #[test]
    fn all_ranks_hear_of_any_block_that_differs() {
        for size in 1..=13 {
            for odd in (0..size * size).map(|pair| (pair / size, pair % size)) {
                let (_, errors) = compare(size, |from, to, sent| if (from, to) == odd { block(99) } else { sent });
                let names = |error: &str| {
                    error.contains(&format!("rank {} has 99 bytes", odd.1))
                        && error.contains(&format!("rank {}", odd.0))
                };
                assert!(errors.iter().all(|error| error.as_deref().is_some_and(names)), "{odd:?}: {errors:?}");
            }
        }
    }

    #[test]
    fn two_mistakes_do_not_cancel() {
        let (_, errors) = compare(5, |from, to, sent| match (from, to) {
            (1, 4) => block(sent.bytes as usize + 1),
            (2, 4) => block(sent.bytes as usize - 1),
            _ => sent,
        });
        assert!(errors.iter().all(Option::is_some));
    }

    #[test]
    fn a_block_of_any_signature_matches() {
        for size in 1..=9 {
            let (_, errors) = compare(size, |from, _, sent| Data { signature: 7 * from.min(1) as u32, ..sent });
            assert_eq!(errors, vec![None; size]);
        }
    }
}
