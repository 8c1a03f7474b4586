//! Any environment is read or refused without a panic, and what is read survives its canonical spelling.
//!
//! Each line of the input is one variable. Its first byte picks a real name and its second a collective, so that the
//! fuzzer's time goes to the values. A line `?NAME=value` spells the name out instead.

#![no_main]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use libfuzzer_sys::fuzz_target;
use oxcoll_config::{Collective, Form, Scope, Settings, Variable};

fn pair(line: &[u8]) -> (OsString, OsString) {
    let (name, value) = match line {
        [b'?', pair @ ..] => {
            let end = pair.iter().position(|byte| *byte == b'=').unwrap_or(pair.len());
            ([b"OXCOLL_", &pair[..end]].concat(), pair.get(end + 1..).unwrap_or_default())
        }
        [which, scope, value @ ..] => (real_name(*which as usize, *scope as usize).into_bytes(), value),
        _ => (Vec::new(), line),
    };
    (OsString::from_vec(name), OsString::from_vec(value.to_vec()))
}

fn real_name(which: usize, scope: usize) -> String {
    let collective = Collective::ALL[scope % Collective::ALL.len()];
    let scope = match scope / Collective::ALL.len() {
        form @ 0..3 => Scope::Form(collective, Form::ALL[form]),
        3 => Scope::Collective(collective),
        _ => Scope::All,
    };
    match Variable::all().get(which % (Variable::all().len() + 2)) {
        Some(variable) if variable.is_per_collective() => scope.variable(variable.ending),
        Some(variable) => variable.name(),
        None if scope == Scope::All => "HCOLL_MAIN_IB".into(),
        None => format!("HCOLL_ML_DISABLE_{}", scope.to_string().to_uppercase()),
    }
}

fuzz_target!(|input: &[u8]| {
    // The fuzzer must not open files that it makes up. The tuning file has a target of its own.
    let pairs = input.split(|byte| *byte == b'\n').map(pair);
    let pairs = pairs.filter(|(name, _)| !name.eq_ignore_ascii_case("OXCOLL_TUNING_FILE"));
    match Settings::from_pairs(pairs) {
        Ok(loaded) => {
            let shared = loaded.settings.shared();
            let again = Settings::from_pairs(shared.clone()).expect("canonical values are valid");
            assert_eq!(again.settings.shared(), shared);
            assert!(loaded.notes.iter().all(|note| !note.contains('\n')));
        }
        Err(error) => assert!(error.to_string().starts_with("OXCOLL_")),
    }
});
