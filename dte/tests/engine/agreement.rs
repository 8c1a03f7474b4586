//! Bounds and packed bytes beside Open MPI and MPICH. Where a host departs from the standard, the way is named here.

use std::collections::BTreeMap;

use oxcoll_dte::{Combiner, View};

use crate::host::{COMPILERS, Host};
use crate::model::TypeMap;
use crate::random::Generator;
use crate::recipe::{Constructor, Recipe};

const TYPES: usize = 10_000;
const ITEMS: usize = 2;
/// Items lie around the middle of this much memory.
const MEMORY: usize = 8 << 20;

fn any_part(recipe: &Recipe, test: &impl Fn(&Recipe) -> bool) -> bool {
    test(recipe) || recipe.inner.iter().any(|inner| any_part(inner, test))
}

fn is_empty(recipe: &Recipe) -> bool {
    TypeMap::of(recipe).size() == 0
}

/// Why the host cannot serve as a witness for this type.
fn host_fault(is_open_mpi: bool, recipe: &Recipe) -> Option<&'static str> {
    let inner_extent = |part: &Recipe| TypeMap::of(&part.inner[0]).extent;
    let steps_one_byte_back = |part: &Recipe| match part.constructor {
        Constructor::Vector { stride, in_bytes, .. }
            if stride * if in_bytes { 1 } else { inner_extent(part) } == -1 =>
        {
            true
        }
        _ => TypeMap::of(part).extent == -1,
    };
    let is_backward_darray =
        |part: &Recipe| matches!(part.constructor, Constructor::Darray { .. }) && inner_extent(part) <= 0;
    let has_backward_member = |part: &Recipe| {
        matches!(part.constructor, Constructor::Struct { .. })
            && part.inner.iter().any(|member| TypeMap::of(member).extent < 0)
    };
    if any_part(recipe, &is_empty) {
        Some("an empty type: both give it bounds of their own, MPICH divides by its size and Open MPI misplaces items")
    } else if !is_open_mpi && any_part(recipe, &has_backward_member) {
        Some("a struct with a member of negative extent, whose items MPICH may not pack at the extent it reports")
    } else if is_open_mpi && any_part(recipe, &steps_one_byte_back) {
        Some("a step of -1 bytes, which Open MPI reads as the default step")
    } else if is_open_mpi && any_part(recipe, &is_backward_darray) {
        Some("a darray of a type whose extent is not positive, which Open MPI refuses")
    } else {
        None
    }
}

/// How the innermost part on which the host and the standard disagree differs.
fn bounds_departure(host: &Host, is_open_mpi: bool, recipe: &Recipe) -> Option<&'static str> {
    if let Some(departure) = recipe.inner.iter().find_map(|inner| bounds_departure(host, is_open_mpi, inner)) {
        return Some(departure);
    }
    let map = TypeMap::of(recipe);
    let bounds @ [size, lb, extent, true_lb, true_extent] = host.make(recipe).mock.entries.last().unwrap().bounds;
    let is_resized = |part: &Recipe| {
        matches!(part.constructor.combiner(), Combiner::Resized | Combiner::Subarray | Combiner::Darray)
    };
    let has_true_bounds = (true_lb, true_extent) == (map.true_lb(), map.true_extent());
    assert_eq!(size, map.size(), "{recipe:?}");
    Some(match recipe.constructor.combiner() {
        _ if (lb, extent) == (map.lb, map.extent) && has_true_bounds => return None,
        Combiner::Darray if !is_open_mpi && (lb, extent) == (map.lb, map.extent) => {
            "MPICH widens a darray's true bounds"
        }
        Combiner::Struct if !is_open_mpi && has_true_bounds && any_part(recipe, &is_resized) => {
            "in a struct, MPICH's resized bounds are not sticky"
        }
        Combiner::Struct
            if !is_open_mpi && has_true_bounds && lb == map.lb && (map.extent - 7..map.extent).contains(&extent) =>
        {
            "MPICH does not pad a struct of one element type"
        }
        Combiner::Struct | Combiner::Hvector | Combiner::Hindexed | Combiner::HindexedBlock
            if is_open_mpi
                && has_true_bounds
                && lb == map.lb
                && extent > map.extent
                && !any_part(recipe, &is_resized) =>
        {
            "Open MPI pads every type, after each block"
        }
        _ => panic!(
            "the host's bounds {bounds:?} differ in an unknown way from lb {} and extent {}: {recipe:?}",
            map.lb, map.extent
        ),
    })
}

#[test]
fn random_types_agree_with_both_hosts() {
    let mut memory = vec![0; MEMORY];
    fastrand::Rng::with_seed(0).fill(&mut memory);
    let middle = memory[MEMORY / 2..].as_mut_ptr();
    for (host, compiler) in COMPILERS.map(Host::start).iter().zip(COMPILERS) {
        let is_open_mpi = compiler.ends_with("openmpi");
        let mut tally = BTreeMap::new();
        let mut count = |what: &'static str| *tally.entry(what).or_insert(0) += 1;
        let recipes = (0..).map(|seed| Generator::new(seed, seed % 2 == 0).recipe());
        let mut faults = Vec::new();
        let sound = recipes.filter(|recipe| host_fault(is_open_mpi, recipe).map(|fault| faults.push(fault)).is_none());
        for recipe in sound.take(TYPES) {
            count(bounds_departure(host, is_open_mpi, &recipe).unwrap_or("the standard's bounds"));

            let made = host.make(&recipe);
            let datatype = made.translate();
            let bounds =
                [datatype.size() as i64, datatype.lb(), datatype.extent(), datatype.true_lb(), datatype.true_extent()];
            assert_eq!(bounds, made.mock.entries.last().unwrap().bounds, "{compiler}: {recipe:?}");
            let reach = datatype.true_lb().abs() + datatype.true_extent() + ITEMS as i64 * datatype.extent().abs();
            assert!(reach < MEMORY as i64 / 2);
            let (mut ours, mut theirs) = (vec![0; ITEMS * datatype.size()], vec![0; ITEMS * datatype.size()]);
            // SAFETY: the items lie inside `memory`, and `theirs` holds their bytes.
            unsafe {
                View::new(middle, &datatype, ITEMS).pack(&mut ours);
                (host.pack)(made.handle, ITEMS as i32, middle, theirs.as_mut_ptr(), theirs.len() as i32);
            }
            assert!(ours == theirs, "{compiler} packs other bytes: {recipe:?}");
        }
        faults.into_iter().for_each(count);
        println!("{compiler}: {tally:#?}");
    }
}
