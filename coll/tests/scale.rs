//! The built-in rules on a simulated machine of 4,096 ranks.

use oxcoll_coll::catalog;
use oxcoll_coll::select::{Adapter, Selector};
use oxcoll_coll::sim::{Machine, Scenario};
use oxcoll_config::Collective::{Allgather, Allreduce, Barrier, Bcast, Reduce};
use oxcoll_config::Settings;

#[test]
fn is_right_and_within_twice_the_lower_bound() {
    let machine = Machine::cluster(64, 64);
    let (team, selector) = (machine.team(), Selector::new(&Settings::default(), Adapter::Usable).unwrap());
    let mut too_slow = Vec::new();
    for collective in [Barrier, Bcast, Reduce, Allreduce, Allgather] {
        let blocks = if collective == Allgather { machine.ranks() } else { 1 };
        for block_bytes in if collective == Barrier { vec![0] } else { vec![8, (16 << 20) / blocks] } {
            let any = catalog::of(collective).next().unwrap().with_defaults();
            let mut scenario = Scenario::new(&team, any, block_bytes / 4);
            scenario.choice = selector.decide(&scenario.query()).choice.unwrap();
            let time = scenario.time(&machine).unwrap().nanoseconds;
            let ratio = time / machine.lower_bound(collective, block_bytes * blocks).unwrap();
            if !(1.0..=2.0).contains(&ratio) {
                too_slow.push(format!("{:?} on {block_bytes} bytes takes {ratio:.2} times the bound", scenario.choice));
            }
        }
    }
    assert!(too_slow.is_empty(), "{too_slow:#?}");
}

#[test]
fn no_algorithm_beats_the_lower_bound() {
    for machine in [(1, 2), (1, 40), (2, 1), (8, 1), (2, 8), (5, 3)].map(|(nodes, each)| Machine::cluster(nodes, each))
    {
        let team = machine.team();
        for (row, count) in catalog::all().flat_map(|row| [(row, 1), (row, 1000), (row, 100_000)]) {
            let scenario = Scenario::new(&team, row.with_defaults(), count);
            let blocks = if row.collective == Allgather { machine.ranks() } else { 1 };
            let bound = machine.lower_bound(row.collective, 4 * count * blocks);
            if let Some(bound) = bound.filter(|_| row.unmet(&scenario.query()).is_none()) {
                let time = scenario.time(&machine).unwrap().nanoseconds;
                assert!(
                    time >= bound * 0.999_999,
                    "{:?}, {count} items: {time} < {bound} on {machine:?}",
                    scenario.choice
                );
            }
        }
    }
}
