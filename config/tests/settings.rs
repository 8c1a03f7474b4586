//! Environment variables, as people type them.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use oxcoll_config::Collective::{Allreduce, Alltoall, Bcast, ReduceScatter, ReduceScatterBlock};
use oxcoll_config::Form::{Blocking, Nonblocking, Persistent};
use oxcoll_config::{Loaded, OffloadMode, ReportTo, Settings, Variable, format_bytes, parse_bytes};

fn load(pairs: &[(&str, &str)]) -> Loaded {
    Settings::from_pairs(pairs.iter().copied()).unwrap_or_else(|error| panic!("{error}"))
}

fn settings(pairs: &[(&str, &str)]) -> Settings {
    let loaded = load(pairs);
    assert_eq!(loaded.notes, [""; 0]);
    loaded.settings
}

fn refusal(pairs: &[(&str, &str)]) -> String {
    Settings::from_pairs(pairs.iter().copied()).expect_err(pairs[0].1).to_string()
}

#[test]
fn every_default_can_be_typed() {
    for variable in Variable::all() {
        let name = variable.name().replace("<COLLECTIVE>", "BCAST");
        let loaded = settings(&[(&name, &variable.default_value())]);
        assert_eq!(variable.value(&loaded), variable.default_value(), "{name}");
        assert_eq!(loaded.for_call(Bcast, Blocking), Settings::default().for_call(Bcast, Blocking), "{name}");
    }
}

#[test]
fn other_and_empty_variables_change_nothing() {
    assert_eq!(settings(&[("PATH", "/bin"), ("OXCOLL_CHECK", " "), ("OXCOLL_TEST_SEED", "1")]), Settings::default());
}

#[test]
fn sizes_take_any_usual_unit() {
    for text in ["65536", "64k", "64K", "64KiB", "64kb", " 64 KB\r", "0.0625M", "65536B"] {
        assert_eq!(parse_bytes(text), Ok(65536), "{text}");
    }
    for text in ["", "k", "-1", "64.000", "1,5k", "1.3k", "1e3", "64kk", "1.2.3k", "99999999T", "18446744073709551616"]
    {
        assert!(parse_bytes(text).is_err(), "{text}");
    }
    for bytes in [0, 1, 1023, 1024, 1536, 3 << 20, 1 << 40, usize::MAX - 1, usize::MAX] {
        assert_eq!(parse_bytes(&format_bytes(bytes)), Ok(bytes));
    }
}

#[test]
fn values_take_any_usual_spelling() {
    for (yes, no) in [("1", "0"), ("on", "OFF"), ("Yes", "no"), ("TRUE", "false\r")] {
        assert!(settings(&[("OXCOLL_CHECK", yes)]).check);
        assert!(!settings(&[("OXCOLL_SHARED_MEMORY", no)]).shared_memory);
        assert_eq!(settings(&[("OXCOLL_OFFLOAD", no)]).offload, OffloadMode::Off);
        assert_eq!(settings(&[("OXCOLL_REPORT", yes)]).report, Some(ReportTo::Stderr));
    }
    for (text, millis) in [("30", 30_000), ("0.5", 500), ("250ms", 250), ("2 min", 120_000), ("1H", 3_600_000)] {
        assert_eq!(settings(&[("OXCOLL_TIMEOUT", text)]).timeout, Some(Duration::from_millis(millis)));
    }
    assert_eq!(settings(&[("OXCOLL_TIMEOUT", "0.0")]).timeout, None);
    assert_eq!(settings(&[("OXCOLL_PKEY", "0x8001")]).adapter.pkey, Some(0x8001));
    assert_eq!(settings(&[("OXCOLL_LOG", "Warn, oxcoll=DEBUG")]).log.unwrap(), "warn,oxcoll=debug");
    let forced = settings(&[("OXCOLL_bcast_ALGORITHM", "KNomial: Radix = 4")]);
    assert_eq!(forced.for_call(Bcast, Persistent).algorithm.unwrap().value, "knomial:radix=4");
    let devices = settings(&[("OXCOLL_DEVICE", "mlx5_0:1, rocep1s0")]).adapter.devices;
    let devices: Vec<_> = devices.iter().map(|device| (device.name.as_str(), device.port)).collect();
    assert_eq!(devices, [("mlx5_0", Some(1)), ("rocep1s0", None)]);
}

