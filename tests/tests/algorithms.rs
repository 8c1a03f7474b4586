//! Each algorithm of the catalog, forced, over the real transports.

use oxcoll_coll::{Algorithm, Restriction, catalog};
use oxcoll_config::Collective;
use oxcoll_tests::{Host, hosts};

/// Sets of algorithms with at most one for each collective, which together hold all that need no adapter.
fn launches(kind: Restriction) -> Vec<Vec<&'static Algorithm>> {
    let nth = |collective, index| {
        catalog::of(collective).filter(|row| row.restrictions.contains(&kind) && !row.needs_adapter()).nth(index)
    };
    let launch = |index| Collective::ALL.into_iter().filter_map(|collective| nth(collective, index)).collect();
    (0..).map(launch).take_while(|launch: &Vec<_>| !launch.is_empty()).collect()
}

fn run_forced(host: &Host, ranks: usize, per_node: usize, comms: &str, algorithms: &[&Algorithm]) {
    let names: Vec<_> = algorithms.iter().map(|algorithm| algorithm.collective.name()).collect();
    let mut job = host
        .job("collectives", ranks)
        .args([&format!("only={}", names.join(",")), comms, "rounds=6", "max_bytes=400000", "seed=4"])
        .args((per_node < ranks).then(|| host.forms_between_nodes()))
        .set("OXCOLL_RANKS_PER_NODE", per_node)
        // Some calls meet a restriction of the forced algorithm, and get another one.
        .set("OXCOLL_FALLBACK", "silent");
    for algorithm in algorithms {
        job = job.set(&format!("OXCOLL_{}_ALGORITHM", algorithm.collective.name().to_uppercase()), algorithm.name);
    }
    let report = job.run_served().report();
    for algorithm in algorithms {
        let rows = report.rows(algorithm.collective.name(), "blocking");
        let ran = rows
            .iter()
            .any(|row| row.algorithm.as_deref().and_then(|text| text.split(':').next()) == Some(algorithm.name));
        let applies = ranks.is_power_of_two() || !algorithm.restrictions.contains(&Restriction::PowerOfTwo);
        assert_eq!(ran, applies, "{host}: {} {} on {ranks} ranks: {rows:#?}", algorithm.collective, algorithm.name);
    }
}

/// The hosts take the placements in turn, since the algorithms do not depend on the host.
#[test]
fn every_algorithm_within_a_group() {
    for (index, algorithms) in launches(Restriction::Intra).iter().enumerate() {
        for (turn, (ranks, per_node)) in [(4, 4), (5, 2)].into_iter().enumerate() {
            run_forced(&hosts()[(index + turn) % hosts().len()], ranks, per_node, "comms=world,dist_graph", algorithms);
        }
    }
}

#[test]
fn every_algorithm_between_two_groups() {
    for algorithms in launches(Restriction::Inter) {
        for host in hosts() {
            run_forced(host, 5, 5, "comms=inter", &algorithms);
        }
    }
}

#[test]
fn a_forced_algorithm_that_does_not_apply_follows_the_fallback_setting() {
    for host in hosts() {
        let job = || {
            let job = host.job("collectives", 3).args(["only=allgather", "comms=world", "rounds=3"]);
            job.set("OXCOLL_ALLGATHER_ALGORITHM", "recursive_doubling")
        };
        job().run_failing().assert_says(&["recursive_doubling", "power-of-two"]);
        job().set("OXCOLL_FALLBACK", "print").run_served().assert_says(&["recursive_doubling", "power-of-two"]);
    }
}
