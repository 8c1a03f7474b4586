//! Times that no algorithm can beat on a `Machine`. docs/simulator.md gives the argument.

use oxcoll_config::Collective;

use super::{Level, Machine};

impl Machine {
    /// In nanoseconds, for a barrier, or for a bcast, reduce, allreduce or allgather whose result has `bytes` bytes.
    pub fn lower_bound(&self, collective: Collective, bytes: usize) -> Option<f64> {
        let (ranks, nodes, bytes) = (self.ranks() as f64, self.nodes as f64, bytes as f64);
        let (others, other_nodes) = (1.0 - 1.0 / ranks, 1.0 - 1.0 / nodes);
        let flow = match collective {
            Collective::Barrier => 0.0,
            Collective::Bcast | Collective::Reduce if self.nodes > 1 => hop(&self.network) + self.intake(bytes, bytes),
            Collective::Bcast | Collective::Reduce => self.intake(others * bytes, 0.0),
            Collective::Allreduce => self.intake(2.0 * others * bytes, 2.0 * other_nodes * bytes),
            Collective::Allgather if self.nodes > 1 => {
                let remote = other_nodes * bytes;
                (hop(&self.network) + self.intake(remote, remote)).max(self.intake(others * bytes, remote))
            }
            Collective::Allgather => self.intake(others * bytes, 0.0),
            _ => return None,
        };
        Some(flow.max(self.news_time()))
    }

    /// The time for each rank of a node to take in `by_rank` bytes on average, `by_network` of them through the node's
    /// port, with all ports busy all the time.
    fn intake(&self, by_rank: f64, by_network: f64) -> f64 {
        let ranks = self.ranks_per_node as f64;
        let network_rate = if self.nodes > 1 { 1.0 / self.network.per_byte } else { 0.0 };
        let rate = ranks / self.nearest().per_byte + network_rate;
        (ranks * by_rank / rate).max(by_network * self.network.per_byte)
    }

    /// The time for news from one rank to reach all: first the last node, and then all of that node's ranks, which the
    /// network may go on informing meanwhile.
    fn news_time(&self) -> f64 {
        let (network, nearest) = (&self.network, self.nearest());
        let last_node = spread_time(self.nodes, hop(network), network.gap, None);
        let from_outside = (self.nodes > 1).then_some(network.gap);
        last_node + spread_time(self.ranks_per_node, hop(&nearest), nearest.overhead.max(nearest.gap), from_outside)
    }

    /// The best of each figure inside a node.
    fn nearest(&self) -> Level {
        let best = |figure: fn(&Level) -> f64| figure(&self.cache).min(figure(&self.numa)).min(figure(&self.node));
        Level {
            latency: best(|level| level.latency),
            overhead: best(|level| level.overhead),
            gap: best(|level| level.gap),
            per_byte: best(|level| level.per_byte),
        }
    }
}

fn hop(level: &Level) -> f64 {
    level.latency + 2.0 * level.overhead
}

/// The time for `count` parties to be informed if each that is tells another every `gap`, which is the best possible
/// (Karp, Sahay, Santos and Schauser). An outside source may inform one more every `outside_gap`.
fn spread_time(count: usize, hop: f64, gap: f64, outside_gap: Option<f64>) -> f64 {
    // For each source, when its next message would arrive, and how often it sends.
    let mut sources = vec![(hop, gap)];
    sources.extend(outside_gap.map(|gap| (gap, gap)));
    let mut now = 0.0;
    for _ in 1..count {
        let soonest = sources.iter_mut().min_by(|a, b| a.0.total_cmp(&b.0)).expect("there is a source");
        now = soonest.0;
        soonest.0 += soonest.1;
        sources.push((now + hop, gap));
    }
    now
}
