//! Hydra, MPICH's launcher. `-genv` reaches every rank whatever else is forwarded, and spares the launcher the preload.

use std::ffi::OsString;

use super::line::{LauncherOption, Line, split_assignment};
use super::variables::Addition;

pub fn forward(line: &mut Line, variables: &[(String, OsString)], additions: &[Addition]) {
    for option in line.options_mut().filter(|option| matches!(option.name(), "genv" | "env")) {
        for addition in additions {
            match option.values.as_mut_slice() {
                [name, value, ..] if name == addition.name => *value = addition.merged_with(Some(value)),
                [assignment, ..] => _ = addition.merge_into(assignment),
                [] => {}
            }
        }
    }
    let is_set = |name: &str| {
        let global = line.options().filter(|option| option.name() == "genv");
        global.flat_map(|option| option.values.first()).any(|word| split_assignment(word).0 == name)
    };
    let loader = additions.iter().map(Addition::variable);
    let missing = variables.iter().cloned().chain(loader).filter(|(name, _)| !is_set(name));
    let options: Vec<_> = missing.map(|(name, value)| LauncherOption::new("-genv", [name.into(), value])).collect();
    line.parts[0].options.splice(0..0, options);
}
