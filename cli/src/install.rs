//! `oxcoll install`. No installed file names the prefix, so the tree can be moved.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;

use crate::cache::{self, Cache};
use crate::glue::{self, Manifest, Via};
use crate::mpi::{Installation, Mpicc};
use crate::{files, payload};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DATA: u32 = 0o644;
const EXECUTABLE: u32 = 0o755;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that gets bin, lib, include and share
    #[arg(long, value_name = "DIR")]
    prefix: PathBuf,
    /// The C compiler wrapper of an MPI to build glue for; may be repeated [default: each one on PATH]
    #[arg(long, value_name = "PATH")]
    mpicc: Vec<PathBuf>,
    /// Build only this way into the MPI, and make the module use it
    #[arg(long)]
    via: Option<Via>,
}

/// The glue for one MPI. The module uses the first.
struct Built {
    mpi: Installation,
    libraries: Vec<(Via, Vec<u8>)>,
}

struct Prefix(PathBuf);

pub fn run(args: Args) -> Result<ExitCode> {
    let prefix = Prefix(std::path::absolute(&args.prefix)?);
    fs::create_dir_all(&prefix.0).with_context(|| format!("cannot make {}", prefix.0.display()))?;
    // Everything is built before anything is written.
    let mut all_built = Vec::new();
    for name in &args.mpicc {
        all_built.push(build(&Mpicc::named(name)?, args.via)?);
    }
    for mpicc in Mpicc::all().iter().filter(|_| args.mpicc.is_empty()) {
        match build(mpicc, args.via) {
            Ok(built) => all_built.push(built),
            Err(error) => eprintln!("oxcoll: leaving out {mpicc}: {error:#}"),
        }
    }

    prefix.put_command()?;
    prefix.put_library()?;
    println!("Installed oxcoll {VERSION} in {}", prefix.0.display());
    for built in &all_built {
        println!("  module {} for {}", prefix.put_glue(built)?, built.mpi.mpicc);
    }
    if all_built.is_empty() {
        eprintln!("oxcoll: no glue was installed; `oxcoll run` will build it on first use");
    } else if !cache::fits_search_path(&prefix.0) {
        eprintln!(
            "oxcoll: a search path cannot hold this prefix's name, so its modules will not work; `oxcoll run` will"
        );
    }
    Ok(ExitCode::SUCCESS)
}

fn build(mpicc: &Mpicc, only: Option<Via>) -> Result<Built> {
    let cache = Cache::open()?;
    let mpi = Installation::of(mpicc, &cache)?;
    let mut ways = only.map_or(vec![Via::best(&mpi), Via::Pmpi], |via| vec![via]);
    ways.dedup();
    let libraries = ways.into_iter().map(|via| Ok((via, glue::build(&mpi, via, &cache)?))).collect::<Result<_>>()?;
    Ok(Built { mpi, libraries })
}

impl Prefix {
    fn put(&self, name: &str, content: impl AsRef<[u8]>, mode: u32) -> Result<()> {
        let path = self.0.join(name);
        let folder = files::folder_of(&path);
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        files::write_atomically(&path, content.as_ref(), mode)
    }

    fn put_command(&self) -> Result<()> {
        self.put("bin/oxcoll", fs::read(env::current_exe()?)?, EXECUTABLE)?;
        self.put("share/doc/oxcoll/job.sbatch", include_str!("../templates/job.sbatch"), DATA)?;

        let mut command = crate::Command::command().disable_help_subcommand(true);
        command.build();
        for page in [&command].into_iter().chain(command.get_subcommands()) {
            let (manual, mut roff) = (clap_mangen::Man::new(page.clone()), Vec::new());
            manual.render(&mut roff)?;
            self.put(&format!("share/man/man1/{}", manual.get_filename()), roff, DATA)?;
        }
        for (shell, name) in [
            (Shell::Bash, "share/bash-completion/completions/oxcoll"),
            (Shell::Zsh, "share/zsh/site-functions/_oxcoll"),
            (Shell::Fish, "share/fish/vendor_completions.d/oxcoll.fish"),
        ] {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut crate::Command::command(), "oxcoll", &mut script);
            self.put(name, script, DATA)?;
        }
        Ok(())
    }

    fn put_library(&self) -> Result<()> {
        self.put(&format!("lib/{}", payload::LIBRARY_NAME), payload::LIBRARY, EXECUTABLE)?;
        for (name, header) in payload::SOURCES.iter().filter(|(name, _)| name.starts_with("include/")) {
            self.put(name, header, DATA)?;
        }
        self.put("lib/pkgconfig/oxcoll.pc", include_str!("../templates/oxcoll.pc").replace("@VERSION@", VERSION), DATA)
    }

    /// Gives the module's name. The folder has its own liboxcoll.so, so a later install for another MPI leaves it whole.
    fn put_glue(&self, Built { mpi, libraries }: &Built) -> Result<String> {
        let label = self.label_for(mpi);
        let folder = format!("{}/{label}", glue::PREBUILT_FOLDER);
        for via in [Via::Component, Via::Pmpi] {
            let name = format!("{folder}/{}", via.file_name());
            match libraries.iter().find(|(built, _)| *built == via) {
                Some((_, library)) => self.put(&name, library, EXECUTABLE)?,
                None if self.0.join(&name).exists() => fs::remove_file(self.0.join(name))?,
                None => {}
            }
        }
        self.put(&format!("{folder}/{}", payload::LIBRARY_NAME), payload::LIBRARY, EXECUTABLE)?;
        let manifest = Manifest { content: payload::CONTENT_ID.into(), mpi: mpi.clone() };
        self.put(&format!("{folder}/{}", glue::MANIFEST_NAME), serde_json::to_vec_pretty(&manifest)?, DATA)?;

        let head =
            include_str!("../templates/modulefile").replace("@MPI@", &mpi.to_string()).replace("@GLUE@", &folder);
        let loading = match libraries[0].0 {
            Via::Component => include_str!("../templates/modulefile-component"),
            Via::Pmpi => include_str!("../templates/modulefile-pmpi"),
        };
        let module = format!("oxcoll/{label}");
        self.put(&format!("share/modulefiles/{module}"), head + loading, DATA)?;
        Ok(module)
    }

    /// A site may have one version of an MPI twice, built by two compilers.
    fn label_for(&self, mpi: &Installation) -> String {
        let folder = self.0.join(Path::new(glue::PREBUILT_FOLDER)).join(mpi.label());
        match Manifest::read(&folder) {
            Some(other) if other.mpi.mpicc != mpi.mpicc => format!("{}-{}", mpi.label(), &cache::key(&mpi.mpicc)[..6]),
            _ => mpi.label(),
        }
    }
}