#[test]
fn a_bad_value_names_the_variable_the_value_and_what_is_allowed() {
    let cases = [
        ("OXCOLL_ENABLE", "maybe", "on or off"),
        ("OXCOLL_OFFLOAD", "always", "off, auto, expect or require"),
        ("OXCOLL_IBCAST_OFFLOAD_MIN_BYTES", "4 pages", "such as 4096, 64k"),
        ("OXCOLL_RANKS_PER_NODE", "0", "from 1 to 2147483647"),
        ("OXCOLL_SERVICE_LEVEL", "16", "from 0 to 15"),
        ("OXCOLL_DEVICE", "mlx5_0:0", "ports from 1 to 255"),
        ("OXCOLL_COLLECTIVES", "bcast,alreduce", "did you mean allreduce?"),
        ("OXCOLL_LOG", "verbose", "off, error, warn, info, debug or trace"),
        ("OXCOLL_LOG", "oxcoll=loud", "off, error, warn, info, debug or trace"),
        ("OXCOLL_TIMEOUT", "-3", "seconds"),
        ("OXCOLL_TIMEOUT", "99999999999999999999999", "up to a year"),
        ("OXCOLL_INJECT", "map@first", "point@0"),
        ("OXCOLL_REPORT", "stdout", "stderr or a file"),
    ];
    for (name, value, allowed) in cases {
        let message = refusal(&[(name, value)]);
        assert!(message.starts_with(&format!("{name}=\"{value}\": ")) && message.contains(allowed), "{message}");
    }
}

#[test]
fn turning_oxcoll_off_works_beside_bad_settings() {
    let loaded = load(&[("OXCOLL_ENABLE", "0"), ("OXCOLL_CHECK", "maybe"), ("OXCOLL_TUNING_FILE", "/absent")]);
    assert!(!loaded.settings.enable);
    assert!(loaded.notes[0].contains("OXCOLL_CHECK"));
}

#[test]
fn only_paths_may_be_other_than_utf_8() {
    let name = OsStr::from_bytes(b"r\xe9sum\xe9 %j.json");
    let loaded = Settings::from_pairs([("OXCOLL_REPORT", name)]).unwrap();
    assert_eq!(loaded.settings.report, Some(ReportTo::File(name.into())));
    assert!(Settings::from_pairs([("OXCOLL_DEVICE", name)]).unwrap_err().to_string().contains("UTF-8"));
}

#[test]
fn an_unknown_variable_gets_one_note_with_the_nearest_name() {
    let cases = [
        ("OXCOLL_ENABLED", "OXCOLL_ENABLE"),
        ("OXCOLL_TUNINGFILE", "OXCOLL_TUNING_FILE"),
        ("OXCOLL_ALREDUCE_ALGORITHM", "OXCOLL_ALLREDUCE_ALGORITHM"),
        ("OXCOLL_IBCAST_OFLOAD", "OXCOLL_IBCAST_OFFLOAD"),
        ("OXCOLL_REDUCE_SCATTER_ALGO", "OXCOLL_REDUCE_SCATTER_ALGORITHM"),
        ("OXCOLL_MIN_BYTES", "OXCOLL_OFFLOAD_MIN_BYTES"),
    ];
    for (typed, meant) in cases {
        let loaded = load(&[(typed, "1")]);
        assert_eq!(loaded.notes, [format!("{typed} is not a setting and is ignored; did you mean {meant}?")]);
        assert_eq!(loaded.settings, Settings::default());
    }
    assert!(load(&[("OXCOLL_ZZZ", "1")]).notes[0].ends_with("`oxcoll info` lists them"));
}

#[test]
fn the_narrower_variable_wins() {
    let settings = settings(&[
        ("OXCOLL_OFFLOAD", "off"),
        ("OXCOLL_BCAST_INIT_OFFLOAD", "require"),
        ("OXCOLL_OFFLOAD_MIN_BYTES", "1"),
        ("OXCOLL_BCAST_OFFLOAD_MIN_BYTES", "2"),
        ("OXCOLL_IBCAST_OFFLOAD_MIN_BYTES", "3"),
        ("OXCOLL_REDUCE_SCATTER_BLOCK_BLOCKING_OFFLOAD_MIN_BLOCK", "4"),
        ("OXCOLL_ALLREDUCE_ALGORITHM", "ring"),
        ("OXCOLL_IALLREDUCE_ALGORITHM", "auto"),
    ]);
    let min_bytes = |collective, form| settings.for_call(collective, form).min_bytes.unwrap().value;
    assert_eq!([min_bytes(Alltoall, Blocking), min_bytes(Bcast, Persistent), min_bytes(Bcast, Nonblocking)], [1, 2, 3]);
    assert_eq!(settings.for_call(Bcast, Blocking).offload.value, OffloadMode::Off);
    assert_eq!(settings.for_call(Bcast, Persistent).offload.value, OffloadMode::Require);
    assert_eq!(settings.strongest_offload(), OffloadMode::Require);
    assert_eq!(settings.for_call(ReduceScatterBlock, Blocking).min_block, 4);
    assert_eq!(settings.for_call(ReduceScatter, Blocking).min_block, settings.adapter.min_block);
    assert_eq!(settings.for_call(Allreduce, Blocking).algorithm.unwrap().value, "ring");
    assert_eq!(settings.for_call(Allreduce, Nonblocking).algorithm, None);
}

