//! A team's ranks, grouped by node, NUMA domain and last-level cache.

use std::collections::HashMap;
use std::hash::Hash;
use std::ops::Range;

use super::Place;

/// Gives each rank a *position*, such that those of every group are consecutive. Groups go in the order of their
/// lowest ranks. *Bounds* are the first position of each of some groups, and the end of the last.
pub(crate) struct Hierarchy {
    /// The rank at each position, and the reverse.
    order: Box<[u32]>,
    positions: Box<[u32]>,
    in_rank_order: bool,
    leaders: Box<[u32]>,
    node_bounds: Box<[u32]>,
    own_position: usize,
    node: usize,
    numa_bounds: Box<[u32]>,
    cache_bounds: Box<[u32]>,
    cache_positions: Range<usize>,
}

impl Hierarchy {
    pub(super) fn new(rank: usize, places: &[Place]) -> Hierarchy {
        let nodes = lowest_ranks(places, |place| place.node);
        let numas = lowest_ranks(places, |place| (place.node, place.numa));
        let caches = lowest_ranks(places, |place| place);
        let mut order: Box<[u32]> = (0..places.len() as u32).collect();
        order.sort_by_key(|&rank| [&nodes, &numas, &caches].map(|groups| groups[rank as usize]));
        let mut positions = order.clone();
        for (position, &rank) in order.iter().enumerate() {
            positions[rank as usize] = position as u32;
        }

        // The bounds of the groups within `outer`, with the index and the positions of this rank's.
        let divide = |outer: Range<usize>, groups: &[u32]| {
            let firsts = outer.clone().filter(|&position| groups[order[position] as usize] == order[position]);
            let bounds: Box<[u32]> = firsts.chain([outer.end]).map(|position| position as u32).collect();
            let own = bounds.partition_point(|&bound| bound <= positions[rank]) - 1;
            (own, bounds[own] as usize..bounds[own + 1] as usize, bounds)
        };
        let (node, node_positions, node_bounds) = divide(0..places.len(), &nodes);
        let (_, numa_positions, numa_bounds) = divide(node_positions, &numas);
        let (_, cache_positions, cache_bounds) = divide(numa_positions, &caches);
        Hierarchy {
            in_rank_order: order.is_sorted(),
            leaders: node_bounds.windows(2).map(|node| order[node[0] as usize]).collect(),
            own_position: positions[rank] as usize,
            order,
            positions,
            node_bounds,
            node,
            numa_bounds,
            cache_bounds,
            cache_positions,
        }
    }

    pub fn order(&self) -> &[u32] {
        &self.order
    }

    pub fn rank_at(&self, position: usize) -> usize {
        self.order[position] as usize
    }

    pub fn position(&self, rank: usize) -> usize {
        self.positions[rank] as usize
    }

    pub fn own_position(&self) -> usize {
        self.own_position
    }

    /// Whether every rank's position is its number.
    pub fn in_rank_order(&self) -> bool {
        self.in_rank_order
    }

    /// The first rank of each node.
    pub fn leaders(&self) -> &[u32] {
        &self.leaders
    }

    /// This rank's node.
    pub fn node(&self) -> usize {
        self.node
    }

    pub fn node_of(&self, rank: usize) -> usize {
        self.node_bounds.partition_point(|&bound| bound <= self.positions[rank]) - 1
    }

    pub fn node_positions(&self, node: usize) -> Range<usize> {
        self.positions_of_nodes(node..node + 1)
    }

    pub fn positions_of_nodes(&self, nodes: Range<usize>) -> Range<usize> {
        self.node_bounds[nodes.start] as usize..self.node_bounds[nodes.end] as usize
    }

    pub fn node_bounds(&self) -> &[u32] {
        &self.node_bounds
    }

    /// Of the NUMA domains in this rank's node.
    pub fn numa_bounds(&self) -> &[u32] {
        &self.numa_bounds
    }

    /// Of the caches in this rank's NUMA domain.
    pub fn cache_bounds(&self) -> &[u32] {
        &self.cache_bounds
    }

    /// Of the ranks that share this one's cache.
    pub fn cache_positions(&self) -> Range<usize> {
        self.cache_positions.clone()
    }
}

/// For each rank, the lowest one in its group.
fn lowest_ranks<Group: Eq + Hash>(places: &[Place], group: impl Fn(Place) -> Group) -> Vec<u32> {
    let mut first_seen = HashMap::new();
    let mut lowest = Vec::with_capacity(places.len());
    for run in places.chunk_by(|&a, &b| group(a) == group(b)) {
        let first = *first_seen.entry(group(run[0])).or_insert(lowest.len() as u32);
        lowest.resize(lowest.len() + run.len(), first);
    }
    lowest
}
