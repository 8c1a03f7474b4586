//! Open MPI's `mpirun` forwards a variable to other nodes only when told, and for each program separately.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};

use super::line::{LauncherOption, Line, Part, assignment, split_assignment, split_list};
use super::mca::{self, Parameters};
use super::variables::Addition;
use crate::cache::{self, Cache};
use crate::mpi::Installation;

const ENV_LIST: [&str; 1] = ["mca_base_env_list"];

/// From then on, processes that a job spawns get no exports: only the environment of their node's daemon.
pub fn is_5_or_later(mpi: &Installation) -> bool {
    !mpi.version.starts_with(['2', '3', '4'])
}

pub fn forward(
    mpi: &Installation,
    line: &mut Line,
    variables: &[(String, OsString)],
    additions: &[Addition],
) -> Result<()> {
    if variables.is_empty() && additions.is_empty() {
        return Ok(());
    }
    if is_5_or_later(mpi) {
        line.environment.extend(additions.iter().map(Addition::variable));
    }
    // A job that has both -x and this list is aborted.
    let parameters = Parameters::new(mpi, line);
    if let Some(list) = parameters.get(&ENV_LIST) {
        let delimiter = parameters.get(&["mca_base_env_list_delimiter"]).and_then(|text| text.as_bytes().first());
        let delimiter = delimiter.copied().unwrap_or(b';');
        let mut theirs = split_list(list, delimiter);
        let mut ours = missing_exports(theirs.iter_mut().collect(), variables, additions);
        for (name, value) in variables {
            if let Some(export) = ours.iter_mut().find(|export| *export == name.as_str()) {
                *export = list_item(name, value, delimiter)?;
            }
        }
        mca::set(line, &ENV_LIST, &[ours, theirs].concat().join(OsStr::from_bytes(&[delimiter])));
        return Ok(());
    }
    if let Some(option) = line.options_mut().find(|option| option.name() == "app" && !option.values.is_empty()) {
        option.values[0] = copy_app_file(&option.values[0], variables, additions)?;
        return Ok(());
    }
    // From Open MPI 5 on, the first program's exports hold for the others too.
    let shares_exports = is_5_or_later(mpi);
    let mut shared = Vec::new();
    for (index, part) in line.parts.iter_mut().enumerate() {
        export(part, variables, additions, &shared);
        if index == 0 && shares_exports {
            shared = exports_of(part).map(|export| export.clone()).collect();
        }
    }
    Ok(())
}

/// Open MPI 4 loses a variable that the list only names if its value has a `=`, and shows the list to a remote shell.
fn list_item(name: &str, value: &OsStr, delimiter: u8) -> Result<OsString> {
    if !value.as_bytes().contains(&b'=') {
        return Ok(name.into());
    }
    let is_plain = !value.as_bytes().iter().any(|byte| *byte == delimiter || b"$\"`\\\n".contains(byte));
    ensure!(is_plain, "mca_base_env_list cannot carry the value of {name}; use -x in place of that list");
    Ok(assignment(name, value))
}

/// Merges `additions` into the user's own exports, and gives those that are still needed.
fn missing_exports(
    mut theirs: Vec<&mut OsString>,
    variables: &[(String, OsString)],
    additions: &[Addition],
) -> Vec<OsString> {
    let is_exported = |name: &str| theirs.iter().any(|export| split_assignment(export).0 == name);
    let mut missing: Vec<OsString> =
        variables.iter().filter(|(name, _)| !is_exported(name)).map(|(name, _)| name.into()).collect();
    for addition in additions {
        let mut merged = false;
        for export in &mut theirs {
            merged |= addition.merge_into(export);
        }
        if !merged {
            missing.push(assignment(addition.name, &addition.inherited()));
        }
    }
    missing
}

fn exports_of(part: &mut Part) -> impl Iterator<Item = &mut OsString> {
    part.options.iter_mut().filter(|option| option.name() == "x").flat_map(|option| option.values.first_mut())
}

/// An export in `shared` is repeated in place of ours, which would override it.
fn export(part: &mut Part, variables: &[(String, OsString)], additions: &[Addition], shared: &[OsString]) {
    let missing = missing_exports(exports_of(part).collect(), variables, additions);
    let exports = missing.iter().map(|ours| {
        let same_name = shared.iter().find(|export| split_assignment(export).0 == split_assignment(ours).0);
        LauncherOption::new("-x", [same_name.unwrap_or(ours).clone()])
    });
    part.options.splice(0..0, exports);
}

/// With `--app`, only the file's lines can export.
fn copy_app_file(path: &OsStr, variables: &[(String, OsString)], additions: &[Addition]) -> Result<OsString> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read --app {}", path.display()))?;
    let mut copy = OsString::new();
    for text in text.lines() {
        let text = text.split('#').next().unwrap_or_default().split("//").next().unwrap_or_default();
        let words: Vec<OsString> = text.split_whitespace().map(OsString::from).collect();
        if words.is_empty() {
            continue;
        }
        let mut part = Part::new(&words);
        export(&mut part, variables, additions, &[]);
        let words: Vec<_> = part.into_words().collect();
        ensure!(
            !words.iter().any(|word| word.as_bytes().contains(&b' ')),
            "an --app file cannot carry a library path with a space; set OXCOLL_CACHE_DIR to a path without one"
        );
        copy.extend([words.join(OsStr::new(" ")), "\n".into()]);
    }
    let write = |folder: &std::path::Path| Ok(fs::write(folder.join("app"), copy.as_bytes())?);
    Ok(Cache::open()?.entry(&format!("app-{}", cache::key(&copy)), write)?.join("app").into())
}
