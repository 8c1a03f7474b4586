//! What all connections of a process share.

use std::sync::Arc;

use oxcoll_coll::Transport;
use oxcoll_config::Settings;

use crate::Unusable;
use crate::device::Port;
use crate::ibv::{Buffer, Result};
use crate::memory::Cache;

/// The faults that `OXCOLL_INJECT` asks of this rank.
pub struct Faults {
    pub connection: bool,
    pub unreachable: bool,
    pub queue_error: bool,
    pub multicast_join: bool,
}

pub struct Adapter {
    pub port: Port,
    pub rank: usize,
    pub host: Arc<dyn Transport>,
    /// `None` where none of the program's memory may be registered.
    pub cache: Option<Cache>,
    pub faults: Faults,
}

impl Adapter {
    pub fn open(settings: &Settings, rank: usize, host: Arc<dyn Transport>) -> std::result::Result<Adapter, Unusable> {
        let port = Port::open(settings, rank)?;
        let injects = |point| settings.injects(point, rank);
        // On an older kernel, registered pages are either hidden from a forked child or lost to the parent.
        let cache = (port.info.fork_safe && !injects("registration"))
            .then(|| Cache::new(&port.domain, port.info.on_demand_paging, !injects("unmap-watch")));
        let faults = Faults {
            connection: injects("connection"),
            unreachable: injects("unreachable"),
            queue_error: injects("queue-error"),
            multicast_join: injects("multicast-join"),
        };
        Ok(Adapter { port, rank, host, cache, faults })
    }

    /// Cached registrations give way to it.
    pub fn buffer(&self, len: usize, access: i32) -> Result<Buffer> {
        let attempt = || Buffer::new(&self.port.domain, len, access);
        attempt().or_else(|error| if self.cache.as_ref().is_some_and(Cache::release) { attempt() } else { Err(error) })
    }
}
