//! `oxcoll install` and `oxcoll doctor`.

use std::fs;
use std::path::Path;

use oxcoll_tests::Host;

use crate::sandbox::*;

/// Runs the command of a read-only `prefix` without a home or a compiler, and as nobody where we are root.
pub fn assert_self_sufficient(sandbox: &Sandbox, prefix: &Path) {
    let temporary = sandbox.folder("unprivileged");
    set_mode(&temporary, 0o777);
    succeed(sandbox.command("chmod").args(["-R", "a-w,a+rX"]).arg(prefix));
    let tools = sandbox.folder("tools");
    // Open MPI will not start without a remote shell on PATH.
    sandbox.script("tools/ssh", "exit 1");
    for host in debian_hosts() {
        succeed(sandbox.command("install").arg(hello(&host)).arg("hello"));
        let mut command = sandbox.command(if is_root() { "setpriv" } else { "env" });
        command.args(words(if is_root() { "--reuid 65534 --regid 65534 --clear-groups env" } else { "" }));
        command.arg(format!("PATH={}", tools.display())).arg(prefix.join("bin/oxcoll")).arg("run");
        command.args(launcher(&host, 2)).arg("./hello").env_remove("XDG_CACHE_HOME").env("HOME", "/nonexistent");
        let ran = succeed(command.env("TMPDIR", &temporary).env("OXCOLL_REPORT", temporary.join("report.json")));
        sandbox.assert_report("unprivileged/report.json", &ran);
    }
    let names: Vec<_> = fs::read_dir(temporary).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert!(!names.iter().any(|name| name.to_string_lossy().starts_with("oxcoll")), "a cache was made");
    succeed(sandbox.command("chmod").args(["-R", "u+w"]).arg(prefix));
}

#[test]
fn an_installed_tree_is_complete_and_can_be_moved() {
    let sandbox = Sandbox::new();
    succeed(&mut sandbox.oxcoll("install --prefix first --mpicc mpicc.openmpi --mpicc mpicc.mpich"));
    for file in ["share/man/man1/oxcoll-run.1", "share/bash-completion/completions/oxcoll"] {
        assert!(fs::read_to_string(sandbox.path("first").join(file)).unwrap().contains("mpicc"), "{file}");
    }

    assert!(fs::read_to_string(sandbox.path("first/share/man/man1/oxcoll.1")).unwrap().contains("doctor"));

    sandbox.write("version.c", "#include <oxcoll.h>\n#include <stdio.h>\nint main(void) { puts(oxcoll_version()); }\n");
    let mut embedder = sandbox.command("sh");
    embedder.args(["-c", "cc version.c $(pkg-config --cflags --libs oxcoll) && LD_LIBRARY_PATH=first/lib ./a.out"]);
    let version = succeed(embedder.env("PKG_CONFIG_PATH", "first/lib/pkgconfig")).stdout;
    assert_eq!(version.trim(), env!("CARGO_PKG_VERSION"));

    let prefix = sandbox.path("the site's tree");
    fs::rename(sandbox.path("first"), &prefix).unwrap();
    assert_self_sufficient(&sandbox, &prefix);

    let modules = prefix.join("share/modulefiles");
    for host in debian_hosts() {
        let names = fs::read_dir(modules.join("oxcoll")).unwrap().map(|entry| entry.unwrap().file_name());
        let name = names.filter_map(|name| name.into_string().ok()).find(|name| name.starts_with(&host.name)).unwrap();
        let mut shell = sandbox.command("sh");
        shell.args(["-c", "eval \"$(modulecmd sh load \"$0\")\" && exec \"$@\"", &format!("oxcoll/{name}")]);
        sandbox.assert_served(shell.args(launcher(&host, 2)).arg(hello(&host)).env("MODULEPATH", &modules));
    }
}

#[test]
fn install_writes_nothing_for_a_bad_mpicc() {
    let sandbox = Sandbox::new();
    assert_refused(&mut sandbox.oxcoll("install --prefix tree --mpicc false"), 1, &["cannot compile"]);
    assert!(!sandbox.path("tree/bin").exists());
}

#[test]
fn doctor_passes_a_sound_machine() {
    let sandbox = Sandbox::new();
    for host in debian_hosts() {
        let ran = succeed(sandbox.oxcoll("doctor --mpicc").arg(&host.mpicc).env("OXCOLL_OFFLOAD", "off"));
        assert!(ran.stdout.contains("right results on 2 ranks, all from oxcoll"), "{}", ran.stdout);
    }
}

#[test]
fn doctor_names_each_fault() {
    let sandbox = Sandbox::new();
    let faults = |command: &mut std::process::Command| {
        let ran = run(command);
        assert_eq!(ran.status, Some(1), "{}", ran.stdout);
        ran.stdout.lines().filter(|line| line.starts_with("FAULT")).collect::<Vec<_>>().join("\n")
    };
    let doctor = || sandbox.oxcoll(&format!("doctor --mpicc {}", Host::named("openmpi").mpicc.display()));
    assert!(faults(doctor().env("OXCOLL_WAIT", "forever")).contains("OXCOLL_WAIT"));
    assert!(faults(doctor().env("OXCOLL_OFFLOAD", "expect").env("OXCOLL_DEVICE", "absent0")).contains("adapter"));
    assert!(faults(doctor().env("OMPI_MCA_coll", "^oxcoll")).contains("ran without oxcoll"));
    assert!(faults(&mut sandbox.oxcoll("doctor --mpicc false")).contains("glue"));
}
