//! A folder to work in, with a clean environment.

use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use oxcoll_tests::{Family, Host, Program, Report, oxcoll, target};

pub struct Sandbox(tempfile::TempDir);

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    shown: String,
}

/// Debian's two MPIs: the command's logic depends on the launcher, and not on the way in.
pub fn debian_hosts() -> [Host; 2] {
    ["openmpi", "mpich"].map(Host::named)
}

/// The launcher's words for `ranks` ranks on however few cores.
pub fn launcher(host: &Host, ranks: usize) -> Vec<String> {
    let crowded = if host.family == Family::OpenMpi { "--oversubscribe --bind-to none" } else { "" };
    words(&format!("{} {crowded} -n {ranks}", host.launcher.display()))
}

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(String::from).collect()
}

pub fn hello(host: &Host) -> PathBuf {
    Program::from("hello").build(host)
}

pub fn is_root() -> bool {
    // SAFETY: `geteuid` has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

impl Sandbox {
    pub fn new() -> Sandbox {
        let folder = tempfile::tempdir().unwrap();
        set_mode(folder.path(), 0o755);
        Sandbox(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn folder(&self, name: &str) -> PathBuf {
        fs::create_dir_all(self.path(name)).unwrap();
        self.path(name)
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    /// Written by a child: a file that any of our threads has open for writing cannot be run.
    pub fn script(&self, name: &str, body: &str) -> PathBuf {
        let text = self.write(&format!("{name}.txt"), &format!("#!/bin/sh\n{body}\n"));
        succeed(self.command("install").arg(text).arg(name));
        self.path(name)
    }

    /// All tests share one cache, unless they name another.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("timeout");
        command.arg("900").arg(program).current_dir(self.0.path()).stdin(Stdio::null()).env_clear();
        command.env("PATH", "/usr/bin:/bin:/usr/sbin").env("HOME", self.0.path());
        command
            .env("XDG_CACHE_HOME", target().join("tmp/command-cache"))
            .env("OXCOLL_REPORT", self.path("report.json"));
        command.envs([("OMPI_ALLOW_RUN_AS_ROOT", "1"), ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1")]);
        command.envs([("OMPI_MCA_pml", "ob1"), ("OMPI_MCA_btl", "self,vader"), ("OMPI_MCA_mpi_yield_when_idle", "1")]);
        command.env("OMPI_MCA_oob_tcp_if_include", "lo").env("UCX_TLS", "self,sm");
        command
    }

    pub fn oxcoll(&self, arguments: &str) -> Command {
        let mut command = self.command(oxcoll());
        command.args(words(arguments));
        command
    }

    /// `hello` on two ranks under `oxcoll run`.
    pub fn run_hello(&self, host: &Host) -> Command {
        let mut command = self.oxcoll("run");
        command.args(launcher(host, 2)).arg(hello(host));
        command
    }

    /// Runs a job of `hello` on two ranks, and checks that oxcoll served it.
    #[track_caller]
    pub fn assert_served(&self, command: &mut Command) -> Ran {
        let ran = succeed(command);
        assert_eq!(ran.stdout, "1\n", "{}", ran.shown);
        self.assert_report("report.json", &ran);
        ran
    }

    #[track_caller]
    pub fn assert_report(&self, name: &str, ran: &Ran) {
        let text = fs::read_to_string(self.path(name)).unwrap_or_else(|_| panic!("no {name}\n{}", ran.shown));
        Report::parse(&text, &ran.shown).assert_served();
        fs::remove_file(self.path(name)).unwrap();
    }
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    let shown = format!("{command:?}\n{}\n{stdout}\n{stderr}", output.status);
    Ran { status: output.status.code(), stdout, stderr, shown }
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Ran {
    let ran = run(command);
    assert_eq!(ran.status, Some(0), "{}", ran.shown);
    ran
}

#[track_caller]
pub fn assert_refused(command: &mut Command, status: i32, parts: &[&str]) {
    let ran = run(command);
    assert_eq!((ran.status, ran.stdout.as_str()), (Some(status), ""), "{}", ran.shown);
    for part in parts {
        assert!(ran.stderr.contains(part), "no {part:?} in {}", ran.shown);
    }
}
