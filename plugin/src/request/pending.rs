//! The requests that are under way, and their progress.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use oxcoll_coll::{Exclusive, Threading};

use super::helper::Helper;
use super::{Parked, Turn};
use crate::abi::*;
use crate::error::Error;
use crate::host::Host;
use crate::world::World;

const TURNS_IN_A_ROW: usize = 64;

/// Held only for moments, never across a call into the host.
#[derive(Default)]
struct Queues {
    started: Vec<Parked>,
    ended: VecDeque<Parked>,
}

pub struct Pending {
    /// How many requests are parked or have ended unannounced. Written only inside `queues`.
    count: AtomicUsize,
    queues: Exclusive<Queues>,
    /// Held while its requests are polled, which may come back here through the host.
    running: Exclusive<Vec<Parked>>,
    /// Changes whenever one of the host's threads makes progress.
    pub(super) host_turns: AtomicU32,
    /// Only for a host without a progress hook.
    pub helper: Option<Helper>,
}

impl Pending {
    pub fn new(host: &Host, threading: &Threading) -> Pending {
        let helper = host.has(OXCOLL_HOST_NO_PROGRESS_HOOK).then(Helper::default);
        let threading = if helper.is_some() { &Threading::shared() } else { threading };
        let (queues, running) = (Exclusive::new(Queues::default(), threading), Exclusive::new(Vec::new(), threading));
        Pending { count: AtomicUsize::new(0), queues, running, host_turns: AtomicU32::new(0), helper }
    }

    #[inline]
    pub fn is_idle(&self) -> bool {
        self.count.load(Relaxed) == 0
    }

    pub(super) fn park(&self, world: &World, request: Parked) {
        self.share_with_helper(world, true);
        let mut queues = self.queues.enter();
        queues.started.push(request);
        self.count.store(self.count.load(Relaxed) + 1, Relaxed);
        drop(queues);
        if let Some(helper) = &self.helper {
            helper.wake(world);
        }
    }

    /// Gives each request a turn, and tells the host of those that have ended. Returns their number.
    pub fn progress(&self, world: &World) -> usize {
        self.host_turns.store(self.host_turns.load(Relaxed).wrapping_add(1), Relaxed);
        // The host's loop is slow, and may yield the core when nothing has ended.
        for _ in 0..TURNS_IN_A_ROW {
            if self.advance() != Turn::Moved {
                break;
            }
        }
        let mut completed = 0;
        while let Some(mut request) = self.take_ended(world) {
            let cookie = request.cookie();
            world.host.complete(cookie, request.finish().map_or_else(Error::announce, |()| OXCOLL_OK));
            completed += 1;
        }
        completed
    }

    /// Polls every request once, and says the most that this did for any.
    pub(super) fn advance(&self) -> Turn {
        let Some(mut running) = self.running.try_enter() else { return Turn::Idle };
        running.append(&mut self.queues.enter().started);
        let mut most = Turn::Idle;
        let has_ended = |request: &mut Parked| {
            let turn = request.advance();
            most = most.max(turn);
            turn == Turn::Ended
        };
        running.extract_if(.., has_ended).for_each(|request| self.queues.enter().ended.push_back(request));
        most
    }

    fn take_ended(&self, world: &World) -> Option<Parked> {
        let mut queues = self.queues.enter();
        let request = queues.ended.pop_front()?;
        self.count.store(self.count.load(Relaxed) - 1, Relaxed);
        if self.is_idle() {
            self.share_with_helper(world, false);
        }
        Some(request)
    }

    /// A program of one thread pays for atomic operations only while the helper may have something to do.
    fn share_with_helper(&self, world: &World, shared: bool) {
        if self.helper.is_some() && !world.host.has(OXCOLL_HOST_THREADS) {
            // SAFETY: this is the host's one thread. The helper uses the world only to advance a request, which it
            // gets, and gives back, through `queues`; sharing starts before the first and ends after the last.
            unsafe { world.threading.set_shared(shared) }
        }
    }
}
