//! `OXCOLL_TIMEOUT`: a call in which nothing has moved for that long says whom it waits for. It goes on waiting.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use oxcoll_config::{Collective, Form};

use crate::stderr::say;
use crate::team::Team;

const POLLS_PER_LOOK: u32 = 64;
const MOST_RANKS_NAMED: usize = 16;

/// How many threads are collecting ranks. While none is, no thread-local is read.
static LISTENERS: AtomicUsize = AtomicUsize::new(0);

thread_local!(static AWAITED: RefCell<Option<BTreeSet<usize>>> = const { RefCell::new(None) });

/// A link says here that a message with `peer` stood still.
#[inline(always)]
pub fn waits_for(peer: usize) {
    #[cold]
    fn note(peer: usize) {
        AWAITED.with_borrow_mut(|awaited| awaited.as_mut().map(|awaited| awaited.insert(peer)));
    }
    if LISTENERS.load(Ordering::Relaxed) > 0 {
        note(peer);
    }
}

/// The waiting of one call.
#[derive(Default)]
pub struct Watchdog {
    pub idle_polls: u32,
    /// When the call was first seen to stand still, and how often it has said so since.
    since: Option<(Instant, u32)>,
}

impl Watchdog {
    /// Polls the call. If it is overdue, the ranks that this poll finds it waiting for are printed.
    #[inline(always)]
    pub fn poll<T>(&mut self, team: &Team, collective: Collective, form: Form, mut poll: impl FnMut() -> T) -> T {
        let is_time_to_look = self.idle_polls % POLLS_PER_LOOK == POLLS_PER_LOOK - 1;
        let overdue = is_time_to_look && self.starts_listening(team);
        let polled = poll();
        if overdue {
            self.tell(team, collective, form);
        }
        polled
    }

    #[inline(never)]
    fn starts_listening(&mut self, team: &Team) -> bool {
        let Some(timeout) = team.world.settings.timeout else { return false };
        if self.idle_polls < POLLS_PER_LOOK {
            self.since = None;
        }
        let (since, told) = self.since.get_or_insert_with(|| (Instant::now(), 0));
        // After each message it waits twice as long, so that a job which hangs for a night fills no disk.
        let overdue = since.elapsed() >= timeout.saturating_mul(1 << (*told).min(31));
        if overdue {
            *told += 1;
            AWAITED.set(Some(BTreeSet::new()));
            LISTENERS.fetch_add(1, Ordering::Relaxed);
        }
        overdue
    }

    #[cold]
    fn tell(&self, team: &Team, collective: Collective, form: Form) {
        LISTENERS.fetch_sub(1, Ordering::Relaxed);
        let awaited = AWAITED.take().unwrap_or_default();
        let name = |&peer: &usize| match (peer.checked_sub(team.shape.size()), team.world_ranks.get(peer)) {
            (Some(remote), Some(world)) => format!("remote rank {remote} (world rank {world})"),
            (None, Some(&world)) if world as usize != peer => format!("rank {peer} (world rank {world})"),
            _ => format!("rank {peer}"),
        };
        let mut ranks: Vec<_> = awaited.iter().take(MOST_RANKS_NAMED).map(name).collect();
        match awaited.len() {
            0 => ranks.push("the adapter or the host".to_owned()),
            count => ranks.extend((count > MOST_RANKS_NAMED).then(|| format!("{} more", count - MOST_RANKS_NAMED))),
        }
        let seconds = self.since.map_or(0.0, |(since, _)| since.elapsed().as_secs_f64());
        let call = team.name_call(collective, form);
        say(format_args!("{call} (id {}) has waited {seconds:.1} s for {}", team.id, ranks.join(", ")));
    }
}
