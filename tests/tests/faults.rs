//! A fault on one rank, at each step of set-up: all ranks take the next path together, or all stop.

use oxcoll_tests::hosts;

#[test]
fn a_failed_step_of_shared_memory_moves_all_ranks_to_point_to_point() {
    let steps = [("await", 2), ("create", 0), ("send", 0), ("receive", 1), ("reserve", 2), ("map", 1)];
    for host in hosts() {
        for (step, rank) in steps {
            let job = host.job("collectives", 3).args(["only=bcast,allreduce", "forms=blocking", "rounds=1"]);
            let outcome = job.set("OXCOLL_INJECT", format!("shm-{step}@{rank}")).run_served();
            outcome.report().assert_all("told with its rank and cause", |row| {
                let detail = row.detail.as_deref().unwrap_or_default();
                let names_it = detail.starts_with(&format!("rank {rank} on ")) && detail.contains(step);
                row.reason == "no-shared-memory" && names_it && detail.contains("os error")
            });
        }
    }
}

#[test]
fn single_copy_forbidden_on_one_rank_changes_no_result() {
    for host in hosts() {
        let job = host.job("collectives", 3).args(["only=bcast,alltoall", "rounds=4"]).set("OXCOLL_SINGLE_COPY", "on");
        job.set("OXCOLL_INJECT", "single-copy@1").run_served();
    }
}

#[test]
fn a_rank_without_scratch_memory_gives_nobody_a_wrong_result() {
    for host in hosts() {
        for (ranks, per_node) in [(5, 5), (7, 7), (5, 2)] {
            let job = host.job("starved", ranks).set("OXCOLL_RANKS_PER_NODE", per_node);
            let job = job.set("OXCOLL_ALLTOALL_ALGORITHM", "bruck").set("OXCOLL_GATHER_ALGORITHM", "knomial:radix=2");
            let outcome = job.set("OXCOLL_INJECT", "scratch@2").run_served();
            outcome.assert_says(&["no memory for", "its data was to come through rank 2, where the call has failed"]);
        }
    }
}

#[test]
fn a_rank_without_its_data_stays_out_of_the_hosts_stage() {
    for host in hosts() {
        // Rank 2 leads its node, and cannot take the data of rank 3.
        let job = host.job("starved", 5).args(["reductions_of=3000", "gives_up=1"]).set("OXCOLL_RANKS_PER_NODE", 2);
        let job = job.set("OXCOLL_REDUCE_ALGORITHM", "hierarchical:host=1").set("OXCOLL_FALLBACK", "silent");
        let job = job.set("OXCOLL_ALLREDUCE_ALGORITHM", "hierarchical:host=1").set("OXCOLL_INJECT", "scratch@2");
        let outcome = job.timeout(60).run_failing();
        outcome.assert_says(&["rank 2: blocking", "no memory for"]);
        assert!(!outcome.stderr.contains("FAILED") && outcome.status.code() == Some(3), "{outcome}");
    }
}

#[test]
fn an_absent_adapter_stops_the_job_only_where_it_is_demanded() {
    for host in hosts() {
        let job = |mode: &str| {
            let job = host.job("hello", 3).set("OXCOLL_RANKS_PER_NODE", 2).set("OXCOLL_OFFLOAD", mode);
            job.set("OXCOLL_DEVICE", "absent0")
        };
        job("auto").run_served().report().assert_all("told of", |row| row.reason.starts_with("no-"));
        for mode in ["expect", "require"] {
            let outcome = job(mode).run_failing();
            outcome.assert_says(&[&format!("rank 0: OXCOLL_OFFLOAD={mode}, but the adapter is unusable")]);
            assert_eq!(outcome.stderr.matches("the adapter is unusable").count(), 1, "{outcome}");
        }
    }
}

#[test]
fn a_panic_reaches_the_error_handler() {
    for host in hosts() {
        let outcome = host.job("hello", 3).set("OXCOLL_INJECT", "panic@1").run_failing();
        outcome.assert_says(&["an internal fault ended this call"]);
        assert!(!outcome.stderr.contains("Aborted"), "{outcome}");
    }
}
