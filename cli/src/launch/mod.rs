//! Turning a launcher's command line into one that loads oxcoll on every rank.

mod hydra;
mod line;
pub mod mca;
mod open_mpi;
mod slurm;
pub mod variables;

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use oxcoll_coll::select::{Adapter, Selector};
use oxcoll_config::{Loaded, Settings};

use crate::glue::{self, Glue, Via};
use crate::mpi::program::{self, Linkage};
use crate::mpi::{Family, Launcher, LauncherKind, Mpicc, Wanted};
use crate::{cache, files};
use line::Line;
use variables::Addition;

/// A command line, and the glue for its MPI.
pub struct Job {
    pub glue: Glue,
    typed: Vec<OsString>,
    launcher: LauncherKind,
    programs: Vec<(PathBuf, Linkage)>,
}

/// Refuses here, once, what every rank would refuse.
pub fn check_settings() -> Result<Loaded> {
    let loaded = Settings::from_env()?;
    Selector::new(&loaded.settings, Adapter::Usable)?;
    Ok(loaded)
}

/// The variables that load `glue` into every process that has them.
pub fn environment(glue: &Glue) -> Result<Vec<(String, OsString)>> {
    let mut line = Line::new(&[OsString::new()]);
    if glue.via == Via::Component {
        mca::load_component(glue, &mut line)?;
    }
    line.environment.extend(variables::loader_additions(glue)?.iter().map(Addition::variable));
    Ok(line.environment)
}

/// The launcher that was `typed`, or else two bound ranks on this machine.
pub fn or_two_ranks(typed: &[OsString], options: &glue::Options) -> Result<Vec<OsString>> {
    if !typed.is_empty() {
        return Ok(typed.to_vec());
    }
    let mpicc = options.named_or_default()?;
    let launcher =
        mpicc.sibling("mpiexec").with_context(|| format!("no mpiexec beside {mpicc}; name a launcher after --"))?;
    let placement: &[&str] = match glue::installation(&mpicc)?.family {
        Family::OpenMpi => &["--allow-run-as-root", "--oversubscribe", "--bind-to", "core:overload-allowed"],
        Family::Mpich => &["-bind-to", "core"],
    };
    Ok([launcher.into()].into_iter().chain(["-n", "2"].iter().chain(placement).map(OsString::from)).collect())
}

impl Job {
    /// `typed` starts with the launcher.
    pub fn new(typed: &[OsString], options: &glue::Options) -> Result<Job> {
        let launcher = Launcher::named(&typed[0])?;
        let with_linkage = |path: PathBuf| Linkage::of(&path).map(|linkage| (path, linkage));
        let mut programs: Vec<_> = Line::new(typed).programs().into_iter().filter_map(with_linkage).collect();
        let family = launcher.family();
        let wanted = match (&options.mpicc, launcher.kind) {
            (Some(name), _) => Wanted { mpicc: Some(Mpicc::named(name)?), family },
            (None, LauncherKind::OpenMpi | LauncherKind::Hydra) => Wanted { mpicc: launcher.mpicc(), family },
            (None, LauncherKind::Slurm) => {
                // Any argument may be the program, behind `valgrind` or a binding script.
                let linked = typed[1..].iter().filter_map(line::executable).find_map(|path| program::mpi_of(&path));
                linked.unwrap_or_else(|| Wanted { mpicc: Mpicc::on_path(None), family })
            }
            // An MPI program started without a launcher is a job of one rank.
            (None, LauncherKind::Other) => match files::which(&typed[0]).and_then(|path| program::mpi_of(&path)) {
                Some(wanted) => {
                    programs.clear();
                    wanted
                }
                None => bail!(
                    "{} is not a launcher that oxcoll knows (mpirun, mpiexec or srun). If it passes its environment \
                     on to the ranks, name their MPI with --mpicc PATH",
                    typed[0].display()
                ),
            },
        };
        // The component cannot serve a session's communicators.
        let has_sessions = programs.iter().any(|(_, linkage)| linkage.calls("MPI_Session_init"));
        let glue = Glue::find(&wanted, options.via.or(has_sessions.then_some(Via::Pmpi)))?;
        if let Some(family) = family.filter(|&family| family != glue.mpi.family) {
            bail!("{} is {family}'s launcher, but {} is {}", typed[0].display(), glue.mpi.mpicc, glue.mpi);
        }
        for (program, linkage) in &programs {
            if let Some((library, family)) = linkage.mpi() {
                ensure!(
                    family == glue.mpi.family,
                    "{} is linked with {family} ({library}), but this job's MPI is {}; use {family}'s launcher or mpicc",
                    program.display(),
                    glue.mpi
                );
            }
        }
        Ok(Job { glue, typed: typed.to_vec(), launcher: launcher.kind, programs })
    }

    pub fn warn(&self) {
        for warning in self.warnings() {
            eprintln!("oxcoll: {warning}");
        }
    }

    /// Reasons why some rank may not get oxcoll.
    pub fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        let line = Line::new(&self.typed);
        warnings.extend(cache::warning_if_node_local(&self.glue.folder).filter(|_| line.may_span_nodes()));
        for (program, _) in self.programs.iter().filter(|(_, linkage)| linkage.is_static) {
            warnings.push(format!("{} is linked statically, so it cannot load oxcoll", program.display()));
        }
        let is_preloaded_by_open_mpi = self.launcher == LauncherKind::OpenMpi && self.glue.via == Via::Pmpi;
        if is_preloaded_by_open_mpi && open_mpi::is_5_or_later(&self.glue.mpi) && line.may_span_nodes() {
            for (program, _) in self.programs.iter().filter(|(_, linkage)| linkage.calls("MPI_Comm_spawn")) {
                warnings.push(format!("what {} spawns on other nodes may run without oxcoll", program.display()));
            }
        }
        if self.glue.via == Via::Component && mca::Parameters::new(&self.glue.mpi, &line).excludes_us() {
            warnings.push("the MCA parameter coll excludes oxcoll, so the job runs without it".into());
        }
        warnings
    }

    /// The job with oxcoll, with `more` arguments at its end and `settings` over those of the environment.
    pub fn command(&self, more: &[OsString], settings: &[(&str, &OsStr)]) -> Result<Command> {
        let mut line = Line::new(&[&self.typed, more].concat());
        let mut forwarded: Vec<(String, OsString)> = variables::settings().collect();
        forwarded.retain(|(name, _)| !settings.iter().any(|(set, _)| set == name));
        forwarded.extend(settings.iter().map(|(name, value)| (name.to_string(), value.into())));
        line.environment.extend(forwarded.iter().cloned());

        let additions = variables::loader_additions(&self.glue)?;
        if self.glue.via == Via::Component {
            mca::load_component(&self.glue, &mut line)?;
            let parameters = line.environment.iter().filter(|(name, _)| name.starts_with(mca::PREFIX));
            // Open MPI's own launcher forwards these by itself.
            forwarded.extend(parameters.filter(|_| self.launcher != LauncherKind::OpenMpi).cloned());
        }
        match self.launcher {
            LauncherKind::OpenMpi => open_mpi::forward(&self.glue.mpi, &mut line, &forwarded, &additions)?,
            LauncherKind::Hydra => hydra::forward(&mut line, &forwarded, &additions),
            LauncherKind::Slurm => slurm::forward(&mut line, &forwarded, &additions),
            LauncherKind::Other => line.environment.extend(additions.iter().map(Addition::variable)),
        }
        Ok(line.into_command())
    }
}
