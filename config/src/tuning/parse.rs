//! From TOML to rules, with the line of every mistake.

use std::str::FromStr;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Bounds, Rule, Tuning, TuningError};
use crate::Collective;
use crate::value::{self, format_bytes, parse_bytes, quoted};

const KEYS: [&str; 14] = [
    "collective",
    "form",
    "communicator",
    "min_ranks",
    "max_ranks",
    "min_nodes",
    "max_nodes",
    "min_ranks_per_node",
    "max_ranks_per_node",
    "min_bytes",
    "max_bytes",
    "operation",
    "path",
    "algorithm",
];

/// Turns byte offsets into line numbers.
struct Lines(Vec<usize>);

impl Lines {
    fn of(&self, offset: usize) -> usize {
        1 + self.0.partition_point(|newline| *newline < offset)
    }

    fn error<T>(&self, at: &Spanned<T>, cause: impl Into<String>) -> TuningError {
        TuningError { file: None, line: Some(self.of(at.span().start)), cause: cause.into() }
    }
}

pub(super) fn tuning(text: &str) -> Result<Tuning, TuningError> {
    let lines = Lines(text.match_indices('\n').map(|(offset, _)| offset).collect());
    let document = DeTable::parse(text).map_err(|error| TuningError {
        file: None,
        line: error.span().map(|span| lines.of(span.start)),
        cause: format!("not valid TOML: {}", error.message()),
    })?;
    check_version(document.get_ref(), &lines)?;

    let mut rules = Vec::new();
    for (key, value) in document.get_ref() {
        match (key.get_ref().to_ascii_lowercase().as_str(), value.get_ref()) {
            ("version", _) => {}
            ("rule", DeValue::Array(tables)) => {
                for table in tables.iter() {
                    rules.push(rule(table, &lines)?);
                }
            }
            ("rule", _) => return Err(lines.error(key, "each rule begins with [[rule]], in double brackets")),
            _ => {
                let cause = format!("unknown key {}; expected version or [[rule]]", quoted(key.get_ref()));
                return Err(lines.error(key, cause));
            }
        }
    }
    // [[rule]] and [[Rule]] are two arrays to TOML.
    rules.sort_by_key(|rule| rule.line);
    Ok(Tuning { rules })
}

/// Comes before all else, so that a newer file is refused as newer and not for its new keys.
fn check_version(document: &DeTable, lines: &Lines) -> Result<(), TuningError> {
    let expected = Tuning::VERSION;
    let Some((_, version)) = document.iter().find(|(key, _)| key.get_ref().eq_ignore_ascii_case("version")) else {
        let cause = format!("no format version; put `version = {expected}` before the first rule");
        return Err(TuningError { file: None, line: Some(1), cause });
    };
    match count(version.get_ref()) {
        Ok(found) if found as i64 == expected => Ok(()),
        Ok(found) => Err(lines.error(version, format!("format version {found}; this oxcoll reads version {expected}"))),
        Err(_) => Err(lines.error(version, format!("expected `version = {expected}`"))),
    }
}

fn rule(table: &Spanned<DeValue>, lines: &Lines) -> Result<Rule, TuningError> {
    let DeValue::Table(entries) = table.get_ref() else {
        return Err(lines.error(table, "each rule is a table that begins with [[rule]]"));
    };
    let mut rule = Rule { line: lines.of(table.span().start), ..Rule::default() };
    let mut seen = [false; KEYS.len()];
    for (key, value) in entries {
        let name = key.get_ref().to_ascii_lowercase().replace('-', "_");
        let Some(index) = KEYS.iter().position(|known| *known == name) else {
            let hint = match value::nearest(&name, KEYS) {
                Some(known) => format!("did you mean {known}?"),
                None => format!("expected {}", value::alternatives(&KEYS)),
            };
            return Err(lines.error(key, format!("unknown key {}; {hint}", quoted(key.get_ref()))));
        };
        if std::mem::replace(&mut seen[index], true) {
            return Err(lines.error(key, format!("{name} is given twice in one rule")));
        }
        assign(&mut rule, &name, value.get_ref()).map_err(|cause| {
            let typed = scalar(value.get_ref()).map_or(String::new(), |text| format!(" = {}", quoted(&text)));
            lines.error(value, format!("{name}{typed}: {cause}"))
        })?;
        if name == "algorithm" {
            rule.algorithm_line = lines.of(value.span().start);
        }
    }
    check(&rule).map_err(|cause| lines.error(table, cause))?;
    Ok(rule)
}

