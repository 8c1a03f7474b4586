//! A link that charges each rank's processor for what it does.

use std::cell::{Cell, RefCell};
use std::ptr::{self, NonNull};
use std::rc::Rc;
use std::task::Poll;

use oxcoll_config::Collective;
use oxcoll_dte::View;
use oxcoll_ops::Reduction;

use super::network::{Message, NEVER, Network};
use crate::sim::mailboxes::{Mailboxes, Route};
use crate::sim::provenance::Memory;
use crate::sim::{Error, Machine, Scenario};
use crate::{Fault, Incoming, Link, Outgoing, Sink};

#[derive(Default)]
pub(super) struct Rank {
    /// When its processor is done with all that it has begun.
    clock: f64,
    /// It has copied, and will go on without waiting for a message.
    busy: bool,
    pub memory: Memory,
    /// In a barrier, a bit for each rank that it knows to have come.
    heard_of: Vec<u64>,
    scratch: usize,
    pub most_scratch: usize,
}

impl Rank {
    pub fn has_heard_of(&self, rank: usize) -> bool {
        self.heard_of[rank / 64] >> (rank % 64) & 1 == 1
    }
}

pub(super) struct World {
    network: Network,
    pub mailboxes: Mailboxes<Message>,
    pub ranks: Vec<Rank>,
    polled: usize,
    pub ended_at: f64,
}

impl World {
    pub fn new(machine: &Machine, scenario: &Scenario<'_>) -> World {
        let count = scenario.team.ranks();
        let mut network = Network::new(machine);
        let begin = |rank| {
            network.wake(rank, 0.0);
            let mut state = Rank::default();
            if scenario.collective() == Collective::Barrier {
                state.heard_of = vec![0; count.div_ceil(64)];
                state.heard_of[rank / 64] = 1 << (rank % 64);
            }
            state
        };
        let ranks = (0..count).map(begin).collect();
        World { network, mailboxes: Mailboxes::new(count), ranks, polled: 0, ended_at: 0.0 }
    }

    /// The next rank to poll.
    pub fn next_rank(&mut self) -> Option<usize> {
        let last = &mut self.ranks[self.polled];
        if std::mem::take(&mut last.busy) {
            self.network.wake(self.polled, last.clock);
        }
        let (rank, time) = self.network.next_wake()?;
        self.ranks[rank].clock = self.ranks[rank].clock.max(time);
        self.polled = rank;
        Some(rank)
    }

    pub fn finish(&mut self, rank: usize) {
        self.ended_at = self.ended_at.max(self.ranks[rank].clock);
    }

    /// A long message leaves once its sender has heard of the receive.
    fn release_if_long(&mut self, message: &Rc<Message>, posted_at: f64) {
        if message.len > self.network.machine.eager_bytes {
            let heard_at = posted_at + self.network.level(message.route).latency;
            self.network.depart(message.clone(), message.begun_at.max(heard_at));
        }
    }
}

pub(super) struct TimedLink<'a> {
    pub world: &'a RefCell<World>,
    pub scenario: &'a Scenario<'a>,
    pub rank: usize,
}

