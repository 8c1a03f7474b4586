//! The simulator finds the faults that it says it finds.

use oxcoll_config::Collective;

use super::*;
use crate::comm::join;
use crate::{Call, Comm, Operand, Sink, catalog};

/// What `algorithm` is found to do on two ranks, over enough seeds to meet every kind of link.
fn findings(
    collective: Collective,
    operation: Operation,
    algorithm: impl AsyncFn(&Comm<'_>, &Call<'_>, usize) + Copy + 'static,
) -> Vec<Error> {
    let team = Team::on_one_node(2);
    let choice = catalog::of(collective).next().unwrap().with_defaults();
    let run = |seed| {
        Scenario { seed, operation, ..Scenario::new(&team, choice, 10) }
            .shuffle_with(&|comm, call| Box::pin(async move { algorithm(&comm, call, 1 - comm.rank()).await }))
    };
    (0..20).filter_map(|seed| run(seed).err()).collect()
}

macro_rules! assert_finds {
    ($findings:expr, $pattern:pat) => {
        let findings = $findings;
        assert!(findings.iter().any(|finding| matches!(finding, $pattern)), "{findings:?}");
    };
}

#[test]
fn finds_sends_that_need_buffering() {
    let found = findings(Collective::Barrier, Operation::Sum, async |comm, _, peer| {
        comm.signal(peer).await;
        comm.wait(peer).await;
    });
    assert_finds!(found, Error::Deadlock(_));
}

#[test]
fn finds_an_unmatched_message() {
    let found = findings(Collective::Allreduce, Operation::Sum, async |comm, _, peer| comm.signal(peer).await);
    assert_finds!(found, Error::Unmatched { step: 0, .. });
}

#[test]
fn finds_two_messages_of_one_tag() {
    let found = findings(Collective::Allreduce, Operation::Sum, async |comm, _, peer| {
        join(comm.wait(peer), comm.wait(peer)).await
    });
    assert_finds!(found, Error::Overlapping { .. });
}

#[test]
fn finds_a_barrier_that_does_not_wait() {
    assert_finds!(findings(Collective::Barrier, Operation::Sum, async |_, _, _| {}), Error::Wrong { .. });
}

#[test]
fn finds_operands_out_of_order() {
    async fn always_left(comm: &Comm<'_>, call: &Call<'_>, peer: usize) {
        let (into, with) = (call.recv.whole(), call.send.whole());
        comm.exchange(peer, with, Sink::Reduce { into, with, op: call.reduction(), arriving: Operand::Left }).await
    }
    assert_eq!(findings(Collective::Allreduce, Operation::Sum, always_left), []);
    assert_finds!(findings(Collective::Allreduce, Operation::Ordered, always_left), Error::Wrong { rank: 0, .. });
}

#[test]
fn finds_a_write_to_the_input() {
    let found = findings(Collective::Allreduce, Operation::Sum, async |comm, call, _| {
        comm.copy_now(call.send.whole(), call.recv.whole())
    });
    assert_finds!(found, Error::Misuse { .. });
}

#[test]
fn provenance_shows_a_wrong_result() {
    // A scan in the guise of an allreduce is right on the last rank alone.
    let machine = Machine::cluster(1, 3);
    let team = machine.team();
    let scan = catalog::of(Collective::Scan).next().unwrap();
    let mislabelled = Box::leak(Box::new(scan.relabelled(Collective::Allreduce)));
    let found = Scenario::new(&team, mislabelled.with_defaults(), 10).time(&machine);
    assert!(matches!(found, Err(Error::Wrong { rank: 0, .. })), "{found:?}");
}

#[test]
fn one_message_takes_what_the_model_says() {
    let machine = Machine::cluster(2, 1);
    let (team, Level { latency, overhead, per_byte, .. }) = (machine.team(), machine.network);
    let linear = catalog::parse(Collective::Bcast, "linear").unwrap();
    let time = |count| Scenario::new(&team, linear, count).time(&machine).unwrap().nanoseconds;
    assert!((time(25) - (2.0 * overhead + latency + 100.0 * per_byte)).abs() < 1e-6);
    assert!((time(250_000) - (overhead + 2.0 * latency + 1e6 * per_byte)).abs() < 1e-6);
}
