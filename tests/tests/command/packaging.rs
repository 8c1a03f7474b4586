//! The ways that oxcoll reaches a cluster: `cargo install`, the archive, and a module under Slurm.

use std::fs;
use std::process::Command;

use oxcoll_tests::root;

use crate::install::assert_self_sufficient;
use crate::sandbox::*;

#[test]
#[ignore = "builds the whole product from the last commit"]
fn cargo_install_from_git_needs_no_checkout() {
    let sandbox = Sandbox::new();
    succeed(Command::new("git").args(["clone", "--quiet"]).arg(root().join("..")).arg(sandbox.path("clone")));
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["install", "--locked", "oxcoll", "--git", &format!("file://{}", sandbox.path("clone").display())]);
    succeed(cargo.arg("--root").arg(sandbox.path("root")).env("CARGO_TARGET_DIR", sandbox.path("target")));
    for gone in ["clone", "target"] {
        fs::remove_dir_all(sandbox.path(gone)).unwrap();
    }
    for host in debian_hosts() {
        let mut command = sandbox.command("root/bin/oxcoll");
        command.arg("run").args(launcher(&host, 2)).arg(hello(&host)).env_remove("XDG_CACHE_HOME");
        sandbox.assert_served(&mut command);
    }
}

#[test]
#[ignore = "installs conda-forge's compiler and builds the whole product"]
fn the_archive_runs_where_it_is_unpacked() {
    let sandbox = Sandbox::new();
    let archive = succeed(Command::new(root().join("../scripts/dist")).arg(sandbox.path("dist"))).stdout;
    let prefix = sandbox.folder("unpacked");
    succeed(sandbox.command("tar").args(["-xf", archive.trim(), "--strip-components=1", "-C"]).arg(&prefix));
    assert_self_sufficient(&sandbox, &prefix);
}

#[test]
#[ignore = "needs root, and Debian's slurm-wlm"]
fn slurm_runs_jobs_under_oxcoll_run_and_under_the_module() {
    assert!(is_root(), "Slurm's daemons need root");
    let sandbox = Sandbox::new();
    succeed(&mut sandbox.oxcoll("install --prefix tree --mpicc mpicc.openmpi --mpicc mpicc.mpich"));
    for (host, interface) in debian_hosts().iter().zip(["pmix", "pmi2"]) {
        // Under srun the MPI comes from the program's libraries: PATH's mpicc is one of the two for both.
        let jobs = r#"set -e
            OXCOLL_REPORT=srun.json "$0" run srun -n 2 "$1"
            OXCOLL_REPORT=restricted.json "$0" run srun --export=NONE -n 2 "$1"
            "$0" run srun -n 1 sh -c 'exit 7' || test $? = 7
            export MODULEPATH=$PWD/tree/share/modulefiles HOME=/nonexistent
            export MODULE=oxcoll/$(ls "$MODULEPATH/oxcoll" | grep "^$2")
            sbatch --wait --quiet --output=batch.out tree/share/doc/oxcoll/job.sbatch "$1" || { cat batch.out; exit 1; }
            cat batch.out
            mv oxcoll-1[0-9][0-9].json batch.json"#;
        let mut command = sandbox.command(root().join("tests/command/with-slurm"));
        command.args(["sh", "-c", jobs]).arg(oxcoll_tests::oxcoll()).arg(hello(host)).arg(&host.name);
        let ran = succeed(command.env("SLURM_MPI_TYPE", interface));
        assert_eq!(ran.stdout, "1\n1\n1\n", "{}", ran.stderr);
        for report in ["srun.json", "restricted.json", "batch.json"] {
            sandbox.assert_report(report, &ran);
        }
    }
}
