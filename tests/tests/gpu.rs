//! Device memory: on a real GPU where the machine has NVIDIA's driver, and otherwise on a stand-in for libcuda.

use std::path::Path;

use oxcoll_tests::{Host, Job, Program, hosts};

fn stand_in(host: &Host, job: &Job, name: &str) -> std::path::PathBuf {
    let library = job.folder().join(name);
    std::fs::copy(Program::source("stand_in_cuda").flags(["-shared", "-fPIC"]).build(host), &library).unwrap();
    library
}

fn job(host: &Host) -> Job {
    let job = host.job(Program::source("device_buffers").flags(["-ldl"]), 3);
    if Path::new("/dev/nvidiactl").exists() {
        return job;
    }
    stand_in(host, &job, "libcuda.so.1");
    let folder = job.folder().display().to_string();
    job.set("LD_LIBRARY_PATH", folder)
}

#[test]
fn with_cuda_at_set_up_reductions_are_staged_and_the_rest_goes_to_the_host() {
    for host in hosts() {
        for (only, rank) in [(None, 0), (Some("on=1"), 1)] {
            let outcome = job(host).arg("moves=host").args(only).set("OXCOLL_FALLBACK", "silent").run();
            outcome.report().assert_all("staged or told of", |row| match row.collective.as_str() {
                "bcast" | "allgather" | "barrier" => {
                    row.reason == "gpu-runtime" && row.detail == Some(format!("rank {rank} has loaded libcuda"))
                }
                _ => row.path == "software",
            });
        }
    }
}

#[test]
fn the_setting_has_every_call_staged() {
    for host in hosts() {
        job(host).set("OXCOLL_GPU", "stage").run_served();
    }
}

#[test]
fn device_memory_that_turns_up_later_is_never_declined() {
    for host in hosts() {
        job(host).arg("load=late").run_served();
        job(host).args(["load=late", "on=2"]).run_served();
    }
}

#[test]
fn with_another_runtime_all_goes_to_the_host_unless_that_is_overridden() {
    for host in hosts() {
        let with_rocm = || {
            let job = host.job("hello", 3);
            let library = stand_in(host, &job, "libamdhip64.so.6");
            job.around_rank(["sh", "-c", r#"LD_PRELOAD="$0 $LD_PRELOAD" exec "$@""#, library.to_str().unwrap()])
        };
        let outcome = with_rocm().set("OXCOLL_FALLBACK", "silent").run();
        outcome.report().assert_all("the host's", |row| row.path == "host" && row.reason == "gpu-runtime");
        with_rocm().set("OXCOLL_GPU", "ignore").run_served();
    }
}
