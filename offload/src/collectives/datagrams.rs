//! The unreliable half of multicast: one datagram queue pair for the process, and one group for each team.
//!
//! Nothing here needs agreement. A root invents a group for a team that has none, and its notice names it to the
//! others. A failure of any kind only means that datagrams are missed.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, RandomState};
use std::net::Ipv4Addr;
use std::ops::Range;
use std::sync::Arc;
use std::task::Poll;

use oxcoll_dte::View;

use crate::adapter::Adapter;
use crate::connection::{to_bytes, to_words};
use crate::ibv::sys::*;
use crate::ibv::{Batch, Buffer, CompletionQueue, Error, Group, QueuePair, Ready, Result};

/// The datagrams under one notice.
pub const WINDOW: usize = 32;
const RECEIVE_SLOTS: usize = 3 * WINDOW;
/// Beyond this many, the oldest datagram that no notice has claimed is given up.
const MOST_UNCLAIMED: usize = 2 * WINDOW;
/// The adapter puts the routing header in front of each datagram that it receives.
const ROUTING_HEADER: usize = 40;
/// The sender, and the datagram's serial number.
const HEADER: usize = 16;
const SLOT: usize = ROUTING_HEADER + 4096;
const SEND_ID: u64 = u64::MAX;
/// 239.192.0.0/14, the addresses for use inside an organisation.
const GROUPS: Range<u32> = 0xefc0_0000..0xefc4_0000;

/// A root's notice.
#[derive(Clone, Copy)]
pub struct Window {
    sender: u64,
    /// Of the first datagram; 0 if none was sent.
    pub serial: u64,
    /// The message's bytes in each datagram.
    pub piece: usize,
    /// The message's bytes from the window's start on.
    pub left: usize,
    group: u32,
}

impl From<Window> for [u64; 5] {
    fn from(window: Window) -> Self {
        [window.sender, window.serial, window.piece as u64, window.left as u64, window.group.into()]
    }
}

impl From<[u64; 5]> for Window {
    fn from([sender, serial, piece, left, group]: [u64; 5]) -> Self {
        Window { sender, serial, piece: piece as usize, left: left as usize, group: group as u32 }
    }
}

impl Window {
    fn pieces(&self) -> usize {
        self.left.div_ceil(self.piece).min(WINDOW)
    }

    /// The bytes of some of the window's datagrams, in a view that starts with the window.
    pub fn part<'a>(&self, rest: View<'a>, pieces: Range<usize>) -> View<'a> {
        let [start, end] = [pieces.start, pieces.end].map(|piece| (piece * self.piece).min(self.left).min(rest.len()));
        rest.slice(start, end - start)
    }
}

#[derive(Default)]
pub struct Datagrams {
    /// Each team's address, and this rank's membership if it could join.
    groups: HashMap<u32, (u32, Option<Group>)>,
    /// Those that a send may still name.
    left_groups: Vec<Group>,
    endpoint: Option<Result<Endpoint>>,
    /// The datagrams that notices told of, and those of them that had arrived.
    announced: u64,
    heard: u64,
}

impl Datagrams {
    pub fn leave(&mut self, team: u32) {
        self.left_groups.extend(self.groups.remove(&team).and_then(|(_, group)| group));
        if !matches!(&self.endpoint, Some(Ok(endpoint)) if endpoint.sending) {
            self.left_groups.clear();
        }
    }

    /// Where two roots have each invented a group for the team, all ranks end up in the lower one.
    fn join(&mut self, adapter: &Adapter, team: u32, address: u32) {
        if self.groups.get(&team).is_some_and(|&(known, _)| known <= address) {
            return;
        }
        self.leave(team);
        let endpoint = self.endpoint.get_or_insert_with(|| Endpoint::new(adapter)).as_ref().map_err(Error::clone);
        let group = endpoint.and_then(|it| Group::join(&it.pair, adapter.port.info.port, Ipv4Addr::from_bits(address)));
        let group =
            group.inspect_err(|error| log::warn!("rank {} cannot join a multicast group: {error}", adapter.rank));
        self.groups.insert(team, (address, group.ok()));
    }

