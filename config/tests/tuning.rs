//! Tuning files: what is read, what is refused and with which line, and what is written.

use oxcoll_config::{Bounds, Collective, Communicator, Form, Operation, Path, Rule, Tuning};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

const VERSION_1: &str = include_str!("fixtures/version-1.toml");

fn parse(text: &str) -> Vec<Rule> {
    let rules = Tuning::from_bytes(text.as_bytes()).unwrap_or_else(|error| panic!("{error}\n{text}")).rules;
    rules.into_iter().map(|rule| Rule { line: 0, algorithm_line: 0, ..rule }).collect()
}

fn refusal(text: &str) -> String {
    Tuning::from_bytes(text.as_bytes()).expect_err(text).to_string()
}

#[test]
fn a_version_1_file_opens_whole() {
    let expected = [
        Rule {
            collectives: vec![Collective::Bcast],
            bytes: (0..=65536).into(),
            algorithm: Some("knomial:radix=4".into()),
            line: 4,
            algorithm_line: 7,
            ..Rule::default()
        },
        Rule {
            collectives: vec![Collective::Reduce, Collective::Allreduce],
            forms: vec![Form::Nonblocking, Form::Persistent],
            communicator: Some(Communicator::Intra),
            ranks: (4..=512).into(),
            nodes: (2..=16).into(),
            ranks_per_node: (2..=32).into(),
            bytes: (1000..=2 << 20).into(),
            operations: vec![Operation::Sum, Operation::User],
            path: Some(Path::Software),
            algorithm: None,
            line: 9,
            algorithm_line: 0,
        },
        Rule { communicator: Some(Communicator::Inter), path: Some(Path::Host), line: 24, ..Rule::default() },
        Rule {
            collectives: vec![Collective::Allreduce],
            bytes: (1 << 20..=usize::MAX).into(),
            path: Some(Path::Offload),
            algorithm: Some("ring".into()),
            line: 28,
            algorithm_line: 32,
            ..Rule::default()
        },
    ];
    assert_eq!(Tuning::from_bytes(VERSION_1.as_bytes()).unwrap().rules, expected);
}

