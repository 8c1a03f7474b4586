//! `OXCOLL_CHECK` and the watchdog.

use oxcoll_tests::hosts;

#[test]
fn the_check_names_two_ranks_and_their_values() {
    for host in hosts() {
        host.job("mismatches", 3).set("OXCOLL_CHECK", 1).run().assert_says(&[
            "the collective differs: rank 0 has bcast, and rank 2 has barrier",
            "the root differs: rank 0 has 0, and rank 2 has 1",
            "the operation differs: rank 0 has sum, and rank 2 has max",
            "rank 0 has 4 x I32 (16 bytes), and rank 2 has 4 x F32 (16 bytes)",
            "rank 0 has 2 x I32 (8 bytes), and rank 2 has 3 x I32 (12 bytes)",
            "16 bytes of signature",
            "rank 0 has 1 x I32 (4 bytes), and rank 2 has 4 x I32 (16 bytes)",
            "nonblocking bcast on a communicator of 3: OXCOLL_CHECK: the root differs",
        ]);
    }
}

#[test]
fn the_check_finds_the_same_on_any_ranks_and_nodes() {
    for host in hosts() {
        for (ranks, per_node) in [(2, 2), (5, 5), (6, 6), (3, 2)] {
            let job = host.job("mismatches", ranks).set("OXCOLL_RANKS_PER_NODE", per_node).set("OXCOLL_CHECK", 1);
            let job = job.args((per_node < ranks).then(|| host.forms_between_nodes()));
            let block = format!("rank 0 has 1 x I32 (4 bytes), and rank {} has 1 x F32 (4 bytes)", ranks - 1);
            job.run_served().assert_says(&[&block]);
        }
    }
}

#[test]
fn the_check_lets_correct_programs_pass() {
    for host in hosts() {
        host.job("collectives", 5).args(["rounds=2", "max_bytes=2000"]).set("OXCOLL_CHECK", 1).run_served();
    }
}

#[test]
fn the_watchdog_names_the_call_and_the_late_rank() {
    for host in hosts() {
        let outcome = host.job("mismatches", 3).arg("late=1500").set("OXCOLL_TIMEOUT", 0.3).run_served();
        for call in ["rank 1: blocking bcast on a communicator of 3", "rank 0: nonblocking gather"] {
            let mut lines = outcome.stderr.lines().filter(|line| line.contains(call)).peekable();
            assert!(lines.peek().is_some() && lines.all(|line| line.ends_with("s for rank 2")), "{outcome}");
        }
    }
}

#[test]
fn the_watchdog_is_off_by_default() {
    for host in hosts() {
        let outcome = host.job("mismatches", 3).arg("late=400").run_served();
        assert!(!outcome.stderr.contains("has waited"), "{outcome}");
    }
}
