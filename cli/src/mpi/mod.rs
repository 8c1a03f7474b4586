//! Finding the MPI installations of this machine, and the one that a command line uses.

mod launcher;
mod probe;
pub mod program;

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub use launcher::{Launcher, LauncherKind};
pub use probe::Installation;

use crate::files;

/// MPICH stands for its derivatives too: Intel MPI, MVAPICH and Cray MPICH.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    OpenMpi,
    Mpich,
}

impl Family {
    /// As it appears in the names of Debian's tools.
    pub fn suffix(self) -> &'static str {
        match self {
            Family::OpenMpi => "openmpi",
            Family::Mpich => "mpich",
        }
    }

    pub fn how_to_install(self) -> &'static str {
        match self {
            Family::OpenMpi => "install gcc and libopenmpi-dev (Debian, Ubuntu) or openmpi-devel (RHEL)",
            Family::Mpich => "install gcc and libmpich-dev (Debian, Ubuntu) or mpich-devel (RHEL)",
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Family::OpenMpi => "Open MPI",
            Family::Mpich => "MPICH",
        })
    }
}

/// An MPI's C compiler wrapper, by which we tell installations apart.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Mpicc(PathBuf);

impl Mpicc {
    pub fn named(name: &Path) -> Result<Mpicc> {
        let path = files::which(name).with_context(|| format!("--mpicc {}: no such program", name.display()))?;
        Ok(Mpicc::at(&path))
    }

    /// Follows alternatives, but not the last link: `opal_wrapper` acts by the name that it is called with.
    fn at(path: &Path) -> Mpicc {
        let last = files::link_chain(path).into_iter().rfind(|link| files::name_of(link).starts_with("mpicc"));
        Mpicc(last.unwrap_or_else(|| path.to_owned()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// The family, where the file shows it without being run.
    pub fn family(&self) -> Option<Family> {
        let file = self.0.canonicalize().ok()?;
        if files::name_of(&file).starts_with("opal_wrapper") || files::name_of(&self.0).contains("openmpi") {
            return Some(Family::OpenMpi);
        }
        let mut start = Vec::new();
        File::open(file).ok()?.take(16 << 10).read_to_end(&mut start).ok()?;
        let script = String::from_utf8_lossy(&start);
        (script.contains("MPICH") || script.contains("I_MPI_")).then_some(Family::Mpich)
    }

    /// The wrapper in `folder`, of `family` if one is given.
    pub fn in_folder(folder: &Path, family: Option<Family>) -> Option<Mpicc> {
        let suffixed =
            family.into_iter().flat_map(|family| ['.', '-'].map(|dot| format!("mpicc{dot}{}", family.suffix())));
        let paths = suffixed.chain(["mpicc".into()]).map(|name| folder.join(name));
        let mut wrappers = paths.filter(|path| files::is_executable(path)).map(|path| Mpicc::at(&path));
        wrappers.find(|mpicc| family.zip(mpicc.family()).is_none_or(|(wanted, seen)| wanted == seen))
    }

    pub fn on_path(family: Option<Family>) -> Option<Mpicc> {
        files::folders_in("PATH").iter().find_map(|folder| Mpicc::in_folder(folder, family))
    }

    /// Every distinct wrapper on `PATH`, the default first.
    pub fn all() -> Vec<Mpicc> {
        let mut all: Vec<Mpicc> = Vec::new();
        for folder in files::folders_in("PATH") {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
            let is_wrapper = |path: &PathBuf| files::name_of(path).split(['.', '-']).next() == Some("mpicc");
            let mut paths: Vec<_> = entries.filter(is_wrapper).filter(|path| files::is_executable(path)).collect();
            paths.sort();
            for mpicc in paths.iter().map(|path| Mpicc::at(path)) {
                if !all.contains(&mpicc) {
                    all.push(mpicc);
                }
            }
        }
        all
    }

    /// The program of this installation that goes by `name`, such as `mpiexec`.
    pub fn sibling(&self, name: &str) -> Option<PathBuf> {
        let suffix = files::name_of(&self.0).strip_prefix("mpicc").unwrap_or_default();
        let names = [format!("{name}{suffix}"), name.to_owned()];
        names.into_iter().map(|name| self.0.with_file_name(name)).find(|path| files::is_executable(path))
    }
}

impl fmt::Display for Mpicc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

/// What is known of a job's MPI before anything is run. Nodes without development files have no wrapper.
pub struct Wanted {
    pub mpicc: Option<Mpicc>,
    pub family: Option<Family>,
}

/// One line of `oxcoll info`.
#[derive(Serialize)]
pub struct Found {
    mpicc: Mpicc,
    name: Option<String>,
    via: Option<crate::glue::Via>,
    problem: Option<String>,
}

impl fmt::Display for Found {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.name, self.via) {
            (Some(name), Some(via)) => write!(f, "{name} ({}), through the {via}", self.mpicc),
            _ => write!(f, "{}: {}", self.mpicc, self.problem.as_deref().unwrap_or_default()),
        }
    }
}

/// The MPIs on `PATH`.
pub fn found() -> Vec<Found> {
    let describe = |mpicc: Mpicc| match crate::glue::installation(&mpicc) {
        Ok(mpi) => Found { mpicc, name: Some(mpi.to_string()), via: Some(crate::glue::Via::best(&mpi)), problem: None },
        Err(error) => Found { mpicc, name: None, via: None, problem: Some(format!("{error:#}")) },
    };
    Mpicc::all().into_iter().map(describe).collect()
}