#[test]
fn spellings_do_not_change_the_rules() {
    let variants = [
        format!("\u{feff}{VERSION_1}"),
        VERSION_1.replace('\n', "\r\n"),
        VERSION_1.to_uppercase(),
        VERSION_1.replacen("[[rule]]", "[[Rule]]", 1),
        VERSION_1.replace('"', "'"),
        VERSION_1.replace("min_", "min-"),
        VERSION_1.replace("\"64k\"", "65_536").replace("\"2MiB\"", "0x200000").replace("\"1M\"", "\"1024 KiB\""),
        VERSION_1.replace(r#"["reduce", "allreduce"]"#, r#"" MPI_Allreduce , reduce""#),
        VERSION_1.replace("knomial:radix=4", " knomial : radix = 4 "),
    ];
    for variant in variants {
        assert_eq!(parse(&variant), parse(VERSION_1), "{variant}");
    }
}

#[test]
fn a_bad_rule_is_refused_with_its_line_and_cause() {
    let cases = [
        ("colective = 'bcast'", "line 4: unknown key \"colective\"; did you mean collective?"),
        (
            "collective = 'alreduce'",
            "line 4: collective = \"alreduce\": \"alreduce\" is not a collective; did you mean allreduce?",
        ),
        ("collective = 'ibcast'", "expected bcast; give its form, nonblocking, separately"),
        ("collective = []", "line 4: collective: the list is empty"),
        ("max_bytes = 64k", "line 4: not valid TOML"),
        ("max_bytes = '64q'", "line 4: max_bytes = \"64q\": expected a size"),
        ("max_bytes = -1", "line 4: max_bytes = \"-1\": expected a size"),
        ("min_ranks = 2.5", "line 4: min_ranks: expected a string or a whole number, but found this float"),
        ("path = 'fast'", "line 4: path = \"fast\": expected offload, software or host"),
        ("path = 'host'\nPATH = 'host'", "path is given twice"),
        ("min_bytes = '8k'\nmax_bytes = '4k'", "line 3: min_bytes (8KiB) is above max_bytes (4KiB)"),
        ("min_nodes = 3\nmax_nodes = 2", "line 3: min_nodes (3) is above max_nodes (2)"),
        ("collective = 'bcast'", "line 3: the rule gives neither a path nor an algorithm"),
        ("algorithm = 'ring'", "line 3: a rule with an algorithm must name its collective"),
        ("collective = 'bcast'\npath = 'host'\nalgorithm = 'ring'", "line 3: the host chooses its own algorithm"),
        ("collective = 'bcast'\noperation = 'sum'\npath = 'host'", "line 3: bcast has no operation"),
        ("collective = 'alltoallv'\nmax_bytes = 8\npath = 'host'", "line 3: the ranks of alltoallv share no size"),
    ];
    for (body, expected) in cases {
        let message = refusal(&format!("version = 1\n\n[[rule]]\n{body}\n"));
        assert!(message.contains(expected), "{body}: {message}");
    }
}

#[test]
fn a_bad_outline_is_refused() {
    assert!(refusal("").contains("no format version"));
    assert_eq!(refusal("# new\nversion = 2\nnovelty = 1"), "line 2: format version 2; this oxcoll reads version 1");
    assert!(refusal("version = 1\n[rule]\npath = 'host'").starts_with("line 2: each rule begins with [[rule]]"));
    assert!(refusal("version = 1\n[[rules]]\npath = 'host'").starts_with("line 2: unknown key \"rules\""));
    assert!(refusal(&format!("version = 1\nrule = {}", "[".repeat(500_000))).starts_with("line 2: not valid TOML"));
    let latin_1 = Tuning::from_bytes(b"version = 1\n# M\xfcller\n").unwrap_err();
    assert_eq!(latin_1.to_string(), "line 2: not UTF-8 text; save the file as UTF-8");
}

#[test]
fn only_a_regular_file_within_the_limit_is_read() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("site.toml");
    let refusal = |path| Tuning::read(path).unwrap_err().to_string();
    assert!(refusal(&file).contains("site.toml: cannot read it: No such file"));
    assert!(refusal(folder.path()).ends_with("not a regular file"));

    std::fs::write(&file, format!("{VERSION_1}{}", " ".repeat(Tuning::MAX_BYTES - VERSION_1.len()))).unwrap();
    assert_eq!(Tuning::read(&file).unwrap().rules.len(), 4);
    std::fs::File::options().write(true).open(&file).unwrap().set_len(1 << 36).unwrap();
    assert!(refusal(&file).ends_with("site.toml: larger than the limit of 1MiB"));
}

fn bounds(largest: usize) -> impl Strategy<Value = Bounds> {
    let limit = move || prop_oneof![0..=largest, (0..31u32).prop_map(|shift| 1 << shift)];
    let closed = (limit(), limit()).prop_map(|(a, b)| Bounds { min: a.min(b), max: a.max(b) });
    prop_oneof![Just(Bounds::ANY), limit().prop_map(|min| Bounds { min, ..Bounds::ANY }), closed]
}

prop_compose! {
    fn rule()(
        collectives in subsequence(vec![Collective::Reduce, Collective::Allreduce, Collective::Scan], 1..=3),
        forms in subsequence(Form::ALL.to_vec(), 0..=3),
        communicator in select(vec![None, Some(Communicator::Intra), Some(Communicator::Inter)]),
        [ranks, nodes, ranks_per_node] in [bounds(1 << 30), bounds(1 << 30), bounds(1 << 30)],
        bytes in bounds(usize::MAX),
        operations in subsequence(vec![Operation::Max, Operation::Builtin, Operation::Noncommutative], 0..=3),
        path in select(vec![None, Some(Path::Offload), Some(Path::Software)]),
        algorithm in "[b-z][a-z_]{0,9}(:[a-z]{1,5}=[0-9]{1,3})?",
    ) -> Rule {
        let algorithm = Some(algorithm);
        Rule {
            collectives, forms, communicator, ranks, nodes, ranks_per_node, bytes, operations, path, algorithm,
            ..Rule::default()
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_reads_back_whatever_the_heading(
        rules in prop::collection::vec(rule(), 0..4),
        heading in "(.|\n|\r|\\[\\[rule\\]\\]){0,20}",
    ) {
        prop_assert_eq!(parse(&Tuning { rules: rules.clone() }.to_toml(&heading)), rules);
    }
}
