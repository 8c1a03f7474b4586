//! The `Link` of one call: it picks the transport for each peer, and tags the messages.

use std::cell::Cell;
use std::ptr::NonNull;
use std::task::Poll;

use oxcoll_coll::{Call, Comm, Delegate, Delegated, Fault, Incoming, Link, Outcome, Outgoing, Tag, Transport};
use oxcoll_config::Collective;
use oxcoll_dte::View;
use oxcoll_fallback::shm::SharedMemory;
use oxcoll_offload::Persistent;

use crate::abi::oxcoll_call;
use crate::error::{Error, Result};
use crate::plan::Paths;
use crate::request::{Direction, Sequence};
use crate::team::{ELSEWHERE, Team};
use crate::{subset, watchdog};

pub struct CallLink<'a> {
    pub team: &'a Team,
    paths: &'a Paths,
    sequence: &'a Sequence,
    shared_memory: Option<&'a SharedMemory>,
    /// A blocking call's own arguments, for a stage that the host runs.
    blocking: Option<&'a oxcoll_call>,
    persistent: Option<&'a Persistent>,
    moved: Cell<bool>,
    needs_host: Cell<bool>,
    is_spoiled: Cell<bool>,
    /// The adapter's own collectives have messages of their own, which must get through.
    is_delegated: Cell<bool>,
    error: Cell<Option<Error>>,
}

impl<'a> CallLink<'a> {
    #[inline(always)]
    pub fn new(
        team: &'a Team,
        paths: &'a Paths,
        sequence: &'a Sequence,
        blocking: Option<&'a oxcoll_call>,
        persistent: Option<&'a Persistent>,
    ) -> Self {
        let shared_memory = team.world.shared_memory.as_ref().filter(|_| paths.shared_memory);
        let (moved, needs_host, is_spoiled, is_delegated, error) = Default::default();
        CallLink {
            team,
            paths,
            sequence,
            shared_memory,
            blocking,
            persistent,
            moved,
            needs_host,
            is_spoiled,
            is_delegated,
            error,
        }
    }

    /// Whether any bytes have moved since this was last asked.
    #[inline]
    pub fn has_moved(&self) -> bool {
        self.moved.take()
    }

    /// Whether a message has had to wait for the host's point-to-point.
    #[inline]
    pub fn needs_host(&self) -> bool {
        self.needs_host.get()
    }

    /// Takes the first error, if there was one, and is ready for another run.
    #[inline]
    pub fn outcome(&self) -> Result<()> {
        self.is_spoiled.set(false);
        self.error.take().map_or(Ok(()), Err)
    }

    #[cold]
    pub fn keep(&self, error: Error) {
        self.error.set(self.error.take().or(Some(error)));
    }

    /// For an error before the algorithm, which then runs only to pass it on.
    #[cold]
    pub fn spoil(&self, error: Error) {
        self.is_spoiled.set(true);
        self.keep(error);
    }

    #[inline(always)]
    fn near(&self, peer: usize) -> Option<(&SharedMemory, usize)> {
        let node_rank = self.team.node_ranks[peer];
        self.shared_memory.filter(|_| node_rank != ELSEWHERE).map(|transport| (transport, node_rank as usize))
    }

    #[inline(always)]
    pub fn tag(&self, peer: usize, direction: Direction, step: u16) -> Tag {
        Tag { team: self.team.id, sequence: self.sequence.with(peer, direction), step }
    }

    #[inline(never)]
    fn poll_far(&self, peer: usize, poll: impl FnOnce(&dyn Transport, usize) -> Poll<Outcome>) -> Poll<Outcome> {
        let (world, peer) = (&self.team.world, self.team.world_ranks[peer] as usize);
        match world.verbs.as_ref().filter(|_| self.paths.adapter) {
            Some(verbs) => poll(&verbs.for_call(self.paths.min_block, self.persistent), peer),
            None => {
                self.needs_host.set(true);
                poll(&*world.wire, peer)
            }
        }
    }

    #[inline(always)]
    fn note(&self, peer: usize, polled: Poll<Outcome>, advanced: bool) -> Poll<()> {
        if advanced || polled.is_ready() {
            self.moved.set(true);
        } else {
            watchdog::waits_for(peer);
        }
        polled.map(|outcome| outcome.unwrap_or_else(|fault| self.fail(*fault)))
    }
}

impl Link for CallLink<'_> {
    fn poll_send(&self, peer: usize, step: u16, message: &mut Outgoing<'_>) -> Poll<()> {
        message.withhold_if(self.is_spoiled.get());
        let (tag, before) = (self.tag(peer, Direction::To, step), message.sent);
        let polled = match self.near(peer) {
            Some((transport, peer)) => transport.poll_send(peer, tag, message, self.paths.copies).map(Ok),
            None => self.poll_far(peer, |transport, peer| transport.poll_send(peer, tag, message)),
        };
        self.note(peer, polled, message.sent != before)
    }

    fn poll_recv(&self, peer: usize, step: u16, message: &mut Incoming<'_>) -> Poll<()> {
        let (tag, before) = (self.tag(peer, Direction::From, step), message.received);
        let polled = match self.near(peer) {
            Some((transport, peer)) => transport.poll_recv(peer, tag, message),
            None => self.poll_far(peer, |transport, peer| transport.poll_recv(peer, tag, message)),
        };
        let polled = self.note(peer, polled, message.received != before);
        if polled.is_ready() && message.was_withheld() {
            self.fail(Fault::Withheld { peer });
        }
        polled
    }

    fn streams(&self, peer: usize) -> bool {
        self.near(peer).is_some()
    }

    #[cold]
    fn fail(&self, fault: Fault) {
        self.is_spoiled.set(self.is_spoiled.get() || fault.spoils() && !self.is_delegated.get());
        self.keep(fault.into());
    }

    fn take_scratch(&self, len: usize) -> Option<NonNull<u8>> {
        if self.team.world.is_starved { None } else { oxcoll_coll::pooled_scratch(len) }
    }

    fn is_spoiled(&self) -> bool {
        self.is_spoiled.get()
    }

    fn copy(&self, into: View<'_>, from: View<'_>) {
        self.moved.set(true);
        into.copy_from(from);
    }

    fn copy_past_caches(&self, into: View<'_>, from: View<'_>) {
        self.moved.set(true);
        into.stream_from(from);
    }

    fn delegate<'b>(&'b self, to: Delegate, comm: Comm<'b>, call: &'b Call<'b>) -> Option<Delegated<'b>> {
        let team = self.team;
        let delegated = if to == Delegate::Host {
            subset::delegate(team, self.blocking?, comm, call)?
        } else {
            let verbs = team.world.verbs.as_ref().filter(|_| self.paths.adapter)?;
            verbs.delegate(to, team.id, self.sequence.number, &team.world_ranks, comm, call)?
        };
        // Neither host nor adapter can withhold data. Ranks that wait for this one are better than ranks misled by it.
        if self.is_spoiled.get() && call.collective != Collective::Barrier {
            return Some(Box::pin(std::future::ready(())));
        }
        self.is_delegated.set(to != Delegate::Host);
        Some(delegated)
    }
}
