//! Comparisons of blocks among many ranks, without a transport.

use super::Check;
use super::claim::{Claim, Data};
use super::comparison::{Comparison, Message, Round, SentAhead};

fn block(bytes: usize) -> Data {
    Data { bytes: bytes as u64, signature: 7, element: None }
}

#[derive(Default)]
struct Outcome {
    exchanges: usize,
    errors: Vec<Option<String>>,
    /// Sender, receiver and step.
    discarded: Vec<(usize, usize, u16)>,
}

/// What the even ranks send before the verdict.
fn sent_ahead(rank: usize, size: usize) -> Option<SentAhead> {
    let to = (rank * rank + 1) % size;
    (rank.is_multiple_of(2) && to != rank).then_some(SentAhead { to: to as u32, step: 300 * rank as u16 })
}

/// Runs all ranks in step. `expected` may change what a rank expects from another.
fn compare(size: usize, expected: impl Fn(usize, usize, Data) -> Data) -> Outcome {
    let sent = |from: usize, to: usize| block(1 + (3 * from + to) % 5);
    let check = |rank: usize| {
        let blocks = (0..size).map(|peer| [sent(rank, peer), expected(peer, rank, sent(peer, rank))]).collect();
        Check::of([Claim { rank: rank as u32, ..Claim::default() }; 2], blocks, size, true)
    };
    let checks: Vec<Check> = (0..size).map(check).collect();
    let mut ranks: Vec<Comparison> = checks.iter().map(Comparison::new).collect();
    ranks.iter_mut().enumerate().for_each(|(rank, it)| it.sent_ahead = sent_ahead(rank, size));
    let mut outcome = Outcome::default();
    loop {
        let mut exchanges = Vec::new();
        for (rank, (it, check)) in ranks.iter_mut().zip(&checks).enumerate() {
            if let Some(Round::Discard { from, step }) = it.next_round(check) {
                outcome.discarded.push((from, rank, step));
                it.hear(check, &Message::default());
            }
            if let Some(Round::Exchange { to, said, from }) = it.next_round(check) {
                exchanges.push((to, said, from));
            }
        }
        if exchanges.is_empty() {
            outcome.errors = ranks.iter().map(|it| it.verdict().err().map(|error| format!("{error:?}"))).collect();
            outcome.discarded.sort_unstable();
            return outcome;
        }
        assert_eq!(exchanges.len(), size, "some ranks have left");
        for (rank, &(_, _, from)) in exchanges.iter().enumerate() {
            assert_eq!(exchanges[from].0, rank);
            ranks[rank].hear(&checks[rank], &exchanges[from].1);
        }
        outcome.exchanges += 1;
    }
}

#[test]
fn blocks_that_match_take_one_dissemination() {
    for size in 1..=70 {
        let Outcome { exchanges, errors, .. } = compare(size, |_, _, sent| sent);
        assert_eq!((exchanges, errors), (size.next_power_of_two().ilog2() as usize, vec![None; size]));
    }
}

#[test]
fn all_ranks_hear_of_any_block_that_differs() {
    for size in 1..=13 {
        for odd in (0..size * size).map(|pair| (pair / size, pair % size)) {
            let Outcome { errors, .. } =
                compare(size, |from, to, sent| if (from, to) == odd { block(99) } else { sent });
            let names = |error: &str| {
                error.contains(&format!("rank {} has 99 bytes", odd.1)) && error.contains(&format!("rank {}", odd.0))
            };
            assert!(errors.iter().all(|error| error.as_deref().is_some_and(names)), "{odd:?}: {errors:?}");
        }
    }
}

#[test]
fn two_mistakes_do_not_cancel() {
    let Outcome { errors, .. } = compare(5, |from, to, sent| match (from, to) {
        (1, 4) => block(sent.bytes as usize + 1),
        (2, 4) => block(sent.bytes as usize - 1),
        _ => sent,
    });
    assert!(errors.iter().all(Option::is_some));
}

#[test]
fn a_block_of_any_signature_matches() {
    for size in 1..=9 {
        let Outcome { errors, discarded, .. } =
            compare(size, |from, _, sent| Data { signature: 7 * from.min(1) as u32, ..sent });
        assert_eq!((errors, discarded), (vec![None; size], Vec::new()));
    }
}

#[test]
fn an_error_withdraws_all_that_was_sent_ahead() {
    for size in 1..=13 {
        let sent = (0..size).filter_map(|rank| sent_ahead(rank, size).map(|it| (rank, it.to as usize, it.step)));
        assert_eq!(compare(size, |_, _, _| block(99)).discarded, sent.collect::<Vec<_>>());
    }
}
