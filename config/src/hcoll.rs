//! The two HCOLL settings that sites' scripts carry, honoured where ours are not set.

use std::collections::BTreeMap;
use std::ffi::OsString;

use crate::{CallSet, Form, Scope, Settings, value};

pub(crate) const PREFIX: &str = "HCOLL_";
const MAIN_IB: &str = "HCOLL_MAIN_IB";
const DISABLE: &str = "HCOLL_ML_DISABLE_";

/// Applies them, and returns notes that say so. They were not written for us, so a bad one never stops the job.
pub(crate) fn apply(settings: &mut Settings, variables: &BTreeMap<String, OsString>) -> Vec<String> {
    let mut notes = Vec::new();
    let mut honoured = Vec::new();
    let mut ignore = |name: &str, text: &str, cause: String| {
        notes.push(format!("{name}={} is ignored: {cause}", value::quoted(text)));
    };

    if let Some(text) = variables.get(MAIN_IB).filter(|_| !variables.contains_key("OXCOLL_DEVICE")) {
        let text = text.to_string_lossy();
        match value::items(&text).map(str::parse).collect() {
            Ok(devices) => {
                settings.adapter.devices = devices;
                let devices: Vec<_> = value::items(&text).collect();
                honoured.push(format!("{MAIN_IB} as OXCOLL_DEVICE={}", devices.join(",")));
            }
            Err(cause) => ignore(MAIN_IB, &text, cause),
        }
    }

    let mut disabling = Vec::new();
    for (name, text) in variables.iter().filter(|_| !variables.contains_key("OXCOLL_COLLECTIVES")) {
        let Some(scope) = name.strip_prefix(DISABLE).and_then(disabled_calls) else { continue };
        let text = text.to_string_lossy();
        match value::switch(&text) {
            Ok(true) => {
                settings.collectives = settings.collectives.without(CallSet::of(scope));
                disabling.push(name.as_str());
            }
            Ok(false) => {}
            Err(cause) => ignore(name, &text, cause),
        }
    }
    if !disabling.is_empty() {
        honoured.push(format!("{} as OXCOLL_COLLECTIVES={}", disabling.join(", "), settings.collectives));
    }

    if !honoured.is_empty() {
        notes.push(format!("taking {}", honoured.join(", and ")));
    }
    notes
}

/// HCOLL has one variable for `BCAST` and another for `IBCAST`, so the plain name means the blocking form alone.
fn disabled_calls(name: &str) -> Option<Scope> {
    Some(match Scope::from_name(&name.to_ascii_lowercase())? {
        Scope::Collective(collective) => Scope::Form(collective, Form::Blocking),
        scope => scope,
    })
}
