//! Registers the program's memory, and keeps a registration for as long as it is known to be right.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use rustix::process::{Resource, getrlimit};

use super::watch::Watch;
use crate::ibv::sys::*;
use crate::ibv::{Domain, Region};

const MOST_ENTRIES: usize = 256;
const MOST_BYTES: usize = 256 << 20;

/// What the adapter is to do with memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
}

pub struct Registration {
    pub region: Region,
    pages: Range<usize>,
    /// The message had gaps. They may be free memory that another thread is just discarding, so they serve nobody else.
    sparse: bool,
    on_demand: bool,
    stale: AtomicBool,
}

impl Registration {
    fn serves(&self, pages: &Range<usize>, sparse: bool) -> bool {
        match self.sparse {
            true => sparse && self.pages == *pages,
            false => self.pages.start <= pages.start && pages.end <= self.pages.end,
        }
    }
}

pub struct Cache {
    domain: Arc<Domain>,
    on_demand: bool,
    most_bytes: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The most recently used is last.
    entries: Vec<Arc<Registration>>,
    may_start_watch: bool,
    watch: Option<Arc<Watch>>,
    watched: Vec<Range<usize>>,
    changes_seen: usize,
}

impl Cache {
    pub fn new(domain: &Arc<Domain>, on_demand: bool, may_start_watch: bool) -> Cache {
        // Half of the limit stays for connections and for the host.
        let most_bytes = getrlimit(Resource::Memlock).current.map_or(MOST_BYTES, |it| MOST_BYTES.min(it as usize / 2));
        let state = Mutex::new(State { may_start_watch, ..State::default() });
        Cache { domain: domain.clone(), on_demand, most_bytes, state }
    }

    fn current(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        state.forget_changed();
        state
    }

    /// `None` where the kernel refuses: the memory has a hole, is read-only, or is past the locked-memory limit.
    pub fn register(&self, span: Range<usize>, sparse: bool, access: Access) -> Option<Arc<Registration>> {
        let page = rustix::param::page_size();
        let pages = span.start & !(page - 1)..span.end.checked_next_multiple_of(page)?;
        let mut state = self.current();
        if let Some(index) = state.entries.iter().rposition(|entry| entry.serves(&pages, sparse)) {
            state.entries[index..].rotate_left(1);
            return state.entries.last().cloned();
        }
        let watched = pages.len() <= self.most_bytes && state.watches(&pages);
        let on_demand = !watched && self.on_demand;
        let keep = (watched || on_demand) && state.make_room(pages.len(), self.most_bytes);
        let flags = match (keep, access) {
            (true, _) if on_demand => IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_ON_DEMAND,
            (true, _) => IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ,
            (false, Access::Read) => IBV_ACCESS_REMOTE_READ,
            (false, Access::Write) => IBV_ACCESS_LOCAL_WRITE,
        };
        let attempt = || Region::new(&self.domain, pages.clone(), flags);
        let region = attempt().or_else(|error| if state.drop_idle() { attempt() } else { Err(error) });
        let region = region.inspect_err(|error| log::debug!("{} bytes go through bounce buffers: {error}", span.len()));
        let registration =
            Arc::new(Registration { region: region.ok()?, pages, sparse, on_demand, stale: false.into() });
        log::trace!("registered {} bytes, {}", span.len(), if keep { "cached" } else { "not cached" });
        if keep {
            state.entries.push(registration.clone());
        }
        Some(registration)
    }

    /// Whether the pages of a registration that was held on to are known to have changed.
    pub fn is_stale(&self, registration: &Registration) -> bool {
        drop(self.current());
        registration.stale.load(Ordering::Relaxed)
    }

    /// Unpins what nobody is using. False if there was nothing.
    pub fn release(&self) -> bool {
        self.current().drop_idle()
    }
}

fn is_idle(entry: &Arc<Registration>) -> bool {
    Arc::strong_count(entry) == 1
}

impl State {
    fn forget_changed(&mut self) {
        let Some(watch) = &self.watch else { return };
        watch.changes(&mut self.changes_seen, |changed| {
            let apart = |range: &Range<usize>| range.end <= changed.start || changed.end <= range.start;
            self.watched.retain(apart);
            for entry in self.entries.extract_if(.., |entry| !entry.on_demand && !apart(&entry.pages)) {
                entry.stale.store(true, Ordering::Relaxed);
            }
        });
    }

    fn watches(&mut self, pages: &Range<usize>) -> bool {
        if std::mem::take(&mut self.may_start_watch) {
            self.watch = Watch::shared().inspect_err(|error| log::info!("cannot watch for unmapping: {error}")).ok();
            self.forget_changed();
        }
        if self.watched.iter().any(|range| range.start <= pages.start && pages.end <= range.end) {
            return true;
        }
        let Some(whole) = self.watch.as_ref().and_then(|watch| watch.add(pages)) else { return false };
        if self.watched.len() == MOST_ENTRIES {
            self.watched.remove(0);
        }
        self.watched.push(whole);
        true
    }

    /// Entries in use stay, so that their holders still learn when they go stale.
    fn make_room(&mut self, wanted: usize, most_bytes: usize) -> bool {
        let Some(allowed) = most_bytes.checked_sub(wanted) else { return false };
        let mut bytes: usize = self.entries.iter().map(|entry| entry.pages.len()).sum();
        while self.entries.len() >= MOST_ENTRIES || bytes > allowed {
            let Some(oldest) = self.entries.iter().position(is_idle) else { return false };
            bytes -= self.entries.remove(oldest).pages.len();
        }
        true
    }

    fn drop_idle(&mut self) -> bool {
        self.entries.extract_if(.., |entry| is_idle(entry)).count() > 0
    }
}
