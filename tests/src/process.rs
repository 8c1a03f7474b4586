//! Waits for a job, and ends one that overruns.

use std::fs;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

/// The processes that `ancestor` started, directly or not.
pub fn descendants(ancestor: u32) -> Vec<u32> {
    let parent_of = |pid: u32| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        Some((pid, stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse::<u32>().ok()?))
    };
    let pids =
        fs::read_dir("/proc").expect("/proc").flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let parents: Vec<_> = pids.filter_map(parent_of).collect();
    let mut family = vec![ancestor];
    let mut next = 0;
    while let Some(&member) = family.get(next) {
        family.extend(parents.iter().filter(|&&(_, parent)| parent == member).map(|&(pid, _)| pid));
        next += 1;
    }
    family.split_off(1)
}

pub(crate) fn wait_for(child: &mut Child, limit: Duration) -> Option<ExitStatus> {
    let deadline = Instant::now() + limit;
    loop {
        let status = child.try_wait().expect("the job is our child");
        if status.is_some() || Instant::now() >= deadline {
            return status;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Ends `child`, which leads a process group, and its ranks, which the launchers move to groups of their own.
pub(crate) fn end(child: &mut Child) {
    // SAFETY: `kill` touches no memory of ours.
    let signal = |target: i32, signal| unsafe { libc::kill(target, signal) };
    for pid in descendants(child.id()) {
        signal(pid as i32, libc::SIGKILL);
    }
    // A launcher whose ranks have died removes their files and leaves.
    if wait_for(child, Duration::from_secs(5)).is_none() {
        signal(-(child.id() as i32), libc::SIGKILL);
        child.wait().expect("the job is our child");
    }
}
