//! Small helpers for files and executables.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// A reader, or a process that has the old file mapped, sees the old content or the new.
pub fn write_atomically(path: &Path, content: &[u8], mode: u32) -> Result<()> {
    let write = || -> Result<()> {
        let mut file =
            tempfile::Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder_of(path))?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// So that a long measurement does not end in a path's typo.
pub fn check_writable(path: &Path) -> Result<()> {
    anyhow::ensure!(!path.is_dir(), "cannot write {}: it is a folder", path.display());
    tempfile::tempfile_in(folder_of(path)).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

pub fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The folders that a variable such as `PATH` lists.
pub fn folders_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

/// The file that a shell would run for `name`.
pub fn which(name: impl AsRef<Path>) -> Option<PathBuf> {
    let name = name.as_ref();
    let found = if name.components().count() > 1 {
        Some(name.to_owned()).filter(|path| is_executable(path))
    } else {
        folders_in("PATH").iter().map(|folder| folder.join(name)).find(|path| is_executable(path))
    };
    std::path::absolute(found?).ok()
}

/// `path` and each symbolic link's target in turn, with their folders resolved.
pub fn link_chain(path: &Path) -> Vec<PathBuf> {
    const MOST_LINKS: usize = 40;
    let resolved = |path: &Path| Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    let target = |link: &PathBuf| resolved(&folder_of(link).join(fs::read_link(link).ok()?));
    std::iter::successors(resolved(path), target).take(MOST_LINKS).collect()
}
