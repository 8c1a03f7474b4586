//! Open MPI's parameters, read as it reads them, so that we extend a user's value and never replace it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::{env, fs};

use anyhow::Result;

use super::line::{LauncherOption, Line, split_assignment, split_list};
use crate::cache;
use crate::glue::Glue;
use crate::mpi::Installation;

pub const PREFIX: &str = "OMPI_MCA_";
const COMPONENT_PATH: [&str; 2] = ["mca_base_component_path", "mca_component_path"];
/// Open MPI 5 hands the short names on to PMIx, which then complains of our folder. This one wins over them.
const OPAL_COMPONENT_PATH: [&str; 1] = ["opal_mca_base_component_path"];

/// Names and values, from the strongest source to the weakest.
pub struct Parameters(Vec<(String, OsString)>);

/// The parameter that `option` sets, with `--mca NAME VALUE` or `-x OMPI_MCA_NAME=VALUE`.
fn set_by(option: &LauncherOption) -> Option<(&str, &OsStr)> {
    match (option.name(), option.values.as_slice()) {
        ("mca" | "gmca" | "omca" | "gomca", [name, value, ..]) => Some((name.to_str()?, value)),
        ("x", [variable, ..]) => {
            let (name, value) = split_assignment(variable);
            name.strip_prefix(PREFIX).zip(value)
        }
        _ => None,
    }
}

impl Parameters {
    pub fn new(mpi: &Installation, line: &Line) -> Parameters {
        let typed = line.options().filter_map(set_by).map(|(name, value)| (name.to_owned(), value.to_owned()));
        let inherited =
            env::vars_os().filter_map(|(name, value)| Some((name.to_str()?.strip_prefix(PREFIX)?.to_owned(), value)));
        let mut parameters = Parameters(typed.chain(inherited).collect());

        let tuning = line.options().filter(|option| matches!(option.name(), "tune" | "am"));
        let mut files: Vec<_> =
            tuning.flat_map(|option| &option.values).flat_map(|list| split_list(list, b',')).collect();
        match parameters.get(&["mca_base_param_files", "mca_param_files"]) {
            Some(list) => files.extend(split_list(list, b',').iter().flat_map(|list| split_list(list, b':'))),
            None => {
                files.extend(in_home("mca-params.conf").map(OsString::from));
                files.extend(mpi.configuration.iter().map(|folder| folder.join("openmpi-mca-params.conf").into()));
            }
        }
        for text in files.iter().flat_map(fs::read_to_string) {
            parameters.0.extend(text.lines().rev().flat_map(parse_line));
        }
        parameters
    }

    /// The value of a parameter that goes by any of `names`.
    pub fn get(&self, names: &[&str]) -> Option<&OsStr> {
        self.0.iter().find(|(name, _)| names.contains(&name.as_str())).map(|(_, value)| value.as_os_str())
    }

    /// Whether `coll` is a list of exclusions, and its components.
    fn selection(&self) -> Option<(bool, Vec<&str>)> {
        let list = self.get(&["coll"])?.to_str().filter(|list| !list.is_empty())?;
        Some((list.starts_with('^'), list.trim_start_matches('^').split(',').collect()))
    }

    pub fn excludes_us(&self) -> bool {
        self.selection().is_some_and(|(excluding, components)| excluding && components.contains(&"oxcoll"))
    }
}

/// A line is `name = value`, or in a `--tune` file any number of `--mca name value`.
fn parse_line(line: &str) -> Vec<(String, OsString)> {
    let line = line.trim();
    if line.starts_with('-') {
        let words = shlex::split(line).unwrap_or_default();
        let settings = words.windows(3).filter(|words| words[0].trim_start_matches('-') == "mca");
        return settings.map(|words| (words[1].clone(), words[2].clone().into())).collect();
    }
    let setting = line.split_once('=').filter(|_| !line.starts_with('#'));
    setting.map(|(name, value)| (name.trim().to_owned(), value.trim().into())).into_iter().collect()
}

fn in_home(name: &str) -> Option<PathBuf> {
    Some(env::home_dir()?.join(".openmpi").join(name))
}

/// Changes the parameter wherever the command line or the environment has it.
pub fn set(line: &mut Line, names: &[&str], value: &OsStr) {
    for option in line.options_mut() {
        let Some((name, _)) = set_by(option).filter(|(name, _)| names.contains(name)) else { continue };
        if option.name() == "x" {
            option.values[0] = super::line::assignment(&format!("{PREFIX}{name}"), value);
        } else {
            option.values[1] = value.to_owned();
        }
    }
    let variables = names.iter().map(|name| format!("{PREFIX}{name}")).enumerate();
    let needed = variables.filter(|(index, variable)| *index == 0 || env::var_os(variable).is_some());
    line.environment.extend(needed.map(|(_, variable)| (variable, value.to_owned())));
}

/// Puts our folder in front of the component path, and us in a list of the only components allowed.
pub fn load_component(glue: &Glue, line: &mut Line) -> Result<()> {
    let parameters = Parameters::new(&glue.mpi, line);
    let ours = OsString::from(cache::searchable_name(&glue.folder)?);
    let mut path = match parameters.get(&OPAL_COMPONENT_PATH).or(parameters.get(&COMPONENT_PATH)) {
        Some(theirs) => split_list(theirs, b':'),
        // Open MPI replaces these names with its own folders.
        None if in_home("components").is_some() => vec!["SYSTEM_DEFAULT".into(), "USER_DEFAULT".into()],
        None => vec!["SYSTEM_DEFAULT".into()],
    };
    path.retain(|folder| *folder != ours);
    path.insert(0, ours);
    let names: &[&str] = if glue.mpi.version.starts_with("4.") { &COMPONENT_PATH } else { &OPAL_COMPONENT_PATH };
    set(line, names, &path.join(OsStr::new(":")));

    if let Some((false, allowed)) = parameters.selection()
        && !allowed.contains(&"oxcoll")
    {
        set(line, &["coll"], format!("{},oxcoll", allowed.join(",")).as_ref());
    }
    Ok(())
}
