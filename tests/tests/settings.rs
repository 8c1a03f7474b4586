//! Settings as a job meets them: good, bad, unknown, and different between ranks.

use oxcoll_tests::{Outcome, hosts};
use std::fs;

#[track_caller]
fn assert_said_once(outcome: &Outcome, parts: &[&str]) {
    let lines = outcome.stderr.lines().filter(|line| line.contains(parts[0]) && line.starts_with("oxcoll"));
    assert_eq!(lines.count(), 1, "{outcome}");
    outcome.assert_says(parts);
}

#[test]
fn a_bad_value_stops_the_job_with_what_is_allowed() {
    for host in hosts() {
        let outcome = host.job("hello", 3).set("OXCOLL_FALLBACK", "loudly").run_failing();
        assert_said_once(&outcome, &["OXCOLL_FALLBACK", "loudly", "silent"]);
        assert!(!outcome.stdout.starts_with("3\n"), "{outcome}");
        let outcome = host.job("hello", 3).set("OXCOLL_BCAST_ALGORITHM", "knomal").run_failing();
        assert_said_once(&outcome, &["OXCOLL_BCAST_ALGORITHM", "knomal", "knomial"]);
    }
}

#[test]
fn a_bad_value_on_one_rank_stops_all() {
    for host in hosts() {
        let outcome = host.job("hello", 3).set_on(2, "OXCOLL_RANKS_PER_NODE", "many").run_failing();
        assert_said_once(&outcome, &["OXCOLL_RANKS_PER_NODE", "many", "rank 2"]);
    }
}

#[test]
fn an_unknown_name_gets_one_warning_with_the_nearest() {
    for host in hosts() {
        let outcome = host.job("hello", 3).set("OXCOLL_FALBACK", "print").run_served();
        assert_said_once(&outcome, &["OXCOLL_FALBACK", "OXCOLL_FALLBACK"]);
        assert_eq!(outcome.stdout, "3\n");
    }
}

#[test]
fn settings_that_differ_between_ranks_stop_the_job() {
    for host in hosts() {
        let outcome = host.job("hello", 3).set_on(1, "OXCOLL_ALLREDUCE_ALGORITHM", "ring").run_failing();
        assert_said_once(&outcome, &["OXCOLL_ALLREDUCE_ALGORITHM", "rank 1"]);
    }
}

#[test]
fn two_spellings_of_one_value_agree() {
    for host in hosts() {
        let job = host.job("hello", 2).set_on(0, "OXCOLL_OFFLOAD_MIN_BYTES", "64k").set_on(
            1,
            "OXCOLL_OFFLOAD_MIN_BYTES",
            "64KiB",
        );
        job.set_on(0, "OXCOLL_ENABLE", "TRUE").run_served();
    }
}

#[test]
fn tuning_files_apply_and_must_agree() {
    let rule = |algorithm| {
        format!("\u{feff}version = 1\r\n[[rule]]\r\ncollective = \"AllReduce\"\r\nalgorithm = \"{algorithm}\"\r\n")
    };
    for host in hosts() {
        let job = || {
            let job = host.job("hello", 3).set("OXCOLL_TUNING_FILE", "ring.toml");
            for name in ["ring", "tree"] {
                fs::write(job.folder().join(format!("{name}.toml")), rule(name)).expect("a writable folder");
            }
            job
        };
        job()
            .run()
            .report()
            .assert_all("the ring", |row| row.algorithm.as_deref().is_some_and(|name| name.starts_with("ring")));
        job().set_on(2, "OXCOLL_TUNING_FILE", "tree.toml").run_failing().assert_says(&["OXCOLL_TUNING_FILE", "rank 2"]);
    }
}

#[test]
fn disabled_on_one_rank_leaves_everything_to_the_host() {
    for host in hosts() {
        let outcome = host.job("hello", 3).set("OXCOLL_FALLBACK", "silent").set_on(1, "OXCOLL_ENABLE", 0).run();
        assert_eq!(outcome.stdout, "3\n");
        outcome.report().assert_all("disabled", |row| row.path == "host" && row.reason == "disabled");
    }
}

#[test]
fn a_collective_that_is_left_out_follows_the_fallback_setting() {
    for host in hosts() {
        let job = |fallback| {
            let job = host.job("collectives", 2).args(["mild=1", "only=barrier,bcast", "comms=world", "rounds=2"]);
            job.set("OXCOLL_COLLECTIVES", "all, -Barrier").set("OXCOLL_FALLBACK", fallback)
        };
        let silent = job("silent").run();
        assert_eq!(silent.stderr, "");
        silent
            .report()
            .assert_all("the host's just for barriers", |row| (row.path == "host") == (row.collective == "barrier"));
        job("print").run().assert_says(&["barrier", "OXCOLL_COLLECTIVES"]);
        job("error").run_failing().assert_says(&["barrier", "OXCOLL_FALLBACK"]);
    }
}

#[test]
fn the_report_goes_to_standard_error_or_to_a_file_named_for_the_job() {
    for host in hosts() {
        let outcome = host.job("hello", 2).set("OXCOLL_REPORT", "stderr").run();
        assert_eq!(outcome.assert_says(&["allreduce", "software"]).stdout, "1\n");
        let outcome = host.job("hello", 2).set("OXCOLL_REPORT", "job-%j.json").run();
        let names = fs::read_dir(outcome.folder()).expect("our own folder").flatten().map(|entry| entry.file_name());
        let reports: Vec<_> =
            names.filter_map(|name| name.into_string().ok()).filter(|name| name.ends_with(".json")).collect();
        assert!(matches!(reports.as_slice(), [name] if name.starts_with("job-") && !name.contains('%')), "{reports:?}");
    }
}
