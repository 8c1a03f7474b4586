//! What one rank does in a short call, as a list of moves, and the loop that makes them.

use std::mem::MaybeUninit;

use oxcoll_coll::{Comm, Operand, Sink, Tag};
use oxcoll_config::Collective;
use oxcoll_dte::{View, copy_bytes};
use oxcoll_fallback::shm::{Arrival, SharedMemory};
use oxcoll_ops::Reduction;

use crate::abi::oxcoll_call;
use crate::blocking;
use crate::error::Result;
use crate::link::CallLink;
use crate::plan::Paths;
use crate::request::Sequence;
use crate::team::Team;

pub(super) const MOST_MOVES: usize = 48;
pub(super) const SCRATCH_BYTES: usize = 3 << 10;

#[repr(align(64))]
pub(super) struct Scratch(pub MaybeUninit<[u8; SCRATCH_BYTES]>);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Buffer {
    Send,
    Recv,
    Scratch,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    pub buffer: Buffer,
    pub offset: u16,
}

#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub team_rank: u32,
    pub node_rank: u16,
    pub step: u16,
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Move {
    Send { peer: Peer, from: Position },
    Recv { peer: Peer, into: Position },
    Reduce { peer: Peer, into: Position, with: Position, arriving: Operand },
    Copy { into: Position, from: Position },
    Combine { into: Position, left: Position, right: Position },
}

pub(super) struct Script {
    pub collective: Collective,
    /// Each with its length in bytes.
    pub moves: Vec<(Move, u32)>,
    pub op: Option<Reduction<'static>>,
}

impl Script {
    /// # Safety
    /// But for the addresses of its buffers, `raw` is the call that the script was recorded from.
    #[inline(always)]
    pub unsafe fn play(&self, team: &Team, memory: &SharedMemory, raw: &oxcoll_call) -> Result<()> {
        let mut scratch = Scratch(MaybeUninit::uninit());
        let buffers: [*mut u8; 3] = [raw.send.address.cast(), raw.recv.address.cast(), scratch.0.as_mut_ptr().cast()];
        let tag = |peer: &Peer| Tag { team: team.id, sequence: Sequence::BLOCKING_NUMBER, step: peer.step };
        let mut outcome = Ok(());
        for (next, len) in &self.moves {
            let len = *len as usize;
            let address = |at: &Position| buffers[at.buffer as usize].wrapping_add(at.offset.into());
            // SAFETY: the recorded call used these bytes of its buffers in this way, and scratch only after filling it.
            let view = |at: &Position| unsafe { View::contiguous(address(at), len) };
            let combine = |into: View<'_>, left: View<'_>, right: View<'_>| {
                self.op.iter().for_each(|op| op.combine(into, left, right))
            };
            match next {
                Move::Send { peer, from } => {
                    let mut idle_polls = 0;
                    while !memory.send_short(peer.node_rank.into(), tag(peer), view(from)) {
                        idle_polls = self.wait_for_room(team, memory, idle_polls);
                    }
                }
                Move::Recv { peer, into } => {
                    if !receive(team, memory, peer, tag(peer), len, |bytes| view(into).unpack(bytes)) {
                        outcome = outcome.and(self.receive_any(team, peer, Sink::Store(view(into))));
                    }
                }
                Move::Reduce { peer, into, with, arriving } => {
                    let reduce = |bytes: &[u8]| {
                        let (own, other) = (view(with), View::of_bytes(bytes));
                        let (left, right) = if *arriving == Operand::Left { (other, own) } else { (own, other) };
                        combine(view(into), left, right);
                    };
                    if let (false, Some(op)) = (receive(team, memory, peer, tag(peer), len, reduce), &self.op) {
                        let sink = Sink::Reduce { into: view(into), with: view(with), op, arriving: *arriving };
                        outcome = outcome.and(self.receive_any(team, peer, sink));
                    }
                }
                // SAFETY: as for `view`. A program may send from the very block that is its own in the result.
                Move::Copy { into, from } if address(into) != address(from) => unsafe {
                    copy_bytes(address(into), address(from), len)
                },
                Move::Copy { .. } => {}
                Move::Combine { into, left, right } => combine(view(into), view(left), view(right)),
            }
        }
        outcome
    }

    /// The algorithm would have been receiving meanwhile, and a peer's own send may be waiting for that.
    #[cold]
    fn wait_for_room(&self, team: &Team, memory: &SharedMemory, idle_polls: u32) -> u32 {
        for (next, _) in &self.moves {
            if let Move::Recv { peer, .. } | Move::Reduce { peer, .. } = next {
                memory.set_aside(peer.node_rank.into());
            }
        }
        team.world.idle(idle_polls, false)
    }

    /// For a message that is not next in its channel, or not of the expected length.
    #[cold]
    fn receive_any(&self, team: &Team, peer: &Peer, sink: Sink<'_>) -> Result<()> {
        let link = CallLink::new(team, &Paths::SOFTWARE, const { &Sequence::BLOCKING }, None, None);
        let (comm, rank) = (Comm::new(&link, &team.shape).with_step(peer.step), peer.team_rank as usize);
        let receiving = if sink.target().is_empty() { comm.wait(rank) } else { comm.recv_to(rank, sink) };
        blocking::wait(team, self.collective, &link, std::pin::pin!(receiving));
        link.outcome()
    }
}

/// Waits for the next message from `peer`, and says whether it was the expected one, which `take` then got.
#[inline(always)]
fn receive(team: &Team, memory: &SharedMemory, peer: &Peer, tag: Tag, len: usize, take: impl Fn(&[u8])) -> bool {
    let mut idle_polls = 0;
    loop {
        match memory.recv_short(peer.node_rank.into(), tag, len, &take) {
            Arrival::None => idle_polls = team.world.idle(idle_polls, false),
            arrival => return arrival == Arrival::Taken,
        }
    }
}