    /// Runs `work` on the endpoint, brought up to date. An error closes it for good.
    fn with_endpoint<R>(&mut self, work: impl FnOnce(&mut Endpoint) -> Result<R>) -> Option<R> {
        let Some(Ok(endpoint)) = &mut self.endpoint else { return None };
        match endpoint.progress().and_then(|()| work(endpoint)) {
            Ok(result) => Some(result),
            Err(error) => {
                log::warn!("multicast has failed, and the reliable link takes over: {error}");
                endpoint.pair.halt();
                self.endpoint = Some(Err(error));
                None
            }
        }
    }

    /// Multicasts the first window of `rest`. Ready once it has left, so that its notice does not overtake it.
    pub fn poll_send(&mut self, adapter: &Adapter, team: u32, rest: View, sent: &mut Option<Window>) -> Poll<Window> {
        if let Some(window) = *sent {
            let under_way = |it: &mut Endpoint| Ok(it.sending && it.next_serial == window.serial + WINDOW as u64);
            return if self.with_endpoint(under_way) == Some(true) { Poll::Pending } else { Poll::Ready(window) };
        }
        let piece = adapter.port.info.mtu - HEADER;
        let unsent = |group| Window { sender: 0, serial: 0, piece, left: rest.len(), group };
        let Some((address, group)) = self.groups.get(&team) else {
            let address = GROUPS.start + RandomState::new().hash_one(team) as u32 % GROUPS.len() as u32;
            self.join(adapter, team, address);
            return Poll::Ready(unsent(address));
        };
        let window = unsent(*address);
        let destination = group.as_ref().map(Group::destination);
        match destination.and_then(|to| self.with_endpoint(|endpoint| endpoint.send(to, window, rest))) {
            Some(posted) => *sent = posted,
            None => return Poll::Ready(window),
        }
        Poll::Pending
    }

    /// Unpacks the window's datagrams that have arrived into `rest`, and returns a bit for each that has not.
    pub fn take(&mut self, adapter: &Adapter, team: u32, window: &Window, rest: View) -> u64 {
        self.join(adapter, team, window.group);
        let heard = self.with_endpoint(|endpoint| endpoint.take(window, rest)).unwrap_or(0);
        self.announced += if window.serial == 0 { 0 } else { window.pieces() as u64 };
        self.heard += u64::from(heard.count_ones());
        ((1 << window.pieces()) - 1) & !heard
    }
}

impl Drop for Datagrams {
    fn drop(&mut self) {
        if self.announced > 0 {
            log::info!("multicast delivered {} datagrams of {}", self.heard, self.announced);
        }
    }
}

struct Arrived {
    sender: u64,
    serial: u64,
    slot: usize,
}

struct Endpoint {
    pair: Arc<QueuePair<Ready>>,
    completions: Arc<CompletionQueue>,
    /// The receive slots, and then those of one window for sending.
    buffer: Buffer,
    /// Random, so that another job's datagrams are told apart.
    sender: u64,
    next_serial: u64,
    sending: bool,
    unclaimed: VecDeque<Arrived>,
    free_slots: Vec<usize>,
    drop_percent: u64,
    sends: Batch<ibv_send_wr>,
    receives: Batch<ibv_recv_wr>,
}

