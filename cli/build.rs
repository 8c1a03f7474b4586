//! Builds liboxcoll.so and embeds it with the glue's source, because `cargo install` installs no library.

use std::error::Error;
use std::fmt::Write;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LIBRARY_CRATES: [&str; 7] = ["config", "dte", "ops", "coll", "fallback", "offload", "plugin"];

fn main() -> Result<()> {
    let package = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?);
    let workspace = package.parent().ok_or("the package is not in its workspace")?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    watch(workspace)?;

    // Clippy has a build-script run of its own, and makes no executable.
    let linting = env::var("RUSTC_WORKSPACE_WRAPPER").is_ok_and(|wrapper| wrapper.contains("clippy"));
    let library = if linting { Vec::new() } else { fs::read(build_library(workspace, &out)?)? };
    fs::write(out.join("liboxcoll.so"), &library)?;

    let plugin = workspace.join("plugin");
    let mut sources = Vec::new();
    list_files(&plugin.join("glue"), &mut sources)?;
    list_files(&plugin.join("include"), &mut sources)?;
    sources.sort();

    let mut content = DefaultHasher::new();
    library.hash(&mut content);
    let mut table = String::from("&[\n");
    for source in &sources {
        let name = source.strip_prefix(&plugin)?;
        (name, fs::read(source)?).hash(&mut content);
        writeln!(table, "({name:?}, include_bytes!({source:?})),")?;
    }
    fs::write(out.join("sources.rs"), table + "]")?;
    fs::write(out.join("content_id"), format!("{:016x}", content.finish()))?;
    Ok(())
}

fn watch(workspace: &Path) -> Result<()> {
    println!("cargo::rerun-if-env-changed=RUSTC_WORKSPACE_WRAPPER");
    for file in ["Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={}", workspace.join(file).display());
    }
    for name in LIBRARY_CRATES {
        println!("cargo::rerun-if-changed={}", workspace.join(name).display());
    }
    Ok(())
}

fn build_library(workspace: &Path, out: &Path) -> Result<PathBuf> {
    // OUT_DIR is TARGET/PROFILE/build/PACKAGE/out. The outer cargo holds the lock on TARGET/PROFILE.
    let mut target_dir = out.ancestors().nth(4).ok_or("unexpected OUT_DIR")?.join("plugin");
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.current_dir(workspace).args(["build", "--package", "oxcoll-plugin", "--target-dir"]).arg(&target_dir);
    cargo.env("CARGO_BUILD_BUILD_DIR", &target_dir).env_remove("CARGO_BUILD_TARGET").stdout(io::stderr());
    let target = env::var("TARGET")?;
    if target != env::var("HOST")? {
        cargo.args(["--target", &target]);
        target_dir.push(target);
    }
    let profile = env::var("PROFILE")?;
    if profile == "debug" {
        cargo.env("CARGO_PROFILE_DEV_OPT_LEVEL", "1");
    } else {
        cargo.arg("--release");
    }
    if !cargo.status()?.success() {
        return Err("liboxcoll.so did not build".into());
    }
    Ok(target_dir.join(profile).join("liboxcoll.so"))
}

fn list_files(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    if !folder.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { list_files(&path, files)? } else { files.push(path) }
    }
    Ok(())
}