fn assign(rule: &mut Rule, key: &str, value: &DeValue) -> Result<(), String> {
    match key {
        "collective" => rule.collectives = list(value)?,
        "form" => rule.forms = list(value)?,
        "communicator" => rule.communicator = Some(scalar(value)?.parse()?),
        "min_ranks" => rule.ranks.min = count(value)?,
        "max_ranks" => rule.ranks.max = count(value)?,
        "min_nodes" => rule.nodes.min = count(value)?,
        "max_nodes" => rule.nodes.max = count(value)?,
        "min_ranks_per_node" => rule.ranks_per_node.min = count(value)?,
        "max_ranks_per_node" => rule.ranks_per_node.max = count(value)?,
        "min_bytes" => rule.bytes.min = parse_bytes(&scalar(value)?)?,
        "max_bytes" => rule.bytes.max = parse_bytes(&scalar(value)?)?,
        "operation" => rule.operations = list(value)?,
        "path" => rule.path = Some(scalar(value)?.parse()?),
        "algorithm" => rule.algorithm = Some(value::algorithm(&scalar(value)?)?).filter(|name| name != "auto"),
        _ => unreachable!("{key} is in KEYS"),
    }
    Ok(())
}

/// A string or an integer, as text.
fn scalar(value: &DeValue) -> Result<String, String> {
    match value {
        DeValue::String(text) => Ok(text.to_string()),
        DeValue::Integer(integer) => match i128::from_str_radix(integer.as_str(), integer.radix()) {
            Ok(number) => Ok(number.to_string()),
            Err(_) => Err("the number is too large".into()),
        },
        other => Err(format!("expected a string or a whole number, but found this {}", other.type_str())),
    }
}

fn count(value: &DeValue) -> Result<usize, String> {
    value::number(&scalar(value)?, 0..=i32::MAX as u64)
}

/// A name, a string of names or an array of them, sorted. `all` is the empty list.
fn list<T: FromStr<Err = String> + Ord>(value: &DeValue) -> Result<Vec<T>, String> {
    let text = match value {
        DeValue::Array(items) => {
            items.iter().map(|item| scalar(item.get_ref())).collect::<Result<Vec<_>, _>>()?.join(",")
        }
        single => scalar(single)?,
    };
    if matches!(value::keyword(&text).as_str(), "all" | "any") {
        return Ok(Vec::new());
    }
    let mut names = value::items(&text).map(str::parse).collect::<Result<Vec<T>, _>>()?;
    names.sort();
    names.dedup();
    if names.is_empty() { Err("the list is empty; leave the key out to mean all".into()) } else { Ok(names) }
}

/// Refuses a rule that could never have an effect.
fn check(rule: &Rule) -> Result<(), String> {
    let counts = [("ranks", rule.ranks), ("nodes", rule.nodes), ("ranks_per_node", rule.ranks_per_node)];
    if let Some((name, Bounds { min, max })) = counts.into_iter().find(|(_, bounds)| bounds.min > bounds.max) {
        return Err(format!("min_{name} ({min}) is above max_{name} ({max})"));
    }
    if rule.bytes.min > rule.bytes.max {
        let [min, max] = [rule.bytes.min, rule.bytes.max].map(format_bytes);
        return Err(format!("min_bytes ({min}) is above max_bytes ({max})"));
    }
    let named = &rule.collectives;
    match (rule.path, &rule.algorithm) {
        (None, None) => return Err("the rule gives neither a path nor an algorithm".into()),
        (Some(super::Path::Host), Some(_)) => return Err("the host chooses its own algorithm; leave ours out".into()),
        (_, Some(_)) if named.is_empty() => return Err("a rule with an algorithm must name its collective".into()),
        _ => {}
    }
    if let Some(collective) = named.iter().find(|named| !rule.operations.is_empty() && !named.is_reduction()) {
        return Err(format!("{collective} has no operation"));
    }
    if let Some(collective) = named.iter().find(|named| rule.bytes != Bounds::ANY && !named.has_shared_size()) {
        return Err(format!("the ranks of {collective} share no size, so min_bytes and max_bytes cannot apply to it"));
    }
    Ok(())
}

impl Collective {
    /// Whether all ranks of an intracommunicator know one size for the call, by which it can be selected.
    pub const fn has_shared_size(self) -> bool {
        use Collective::*;
        !self.is_neighbor() && !matches!(self, Gatherv | Scatterv | Alltoallv | Alltoallw)
    }
}