#[test]
fn a_minimum_above_its_maximum_is_refused() {
    let message = refusal(&[("OXCOLL_OFFLOAD_MIN_BYTES", "8k"), ("OXCOLL_IBCAST_OFFLOAD_MAX_BYTES", "8191")]);
    assert!(message.starts_with("OXCOLL_OFFLOAD_MIN_BYTES=8KiB is above OXCOLL_IBCAST_OFFLOAD_MAX_BYTES=8191"));
    settings(&[("OXCOLL_OFFLOAD_MIN_BYTES", "8k"), ("OXCOLL_OFFLOAD_MAX_BYTES", "8192")]);
}

#[test]
fn collectives_are_listed_or_left_out() {
    let served = |text| settings(&[("OXCOLL_COLLECTIVES", text)]).collectives;
    assert!(served("-alltoall").contains(Bcast, Persistent) && !served("-alltoall").contains(Alltoall, Persistent));
    assert!(served("blocking").contains(Bcast, Blocking) && !served("blocking").contains(Bcast, Nonblocking));
    for (typed, canonical) in [
        ("ALL", "all"),
        ("none", "none"),
        ("MPI_Allreduce , Bcast", "bcast,allreduce"),
        ("all -alltoall -Ibcast", "-ibcast,-alltoall"),
        ("reduce-scatter,-persistent", "reduce_scatter_blocking,ireduce_scatter"),
    ] {
        assert_eq!(served(typed).to_string(), canonical);
        assert_eq!(served(canonical), served(typed));
    }
}

#[test]
fn hcoll_settings_hold_where_ours_are_not_set() {
    let theirs = [("HCOLL_MAIN_IB", "mlx5_1:2"), ("HCOLL_ML_DISABLE_BCAST", "1"), ("HCOLL_ML_DISABLE_IREDUCE", "0")];
    let loaded = load(&theirs);
    assert_eq!(loaded.settings.adapter.devices[0].to_string(), "mlx5_1:2");
    assert_eq!(loaded.settings.collectives.to_string(), "-bcast_blocking");
    let note = "taking HCOLL_MAIN_IB as OXCOLL_DEVICE=mlx5_1:2, \
                and HCOLL_ML_DISABLE_BCAST as OXCOLL_COLLECTIVES=-bcast_blocking";
    assert_eq!(loaded.notes, [note]);

    let ours = [("OXCOLL_DEVICE", "auto"), ("OXCOLL_COLLECTIVES", "all")];
    assert_eq!(settings(&[&theirs[..], &ours].concat()), Settings::default());
    assert!(load(&[("HCOLL_MAIN_IB", "mlx5_0:x")]).notes[0].contains("is ignored"));
}

#[test]
fn faults_are_injected_on_the_named_ranks() {
    let settings = settings(&[("OXCOLL_INJECT", "no-shm@2, panic")]);
    assert!(settings.injects("no-shm", 2) && settings.injects("panic", 7));
    assert!(!settings.injects("no-shm", 1) && !settings.injects("map", 2));
}

#[test]
fn ranks_are_compared_on_what_matters_and_not_on_spelling() {
    let folder = tempfile::tempdir().unwrap();
    let shared = |name: &str, rules: &str, pairs: &[(&str, &str)]| {
        let file = folder.path().join(name);
        std::fs::write(&file, format!("version = 1\n[[rule]]\n{rules}")).unwrap();
        settings(&[&[("OXCOLL_TUNING_FILE", file.to_str().unwrap())], pairs].concat()).shared()
    };
    let rule = "max_bytes = 1024\npath = 'host'";
    let pairs = [("OXCOLL_BCAST_OFFLOAD_MIN_BYTES", "4k"), ("OXCOLL_REPORT", "a.json")];
    let local = [
        ("OXCOLL_BCAST_OFFLOAD_MIN_BYTES", "4096"),
        ("OXCOLL_REPORT", "stderr"),
        ("OXCOLL_DEVICE", "mlx5_1"),
        ("OXCOLL_LOG", "debug"),
        ("OXCOLL_WAIT", "yield"),
        ("OXCOLL_INJECT", "map@1"),
        ("OXCOLL_CACHE_DIR", "/scratch"),
    ];
    let first = shared("a.toml", rule, &pairs);
    assert_eq!(first, shared("b.toml", "# copy\npath = 'HOST'\nmax_bytes = '1k'", &local));
    assert_ne!(first, shared("a.toml", &rule.replace("1024", "1025"), &pairs));
    assert_ne!(first, shared("a.toml", rule, &pairs[..1]));
    assert_ne!(first, shared("a.toml", rule, &pairs[1..]));
    assert_ne!(first, shared("a.toml", rule, &[pairs[0], pairs[1], ("OXCOLL_CHECK", "1")]));
}
