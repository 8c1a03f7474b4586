//! The passage of messages through ports, in the order of virtual time.

use std::cell::Cell;
use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::rc::Rc;

use crate::Place;
use crate::sim::mailboxes::Route;
use crate::sim::provenance::Contents;
use crate::sim::{Level, Machine};

pub(super) const NEVER: f64 = f64::INFINITY;

pub(super) struct Message {
    pub route: Route,
    pub len: usize,
    pub contents: Contents,
    /// The sender's `heard_of`.
    pub heard_of: Vec<u64>,
    /// When the sender was done with beginning it.
    pub begun_at: f64,
    /// When the sender may overwrite it, and when its first and last bytes reach the receiver; `NEVER` until known.
    pub sent_at: Cell<f64>,
    pub head_at: Cell<f64>,
    pub tail_at: Cell<f64>,
}

enum Event {
    Wake(usize),
    Depart(Rc<Message>),
    Arrive(Rc<Message>),
}

/// The earliest is the greatest; at one time, the one that was scheduled first.
struct Scheduled {
    time: f64,
    number: u64,
    event: Event,
}

impl Ord for Scheduled {
    fn cmp(&self, other: &Self) -> Ordering {
        other.time.total_cmp(&self.time).then(other.number.cmp(&self.number))
    }
}

impl PartialOrd for Scheduled {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Scheduled {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Scheduled {}

pub(super) struct Network {
    pub machine: Machine,
    places: Vec<Place>,
    events: BinaryHeap<Scheduled>,
    scheduled: u64,
    /// When each port is free: those of the ranks, then those of the nodes.
    out_ports: Vec<f64>,
    in_ports: Vec<f64>,
}

impl Network {
    pub fn new(machine: &Machine) -> Network {
        let ports = vec![0.0; machine.ranks() + machine.nodes];
        Network {
            machine: *machine,
            places: (0..machine.ranks()).map(|rank| machine.place(rank)).collect(),
            events: BinaryHeap::new(),
            scheduled: 0,
            out_ports: ports.clone(),
            in_ports: ports,
        }
    }

    pub fn level(&self, route: Route) -> Level {
        *self.machine.level(self.places[route.from], self.places[route.to])
    }

    pub fn wake(&mut self, rank: usize, time: f64) {
        self.schedule(time, Event::Wake(rank));
    }

    pub fn depart(&mut self, message: Rc<Message>, time: f64) {
        self.schedule(time, Event::Depart(message));
    }

    /// Moves messages on until a rank has something to look at, and tells which and when.
    pub fn next_wake(&mut self) -> Option<(usize, f64)> {
        loop {
            let Scheduled { time, event, .. } = self.events.pop()?;
            match event {
                Event::Wake(rank) => return Some((rank, time)),
                Event::Depart(message) => {
                    let (route, level) = (message.route, self.level(message.route));
                    let port = self.port(route.from, route);
                    let (start, end) = occupy(&mut self.out_ports[port], time, &level, message.len);
                    if message.sent_at.get() == NEVER {
                        message.sent_at.set(end);
                        self.wake(route.from, end);
                    }
                    self.schedule(start + level.latency, Event::Arrive(message));
                }
                Event::Arrive(message) => {
                    let (route, level) = (message.route, self.level(message.route));
                    let port = self.port(route.to, route);
                    let (start, end) = occupy(&mut self.in_ports[port], time, &level, message.len);
                    message.head_at.set(start);
                    message.tail_at.set(end);
                    self.wake(route.to, end);
                }
            }
        }
    }

    fn port(&self, rank: usize, route: Route) -> usize {
        let inside = self.places[route.from].node == self.places[route.to].node;
        if inside { rank } else { self.places.len() + self.places[rank].node as usize }
    }

    fn schedule(&mut self, time: f64, event: Event) {
        self.scheduled += 1;
        self.events.push(Scheduled { time, number: self.scheduled, event });
    }
}

/// When the first and the last byte pass the port.
fn occupy(free_at: &mut f64, time: f64, level: &Level, len: usize) -> (f64, f64) {
    let (start, duration) = (time.max(*free_at), len as f64 * level.per_byte);
    *free_at = start + duration.max(level.gap);
    (start, start + duration)
}
