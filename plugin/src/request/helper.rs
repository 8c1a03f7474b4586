//! A thread that advances requests while the program sits in a blocking call of a host without a progress hook.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst, fence};
use std::sync::{Arc, Mutex, OnceLock};
use std::task::Poll;
use std::thread::{self, JoinHandle, Thread};
use std::time::Duration;

use oxcoll_coll::{Incoming, Outcome, Outgoing, Tag, Transport};

use super::Turn;
use crate::stderr::say;
use crate::world::World;

/// It looks this often whether the program has stopped making progress itself.
const NAP: Duration = Duration::from_millis(1);
/// While it is the one that makes progress, it naps more briefly.
const SHORT_NAP: Duration = Duration::from_micros(50);
const SHORT_NAPS: u32 = 100;
/// After this many naps without a request it sleeps until the next. Waking it costs a system call.
const NAPS_BEFORE_SLEEP: u32 = 100;

thread_local!(static IS_HELPER: Cell<bool> = const { Cell::new(false) });

#[derive(Default)]
pub struct Helper {
    thread: OnceLock<Option<Thread>>,
    handle: Mutex<Option<JoinHandle<()>>>,
    asleep: AtomicBool,
    stopped: AtomicBool,
}

impl Helper {
    /// Follows the parking of a request. The first call starts the thread.
    pub(super) fn wake(&self, world: &World) {
        let thread = self.thread.get_or_init(|| self.spawn(world.shared.upgrade()?));
        fence(SeqCst);
        if let Some(thread) = thread.as_ref().filter(|_| self.asleep.load(Relaxed)) {
            thread.unpark();
        }
    }

    pub fn stop(&self) {
        self.stopped.store(true, SeqCst);
        if let Some(handle) = self.handle.lock().ok().and_then(|mut handle| handle.take()) {
            handle.thread().unpark();
            let _ = handle.join();
        }
    }

    fn spawn(&self, world: Arc<World>) -> Option<Thread> {
        let body = move || world.pending.helper.iter().for_each(|helper| helper.run(&world));
        // A user's operation runs on this stack.
        let builder = thread::Builder::new().name("oxcoll".into()).stack_size(8 << 20);
        let handle = without_signals(|| builder.spawn(body))
            .inspect_err(|error| say(format!("no progress thread ({error}): requests advance only in wait and test")))
            .ok()?;
        Some(self.handle.lock().ok()?.insert(handle).thread().clone())
    }

    fn run(&self, world: &World) {
        IS_HELPER.set(true);
        let pending = &world.pending;
        let (mut host_turns, mut idle_naps, mut short_naps) = (0, 0, 0);
        while !self.stopped.load(Relaxed) {
            thread::sleep(if short_naps > 0 { SHORT_NAP } else { NAP });
            short_naps = u32::saturating_sub(short_naps, 1);
            let seen = std::mem::replace(&mut host_turns, pending.host_turns.load(Relaxed));
            if seen != host_turns {
                (idle_naps, short_naps) = (0, 0);
            } else if !pending.is_idle() {
                while pending.advance() != Turn::Idle {
                    short_naps = SHORT_NAPS;
                }
            } else if idle_naps < NAPS_BEFORE_SLEEP {
                idle_naps += 1;
            } else {
                self.asleep.store(true, Relaxed);
                fence(SeqCst);
                if pending.is_idle() {
                    thread::park();
                }
                self.asleep.store(false, Relaxed);
            }
        }
    }
}

/// A thread inherits its maker's mask, and the program's signals are not the helper's to take.
fn without_signals<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: both sets are plain data that these calls fill in, and the mask is put back as it was.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
        spawned
    }
}

/// A transport that calls the host, and so stands still on the helper thread.
pub struct HostThreadsOnly<T>(pub Arc<T>);

impl<T: Transport> Transport for HostThreadsOnly<T> {
    fn poll_send(&self, peer: usize, tag: Tag, message: &mut Outgoing<'_>) -> Poll<Outcome> {
        if IS_HELPER.get() { Poll::Pending } else { self.0.poll_send(peer, tag, message) }
    }

    fn poll_recv(&self, peer: usize, tag: Tag, message: &mut Incoming<'_>) -> Poll<Outcome> {
        if IS_HELPER.get() { Poll::Pending } else { self.0.poll_recv(peer, tag, message) }
    }
}
