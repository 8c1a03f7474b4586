//! Reading choices, and the choices that the catalog makes itself.

use oxcoll_coll::sim::{InPlace, Operation, Scenario, Team};
use oxcoll_coll::{Choice, Place, Query, catalog};
use oxcoll_config::Collective::{self, *};
use oxcoll_config::Form;

fn float_sum(team: &Team, collective: Collective, count: usize) -> Scenario<'_> {
    let any = catalog::of(collective).next().unwrap().with_defaults();
    Scenario { operation: Operation::FloatSum, ..Scenario::new(team, any, count) }
}

#[test]
fn reads_choices_as_people_type_them() {
    let read = |text| catalog::parse(Bcast, text).unwrap();
    assert_eq!(read(" KNomial : Radix = 4 ").to_string(), "knomial:radix=4");
    assert_eq!(read("knomial:radix=2").to_string(), "knomial");
    assert_eq!(read("Scatter-Ring").to_string(), "scatter_ring");
    assert_eq!(read("hierarchical:host=yes, segment=16KiB"), read("hierarchical:segment=16384,host=1"));
}

#[test]
fn reads_what_it_writes() {
    for row in catalog::all() {
        let most: String =
            row.parameters.iter().map(|known| format!("{}={},", known.name, known.range.end())).collect();
        let choice: Choice = catalog::parse(row.collective, &format!("{}:{most}", row.name)).unwrap();
        assert!(std::ptr::eq(choice.algorithm, row), "{} has two rows named {}", row.collective, row.name);
        assert_eq!(catalog::parse(row.collective, &choice.to_string()), Ok(choice));
        assert!(row.parameters.iter().all(|parameter| parameter.range.contains(&parameter.default)));
    }
}

#[test]
fn names_the_cause_of_a_bad_choice() {
    for (text, cause) in [
        ("bruck", "bcast has no algorithm \"bruck\"; it has knomial, linear"),
        ("knomial:window=2", "knomial has no parameter \"window\"; it has radix"),
        ("linear:radix=2", "it has none"),
        ("knomial:4", "\"4\" is not of the form name=value"),
        ("knomial:radix=1", "radix must be from 2 to 16, not \"1\""),
        ("knomial:radix=2,radix=4", "radix is given twice"),
        ("pipeline:segment=0", "segment must be from 1"),
    ] {
        let error = catalog::parse(Bcast, text).unwrap_err().to_string();
        assert!(error.contains(cause), "{text}: {error}");
    }
}

#[test]
fn the_last_resort_applies_to_every_call() {
    for team in [Team::on_one_node(1), Team::on_one_node(6), Team::inter(2, 3)] {
        for (collective, form) in Collective::ALL.into_iter().flat_map(|each| Form::ALL.map(|form| (each, form))) {
            let scenario = Scenario { operation: Operation::Ordered, ..float_sum(&team, collective, 1000) };
            let query = Query { form, ..scenario.query() };
            if !(query.inter && (collective.is_neighbor() || matches!(collective, Scan | Exscan))) {
                assert_eq!(catalog::last_resort(&query).algorithm.unmet(&query), None, "{query:?}");
            }
        }
    }
}

#[test]
fn reproducible_bits_depend_only_on_the_number_of_ranks() {
    const SHORT: usize = 50;
    for (collective, ranks) in [Reduce, Allreduce, Scan, Exscan].into_iter().flat_map(|each| [(each, 7), (each, 12)]) {
        let bits = |run: usize| {
            let place = |rank| Place { node: (rank % (run + 1)) as u32, ..Place::default() };
            let team = Team::intra((0..ranks).map(place).collect());
            let mut scenario = float_sum(&team, collective, SHORT << run);
            scenario.choice = catalog::reproducible(&Query { form: Form::ALL[run % 3], ..scenario.query() });
            (scenario.root, scenario.seed, scenario.in_place) = (run, run as u64, InPlace::Mixed);
            let results = scenario.shuffle().unwrap().results;
            results.iter().flat_map(|result| result.iter().take(SHORT).copied()).collect::<Vec<_>>()
        };
        let first = bits(0);
        assert!((1..7).all(|run| bits(run) == first), "{collective} on {ranks} ranks");
    }
}

#[test]
fn a_reproducible_reduce_scatter_has_the_bits_of_an_allreduce() {
    for ranks in [3, 7, 12] {
        let team = Team::on_one_node(ranks);
        let results = |collective, count, seed| {
            let scenario = Scenario { seed, ..float_sum(&team, collective, count) };
            Scenario { choice: catalog::reproducible(&scenario.query()), ..scenario }.shuffle().unwrap().results
        };
        let whole = results(Allreduce, 20 * ranks, 0).remove(0);
        assert_eq!(results(ReduceScatterBlock, 20, 1).concat(), whole);
        assert!((0..5).all(|seed| results(ReduceScatter, 20, seed).concat() == whole));
    }
}

#[test]
fn long_and_short_allreduces_have_the_same_bits() {
    for ranks in [5, 8, 13] {
        let team = Team::on_one_node(ranks);
        let bits = |text| {
            let choice = catalog::parse(Allreduce, text).unwrap();
            Scenario { choice, ..float_sum(&team, Allreduce, 300) }.shuffle().unwrap().results
        };
        assert_eq!(bits("recursive_doubling"), bits("reduce_scatter_allgather:segment=500"));
        assert_ne!(bits("recursive_doubling"), bits("ring"), "the input does not tell orders apart");
    }
}
