//! One rank's edges in a process topology.

use std::collections::HashMap;

/// One block's way to or from a neighbour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    /// `None` is `MPI_PROC_NULL`.
    pub peer: Option<usize>,
    /// Tells apart the edges between one pair of ranks; the same at both ends.
    pub step: u16,
}

pub struct Neighbors {
    pub sources: Vec<Edge>,
    pub destinations: Vec<Edge>,
    /// The indices of the edges from and to other ranks. All ranks sort them by one order of the topology's edges, so
    /// the first edge that is unfinished anywhere is under way at both of its ends, however few are started at once.
    pub(crate) receive_order: Vec<usize>,
    pub(crate) send_order: Vec<usize>,
    /// The source and destination index of each edge from this rank to itself.
    pub(crate) loops: Vec<(usize, usize)>,
    /// Some pair has more edges than there are steps, so edges must go one at a time.
    pub(crate) steps_repeat: bool,
}

impl Neighbors {
    pub(super) fn new(
        rank: usize,
        size: usize,
        sources: &[Option<usize>],
        destinations: &[Option<usize>],
        cartesian: bool,
    ) -> Neighbors {
        // What is sent towards -1 arrives from +1, also where a dimension of size 1 or 2 makes them one rank.
        let (arrivals, departures) = if cartesian {
            ((0..sources.len()).map(|slot| slot ^ 1).collect(), (0..destinations.len()).collect())
        } else {
            (occurrences(sources), occurrences(destinations))
        };
        let mut receive_order = sorted(sources, &arrivals, |peer| (rank + size - peer) % size);
        let mut send_order = sorted(destinations, &departures, |peer| (peer + size - rank) % size);
        let from_self = receive_order.extract_if(.., |&mut index| sources[index] == Some(rank)).collect::<Vec<_>>();
        let to_self = send_order.extract_if(.., |&mut index| destinations[index] == Some(rank)).collect::<Vec<_>>();
        Neighbors {
            sources: edges(sources, &arrivals),
            destinations: edges(destinations, &departures),
            receive_order,
            send_order,
            loops: from_self.into_iter().zip(to_self).collect(),
            steps_repeat: arrivals.iter().chain(&departures).any(|&number| number > usize::from(u16::MAX)),
        }
    }
}

/// For each entry, how many equal ones come before it: duplicate edges match in list order.
fn occurrences(peers: &[Option<usize>]) -> Vec<usize> {
    let mut seen = HashMap::new();
    peers.iter().map(|peer| *seen.entry(peer).and_modify(|count| *count += 1).or_insert(0)).collect()
}

fn sorted(peers: &[Option<usize>], numbers: &[usize], distance: impl Fn(usize) -> usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..peers.len()).filter(|&index| peers[index].is_some()).collect();
    order.sort_unstable_by_key(|&index| (peers[index].map(&distance), numbers[index]));
    order
}

fn edges(peers: &[Option<usize>], numbers: &[usize]) -> Vec<Edge> {
    peers.iter().zip(numbers).map(|(&peer, &number)| Edge { peer, step: number as u16 }).collect()
}