impl Link for TimedLink<'_> {
    fn poll_send(&self, peer: usize, step: u16, outgoing: &mut Outgoing<'_>) -> Poll<()> {
        let route = Route { from: self.rank, to: self.scenario.team.resolve(self.rank, peer), step };
        let (world, address, data) = (&mut *self.world.borrow_mut(), ptr::from_mut(outgoing).addr(), outgoing.data);
        let begin = || {
            let rank = &mut world.ranks[self.rank];
            rank.clock += world.network.level(route).overhead;
            Message {
                route,
                len: data.len(),
                contents: rank.memory.contents(data),
                heard_of: rank.heard_of.clone(),
                begun_at: rank.clock,
                sent_at: Cell::new(NEVER),
                head_at: Cell::new(NEVER),
                tail_at: Cell::new(NEVER),
            }
        };
        let Some((message, begins)) = world.mailboxes.sending(route, address, begin) else { return Poll::Pending };
        if begins && message.len <= world.network.machine.eager_bytes {
            message.sent_at.set(message.begun_at);
            world.network.depart(message.clone(), message.begun_at);
        } else if begins && world.mailboxes.channel(route).awaits(&message) {
            let posted_at = world.mailboxes.channel(route).posted_at;
            world.release_if_long(&message, posted_at);
        }
        if message.sent_at.get() > world.ranks[self.rank].clock {
            return Poll::Pending;
        }
        world.mailboxes.end_send(route);
        Poll::Ready(())
    }

    fn poll_recv(&self, peer: usize, step: u16, incoming: &mut Incoming<'_>) -> Poll<()> {
        let route = Route { from: self.scenario.team.resolve(self.rank, peer), to: self.rank, step };
        let world = &mut *self.world.borrow_mut();
        let now = world.ranks[self.rank].clock;
        let Some((channel, begins)) = world.mailboxes.receiving(route, ptr::from_mut(incoming).addr()) else {
            return Poll::Pending;
        };
        if begins {
            channel.posted_at = now;
        }
        let (posted_at, Some(message)) = (channel.posted_at, channel.queue.front().cloned()) else {
            return Poll::Pending;
        };
        if begins {
            world.release_if_long(&message, now);
        }
        if message.tail_at.get() > now {
            return Poll::Pending;
        }
        let rank = &mut world.ranks[self.rank];
        match incoming.sink {
            Sink::Store(into) => rank.memory.write(into, &message.contents),
            Sink::Reduce { into, with, .. } => {
                rank.memory.write(into, &rank.memory.contents(with).reduced_with(&message.contents));
                // Bytes are reduced while later ones arrive.
                let start = posted_at.max(message.head_at.get());
                rank.clock = now.max(start + message.len as f64 * world.network.machine.reduce_per_byte);
            }
        }
        rank.clock += world.network.level(route).overhead;
        rank.heard_of.iter_mut().zip(&message.heard_of).for_each(|(known, news)| *known |= news);
        world.mailboxes.end_receive(route, message.len, incoming.sink.target().len());
        Poll::Ready(())
    }

    /// Shared memory does.
    fn streams(&self, peer: usize) -> bool {
        let machine = &self.world.borrow().network.machine;
        machine.place(self.rank).node == machine.place(self.scenario.team.resolve(self.rank, peer)).node
    }

    fn fail(&self, fault: Fault) {
        self.world.borrow_mut().mailboxes.report(Error::Fault { rank: self.rank, fault });
    }

    fn copy(&self, into: View<'_>, from: View<'_>) {
        let world = &mut *self.world.borrow_mut();
        let rank = &mut world.ranks[self.rank];
        rank.memory.write(into, &rank.memory.contents(from));
        rank.clock += from.len() as f64 * world.network.machine.copy_per_byte;
        rank.busy = true;
    }

    fn combine(&self, _: &Reduction<'_>, into: View<'_>, left: View<'_>, right: View<'_>) {
        let world = &mut *self.world.borrow_mut();
        let rank = &mut world.ranks[self.rank];
        rank.memory.write(into, &rank.memory.contents(left).reduced_with(&rank.memory.contents(right)));
        rank.clock += into.len() as f64 * world.network.machine.reduce_per_byte;
    }

    fn take_scratch(&self, len: usize) -> Option<NonNull<u8>> {
        if self.scenario.starved == Some(self.rank) {
            return None;
        }
        let rank = &mut self.world.borrow_mut().ranks[self.rank];
        rank.scratch += len;
        rank.most_scratch = rank.most_scratch.max(rank.scratch);
        NonNull::new(rank.memory.allocate(len))
    }

    unsafe fn return_scratch(&self, memory: NonNull<u8>, len: usize) {
        let rank = &mut self.world.borrow_mut().ranks[self.rank];
        rank.scratch -= len;
        rank.memory.forget(memory.addr().get()..memory.addr().get() + len);
    }
}
