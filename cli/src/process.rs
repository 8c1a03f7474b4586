//! Running a job to its end, or to a deadline.

use std::io::{Read, Seek};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fmt, io, thread};

use anyhow::{Context, Result, bail};
use rustix::process::{Pid, Signal, kill_process};

const POLL: Duration = Duration::from_millis(50);
/// For a launcher to end its ranks.
const GRACE: Duration = Duration::from_secs(5);
const MOST_LINES: usize = 30;

#[derive(Debug)]
pub struct TimedOut;

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the job did not end in time")
    }
}

/// Standard output of a job that succeeds. The error of one that fails has the start of its standard error.
pub fn output_by(mut command: Command, deadline: Option<Instant>) -> Result<String> {
    // Files, not pipes: no reader has to wake on a core that a rank is timed on.
    let cache = crate::cache::Cache::open()?;
    let files = [tempfile::tempfile_in(cache.root())?, tempfile::tempfile_in(cache.root())?];
    command.stdin(Stdio::null()).stdout(files[0].try_clone()?).stderr(files[1].try_clone()?);
    let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    let status = match deadline {
        None => Some(child.wait()?),
        Some(deadline) => wait_until(&mut child, deadline)?,
    };
    let Some(status) = status else {
        kill_process(Pid::from_child(&child), Signal::TERM)?;
        if wait_until(&mut child, Instant::now() + GRACE)?.is_none() {
            child.kill()?;
            child.wait()?;
        }
        bail!(TimedOut);
    };
    let [output, errors] = files.map(|mut file| {
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| String::from_utf8_lossy(&bytes).into_owned())
    });
    if !status.success() {
        bail!("{status}\n{}", errors?.lines().take(MOST_LINES).collect::<Vec<_>>().join("\n"));
    }
    Ok(output?)
}

fn wait_until(child: &mut Child, deadline: Instant) -> io::Result<Option<ExitStatus>> {
    loop {
        match child.try_wait()? {
            None if Instant::now() < deadline => thread::sleep(POLL),
            status => return Ok(status),
        }
    }
}
