//! Where glue is built, and when.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use oxcoll_tests::Host;

use crate::sandbox::*;

fn folders_in(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir()).collect()
}

#[test]
fn jobs_that_start_at_once_share_one_private_build() {
    let home = Sandbox::new();
    let host = Host::named("openmpi");
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let job = Sandbox::new();
                job.assert_served(job.run_hello(&host).env("HOME", home.path("")).env_remove("XDG_CACHE_HOME"));
            });
        }
    });
    let cache = home.path(".cache/oxcoll");
    assert_eq!(fs::metadata(&cache).unwrap().mode() & 0o777, 0o700);
    assert_eq!(folders_in(&cache).len(), 1);
}

#[test]
fn the_compiler_runs_again_only_when_the_mpi_changes() {
    let sandbox = Sandbox::new();
    let log = sandbox.path("log");
    let compiles = || {
        succeed(sandbox.oxcoll("run --mpicc ./mpicc mpirun.openmpi -n 1 true").env("OXCOLL_CACHE_DIR", "cache"));
        fs::remove_file(&log).is_ok()
    };
    sandbox.script(
        "mpicc",
        &format!("echo >>'{}'; exec mpicc.openmpi -I'{}' \"$@\"", log.display(), sandbox.folder("include").display()),
    );
    sandbox.write("include/mpi.h", "#include_next <mpi.h>\n");
    assert!(compiles());
    assert!(!compiles());
    sandbox.write("include/mpi.h", "#include_next <mpi.h>\n/* upgraded */\n");
    assert!(compiles());
}

#[test]
fn paths_may_hold_spaces_colons_and_quotes() {
    let sandbox = Sandbox::new();
    let temporary = sandbox.folder("tmp");
    let (first, second) = (sandbox.folder("it's a cache"), sandbox.path("a:b \"c\" $d;e"));
    for cache in [&first, &second] {
        if cache == &second {
            // A cache may be moved, which spares this test two builds.
            fs::rename(&first, &second).unwrap();
        }
        for host in debian_hosts() {
            sandbox.assert_served(sandbox.run_hello(&host).env("XDG_CACHE_HOME", cache).env("TMPDIR", &temporary));
            let mut shell = sandbox.command("sh");
            shell.args(["-c", "eval \"$(\"$0\" env --mpicc \"$1\")\" && shift && exec \"$@\""]);
            shell.arg(oxcoll_tests::oxcoll()).arg(&host.mpicc).args(launcher(&host, 2)).arg(hello(&host));
            sandbox.assert_served(shell.env("XDG_CACHE_HOME", cache).env("TMPDIR", &temporary));
        }
    }
}

#[test]
fn without_a_home_the_cache_is_temporary() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.oxcoll("env --mpicc mpicc.openmpi");
    let ran =
        succeed(command.env_remove("XDG_CACHE_HOME").env("HOME", "/nonexistent").env("TMPDIR", sandbox.folder("tmp")));
    assert!(ran.stdout.contains(&*sandbox.path("tmp/oxcoll-").to_string_lossy()), "{}", ran.stdout);
    assert!(ran.stderr.contains("other nodes may not see"), "{}", ran.stderr);
}

#[test]
fn a_cache_that_is_not_private_is_refused() {
    let sandbox = Sandbox::new();
    let user = fs::metadata(sandbox.path("")).unwrap().uid();
    let refused = |folder: &str, why: &str| {
        assert_refused(sandbox.oxcoll("run mpiexec.mpich echo").env("OXCOLL_CACHE_DIR", folder), 125, &[why]);
    };
    set_mode(&sandbox.folder(&format!("open/oxcoll-{user}")), 0o777);
    refused("open", "others can write");

    let foreign = if is_root() { sandbox.folder("nobodys") } else { "/usr".into() };
    if is_root() {
        std::os::unix::fs::chown(&foreign, Some(65534), None).unwrap();
    }
    symlink(foreign, sandbox.folder("foreign").join(format!("oxcoll-{user}"))).unwrap();
    refused("foreign", "another user");
}
