//! Writes the tables of the manual's reference pages. Each page's own words stand above a marker, and stay as they are.

use std::path::{Path, PathBuf};

use oxcoll_coll::select::{Adapter, ReasonCode, Selector};
use oxcoll_config::{Settings, Tuning};

use super::*;

const MARKER: &str = "<!-- Generated from here on: UPDATE_DOCS=1 cargo test -p oxcoll reference -->\n";

fn docs() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs")
}

fn table<const N: usize>(heading: &str, columns: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let body: String = rows.map(line).collect();
    format!("\n## {heading}\n\n{}|{}\n{body}", line(columns.map(String::from)), "---|".repeat(N))
}

fn assert_current(page: &str, generated: String) {
    let file = docs().join(page);
    let text = std::fs::read_to_string(&file).unwrap();
    let (own_words, tables) = text.split_once(MARKER).expect("the page has the marker");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&file, format!("{own_words}{MARKER}{generated}")).unwrap();
    } else {
        assert!(tables == generated, "docs/{page} is out of date: run UPDATE_DOCS=1 cargo test -p oxcoll reference");
    }
}

#[test]
fn the_settings_page_is_current() {
    let row = |variable: &Variable| {
        let narrower = if is_also_per_collective(variable) { " \\*" } else { "" };
        let local = if variable.shared { "" } else { " †" };
        [
            format!("`{}`{narrower}{local}", variable.name()),
            variable.values.into(),
            format!("`{}`", variable.default_value()),
            variable.help.into(),
        ]
    };
    let columns = ["Variable", "Values", "Default", "Meaning"];
    let tables = variable_groups().map(|group| table(group[0].group, columns, group.iter().map(row)));
    assert_current("settings.md", tables.collect());
}

#[test]
fn the_algorithms_page_is_current() {
    let row = |algorithm: &Algorithm| {
        [
            format!("`{}`", algorithm.name),
            algorithm.summary.into(),
            algorithm.parameters.iter().map(parameter).collect::<Vec<_>>().join("<br>"),
            needs(algorithm).unwrap_or_default(),
            algorithm.cost.into(),
        ]
    };
    let columns = ["Algorithm", "Idea", "Parameters", "Needs", "Cost"];
    let groups = algorithm_groups().into_iter();
    assert_current(
        "algorithms.md",
        groups.map(|(names, rows)| table(&names, columns, rows.into_iter().map(row))).collect(),
    );
}

#[test]
fn the_reasons_page_is_current() {
    let row = |code: &ReasonCode| [format!("`{}`", code.code()), code.explains().into(), code.meaning().into()];
    assert_current("reasons.md", table("Codes", ["Code", "Explains", "Meaning"], ReasonCode::ALL.iter().map(row)));
}

#[test]
fn the_manuals_tuning_files_are_valid() {
    for page in ["tuning.md", "migrating.md"] {
        let text = std::fs::read_to_string(docs().join(page)).unwrap();
        let files: Vec<_> = text.split("```").filter_map(|block| block.strip_prefix("toml")).collect();
        assert!(!files.is_empty());
        for file in files {
            let settings = Settings { tuning: Tuning::from_bytes(file.as_bytes()).unwrap(), ..Settings::default() };
            Selector::new(&settings, Adapter::Usable).unwrap();
        }
    }
}

#[test]
fn the_manual_sets_only_variables_that_exist_to_values_that_they_take() {
    let pages = std::fs::read_dir(docs()).unwrap().map(|entry| entry.unwrap().path());
    for page in pages.filter(|page| page.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&page).unwrap();
        let assignments = text.split([' ', '\n', '`']).filter_map(|word| word.split_once('='));
        let is_literal = |text: &str| !text.contains(['<', '…', '$']);
        for (name, value) in assignments.filter(|(name, _)| name.starts_with("OXCOLL_") && !name.ends_with("_FILE")) {
            if is_literal(name) && is_literal(value) {
                let loaded = Settings::from_pairs([(name, value)]).unwrap_or_else(|error| panic!("{page:?}: {error}"));
                assert_eq!(loaded.notes, [""; 0], "{page:?}");
                Selector::new(&loaded.settings, Adapter::Usable).unwrap_or_else(|error| panic!("{page:?}: {error}"));
            }
        }
    }
}
