//! Any tuning file is read or refused without a panic. What is read can be written and read again, and no rule makes
//! selection break an algorithm's restrictions.

#![no_main]

use libfuzzer_sys::fuzz_target;
use oxcoll_coll::select::{Adapter, Selector};
use oxcoll_coll::{OpKind, Query};
use oxcoll_config::{Collective, Form, Rule, Settings, Tuning};

fuzz_target!(|input: &[u8]| {
    let tuning = match Tuning::from_bytes(input) {
        Ok(tuning) => tuning,
        Err(error) => {
            let lines = 1 + input.iter().filter(|byte| **byte == b'\n').count();
            assert!(error.line.is_none_or(|line| (1..=lines).contains(&line)));
            return;
        }
    };
    let written = tuning.to_toml(&String::from_utf8_lossy(input));
    let again = Tuning::from_bytes(written.as_bytes()).expect("what we write is valid");
    let content = |rule: &Rule| Rule { line: 0, algorithm_line: 0, ..rule.clone() };
    assert!(again.rules.iter().map(content).eq(tuning.rules.iter().map(content)));

    let settings = Settings { tuning, ..Settings::default() };
    let Ok(selector) = Selector::new(&settings, Adapter::Usable) else { return };
    for rule in &settings.tuning.rules {
        let collective = rule.collectives.first().copied().unwrap_or(Collective::Allreduce);
        let query = Query {
            collective,
            form: rule.forms.first().copied().unwrap_or(Form::Blocking),
            inter: false,
            ranks: rule.ranks.min.max(6),
            nodes: rule.nodes.min.max(2),
            consecutive: false,
            bytes: collective.has_shared_size().then_some(rule.bytes.min),
            unit: 1,
            op: collective.is_reduction().then_some(OpKind::UserOrdered),
        };
        let decision = selector.decide(&query);
        assert!(decision.valid_for.contains(&rule.bytes.min));
        assert!(decision.choice.is_none_or(|choice| choice.algorithm.unmet(&query).is_none()));
    }
});