impl Endpoint {
    fn new(adapter: &Adapter) -> Result<Endpoint> {
        let port = &adapter.port;
        if !port.info.multicast || adapter.faults.multicast_join {
            return Err(Error(format!("{} has no multicast", port.info.name)));
        }
        let completions = CompletionQueue::new(&port.domain, RECEIVE_SLOTS + WINDOW)?;
        let (max_send_wr, max_recv_wr) = (WINDOW as u32, RECEIVE_SLOTS as u32);
        let cap = ibv_qp_cap { max_send_wr, max_recv_wr, max_send_sge: 1, max_recv_sge: 1, max_inline_data: 0 };
        let mut endpoint = Endpoint {
            pair: Arc::new(QueuePair::datagram(&completions, cap, port.attachment(), Group::KEY)?),
            completions,
            buffer: adapter.buffer((RECEIVE_SLOTS + WINDOW) * SLOT, 0)?,
            sender: RandomState::new().hash_one(adapter.rank),
            next_serial: 1,
            sending: false,
            unclaimed: VecDeque::new(),
            free_slots: (0..RECEIVE_SLOTS).collect(),
            drop_percent: port.settings.multicast_drop_percent.into(),
            sends: Batch::default(),
            receives: Batch::default(),
        };
        endpoint.post_receives()?;
        Ok(endpoint)
    }

    fn post_receives(&mut self) -> Result<()> {
        for slot in self.free_slots.drain(..) {
            self.receives.entries.push(self.buffer.entry(slot * SLOT, SLOT));
            self.receives.push(ibv_recv_wr { wr_id: slot as u64, ..<_>::default() });
        }
        self.pair.receive_all(&mut self.receives)
    }

    fn progress(&mut self) -> Result<()> {
        self.completions.drain(|completion| {
            if completion.wr_id == SEND_ID {
                self.sending = false;
                return;
            }
            let slot = completion.wr_id as usize;
            let [sender, serial] = to_words(self.buffer.bytes(slot * SLOT + ROUTING_HEADER, HEADER));
            let dice = ((self.sender ^ serial).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) % 100;
            if sender == self.sender
                || (completion.byte_len as usize) < ROUTING_HEADER + HEADER
                || dice < self.drop_percent
            {
                self.free_slots.push(slot);
            } else {
                self.unclaimed.push_back(Arrived { sender, serial, slot });
            }
        })?;
        let excess = self.unclaimed.len().saturating_sub(MOST_UNCLAIMED);
        self.free_slots.extend(self.unclaimed.drain(..excess).map(|arrived| arrived.slot));
        self.post_receives()
    }

    /// `None` while another window is leaving.
    fn send(&mut self, wr: Destination, window: Window, rest: View) -> Result<Option<Window>> {
        if self.sending {
            return Ok(None);
        }
        let window = Window { sender: self.sender, serial: self.next_serial, ..window };
        for index in 0..window.pieces() {
            let (part, offset) = (window.part(rest, index..index + 1), (RECEIVE_SLOTS + index) * SLOT);
            let (header, body) = self.buffer.bytes_mut(offset, HEADER + part.len()).split_at_mut(HEADER);
            header.copy_from_slice(to_bytes([window.sender, window.serial + index as u64]).as_flattened());
            part.pack(body);
            self.sends.entries.push(self.buffer.entry(offset, HEADER + part.len()));
            self.sends.push(ibv_send_wr { wr_id: SEND_ID, opcode: IBV_WR_SEND, wr, ..<_>::default() });
        }
        if let Some(last) = self.sends.last_mut() {
            last.send_flags = IBV_SEND_SIGNALED;
            self.sending = true;
        }
        self.next_serial += WINDOW as u64;
        self.pair.send_all(&mut self.sends).map(|()| Some(window))
    }

    fn take(&mut self, window: &Window, rest: View) -> Result<u64> {
        let mut heard = 0;
        self.unclaimed.retain(|arrived| {
            let index = arrived.serial.wrapping_sub(window.serial) as usize;
            if window.serial == 0 || arrived.sender != window.sender || index >= window.pieces() {
                return true;
            }
            let part = window.part(rest, index..index + 1);
            part.unpack(self.buffer.bytes(arrived.slot * SLOT + ROUTING_HEADER + HEADER, part.len()));
            heard |= 1 << index;
            self.free_slots.push(arrived.slot);
            false
        });
        self.post_receives().map(|()| heard)
    }
}
