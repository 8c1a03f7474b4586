//! What oxcoll takes of memory, mappings and descriptors.

use oxcoll_tests::{Job, hosts};

#[test]
fn a_warm_blocking_call_allocates_nothing() {
    for host in hosts() {
        for ranks in [2, 3] {
            host.job("resources", ranks).arg("parts=warm_blocking_calls_allocate_nothing").run_served();
        }
    }
}

#[test]
fn shared_memory_is_a_pool_for_each_process_and_little_for_each_communicator() {
    const RANKS: i64 = 4;
    const POOL: i64 = 2 << 20;
    const PER_RANK_OF_A_COMMUNICATOR: i64 = 8 << 10;
    let measure = |job: Job| -> Vec<i64> {
        let outcome = job.arg("parts=print_shared_memory").run();
        outcome.stdout.split_whitespace().take(4).map(|number| number.parse().expect("a number")).collect()
    };
    for host in hosts() {
        let job = || host.job("resources", RANKS as usize);
        let (ours, bare) = (measure(job()), measure(job().bare()));
        let &[communicators, at_first, idle, used] = ours.as_slice() else { panic!("{ours:?}") };
        // Rank 0 maps the memory of all ranks. The host maps some of its own only when it first sends to a peer.
        assert!(at_first > bare[1] || at_first >= POOL, "{host}: no shared memory is in use");
        assert!(used - bare[3] <= RANKS * (POOL + PER_RANK_OF_A_COMMUNICATOR), "{host}: {ours:?}, bare {bare:?}");
        assert!(used - idle <= communicators * RANKS * PER_RANK_OF_A_COMMUNICATOR, "{host}: {ours:?}");
        assert!(idle - at_first < communicators * 4096, "{host}: idle communicators have segments: {ours:?}");
    }
}

#[test]
fn a_thousand_communicators_fit_in_a_small_dev_shm() {
    for host in hosts() {
        host.job("lifetimes", 4).arg("parts=many_live_communicators").private_shm("64m").run_served();
    }
}

#[test]
fn communicators_that_come_and_go_leave_nothing() {
    for host in hosts() {
        host.job("lifetimes", 4).arg("parts=communicators_come_and_go").run_served();
    }
}

#[test]
fn types_that_come_and_go_leave_nothing() {
    for host in hosts() {
        host.job("resources", 3).arg("parts=ever_new_sizes_of_an_item_take_no_memory").run_served();
    }
}

fn check_allreduce_scratch(bytes: usize) {
    for host in hosts() {
        for ranks in [2, 3] {
            host.job("resources", ranks)
                .args(["parts=allreduce_scratch_is_bounded", &format!("count={}", bytes / 4)])
                .run_served();
        }
    }
}

#[test]
fn an_allreduce_of_160_mib_takes_little_scratch() {
    check_allreduce_scratch(160 << 20);
}

#[test]
#[ignore = "needs 6 GiB"]
fn an_allreduce_of_1_gib_takes_little_scratch() {
    check_allreduce_scratch(1 << 30);
}

#[test]
#[ignore = "needs 4 GiB"]
fn buffers_may_exceed_2_gib() {
    for host in hosts() {
        for per_node in [2, 1] {
            host.job("resources", 2)
                .arg("parts=buffers_past_two_gib")
                .set("OXCOLL_RANKS_PER_NODE", per_node)
                .timeout(600)
                .run_served();
        }
    }
}
