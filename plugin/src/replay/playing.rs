//! The loop that makes a script's moves.

use std::task::Poll;

use oxcoll_coll::{Fault, Incoming, Outcome, Sink, Tag};
use oxcoll_dte::{View, copy_bytes};
use oxcoll_fallback::shm::{Arrival, SharedMemory};

use super::script::{Move, Peer, Position, Script};
use crate::abi::oxcoll_call;
use crate::check::{Check, Checking, SentAhead};
use crate::error::Result;
use crate::request::{Direction, Sequence};
use crate::team::Team;

/// How far one call has come in its script.
pub struct Playing {
    buffers: [*mut u8; 3],
    team: u32,
    next: usize,
    /// A message that was not next in its channel, or is not of the expected length.
    unusual: Option<Box<Incoming<'static>>>,
    fault: Option<Box<Fault>>,
}

impl Playing {
    /// # Safety
    /// It plays only a script that was recorded from `raw`, but for the addresses of its buffers. Those, the script and
    /// `scratch`, if the script uses it, stay valid while it does.
    #[inline(always)]
    pub unsafe fn new(raw: &oxcoll_call, scratch: *mut u8, team: u32) -> Playing {
        let buffers = [raw.send.address.cast(), raw.recv.address.cast(), scratch];
        Playing { buffers, team, next: 0, unusual: None, fault: None }
    }

    pub fn moves_made(&self) -> usize {
        self.next
    }

    /// Takes the first fault, and goes back to the start.
    #[inline(always)]
    pub fn rewind(&mut self) -> Outcome {
        self.next = 0;
        self.fault.take().map_or(Ok(()), Err)
    }

    /// `Checking::advance` for the script's check, before any other moves.
    #[inline(never)]
    pub fn compare(
        &mut self,
        (checking, check): (&mut Checking, &Check),
        script: &Script,
        team: &Team,
        memory: &SharedMemory,
        sequence: &Sequence,
        keep_trying: impl FnMut() -> bool,
    ) -> Poll<Result<()>> {
        let send_ahead = || {
            let is_local = |next: &Move| matches!(next, Move::Copy { .. } | Move::Combine { .. });
            let first = script.moves.iter().position(|(next, _)| !is_local(next))?;
            let (Move::Send { peer, .. }, _) = script.moves[first] else { return None };
            let has_sent = self.make(&script.moves[..=first], script, memory, sequence, || false);
            has_sent.then_some(SentAhead { to: peer.rank, step: peer.step })
        };
        checking.advance(check, team, memory, send_ahead, keep_trying)
    }

    /// Makes moves until the script has ended, or has to wait and `keep_trying` says no.
    #[inline(always)]
    pub fn advance(
        &mut self,
        script: &Script,
        memory: &SharedMemory,
        sequence: &Sequence,
        keep_trying: impl FnMut() -> bool,
    ) -> bool {
        self.make(&script.moves, script, memory, sequence, keep_trying)
    }

    #[inline(always)]
    fn make(
        &mut self,
        moves: &[(Move, u16)],
        script: &Script,
        memory: &SharedMemory,
        sequence: &Sequence,
        mut keep_trying: impl FnMut() -> bool,
    ) -> bool {
        while let Some((next, len)) = moves.get(self.next) {
            let (len, buffers, team) = (usize::from(*len), &self.buffers, self.team);
            let tag =
                |peer: &Peer, way| Tag { team, sequence: sequence.with(peer.rank as usize, way), step: peer.step };
            let address = |at: &Position| buffers[at.buffer as usize].wrapping_offset(at.offset as isize);
            // SAFETY: the recorded call used these bytes of its buffers in this way, and scratch only after filling it.
            let view = |at: &Position| unsafe { View::contiguous(address(at), len) };
            let sink = match next {
                Move::Send { peer, from } => {
                    // After a fault it withholds its data, as a link does.
                    let is_spoiled = self.fault.as_ref().is_some_and(|fault| fault.spoils());
                    let data = view(from).slice(0, if is_spoiled { 0 } else { len });
                    while !memory.send_short(peer.node_rank.into(), tag(peer, Direction::To), data) {
                        make_room_for_peers(script, memory);
                        if !keep_trying() {
                            return false;
                        }
                    }
                    None
                }
                Move::Recv { peer, into } => Some((peer, into, None)),
                Move::Reduce { peer, into, with, arriving } => Some((peer, into, Some((with, *arriving)))),
                // A program may send from the very block that is its own in the result.
                Move::Copy { into, from } if address(into) == address(from) => None,
                Move::Copy { into, from } => {
                    // SAFETY: as for `view`.
                    unsafe { copy_bytes(address(into), address(from), len) };
                    None
                }
                Move::Combine { into, left, right } => {
                    script.op.iter().for_each(|op| op.combine(view(into), view(left), view(right)));
                    None
                }
            };
            if let Some((peer, into, reduce)) = sink {
                let sink = || match reduce.zip(script.op.as_ref()) {
                    Some(((with, arriving), op)) => Sink::Reduce { into: view(into), with: view(with), op, arriving },
                    None => Sink::Store(view(into)),
                };
                let tag = tag(peer, Direction::From);
                loop {
                    let arrival = match self.unusual {
                        None => memory.recv_short(
                            peer.node_rank.into(),
                            tag,
                            len,
                            #[inline(always)]
                            |bytes| sink().fill(bytes),
                        ),
                        Some(_) => Arrival::Other,
                    };
                    match arrival {
                        Arrival::Taken => break,
                        Arrival::Other
                            if receive_unusual(&mut self.unusual, &mut self.fault, memory, peer, tag, sink()) =>
                        {
                            break;
                        }
                        _ if keep_trying() => {}
                        _ => return false,
                    }
                }
            }
            self.next += 1;
        }
        true
    }
}

#[inline(never)]
fn receive_unusual(
    unusual: &mut Option<Box<Incoming<'static>>>,
    fault: &mut Option<Box<Fault>>,
    memory: &SharedMemory,
    peer: &Peer,
    tag: Tag,
    sink: Sink<'_>,
) -> bool {
    // SAFETY: only the lifetime changes. The script and the buffers outlive the move, which is when this ends.
    let sink = unsafe { std::mem::transmute::<Sink<'_>, Sink<'static>>(sink) };
    let mut message = unusual.take().map_or_else(|| Incoming::new(sink), |message| *message);
    match memory.poll_recv(peer.node_rank.into(), tag, &mut message) {
        Poll::Ready(outcome) => {
            let withheld = message.was_withheld().then(|| Box::new(Fault::Withheld { peer: peer.rank as usize }));
            *fault = fault.take().or(outcome.err()).or(withheld);
            true
        }
        // Only a wrong program's message comes in several pieces.
        Poll::Pending => {
            *unusual = (message.received > 0).then(|| Box::new(message));
            false
        }
    }
}

/// While its send waited, the algorithm would have been receiving, and a peer's send may be waiting for that.
#[cold]
fn make_room_for_peers(script: &Script, memory: &SharedMemory) {
    for (next, _) in &script.moves {
        if let Move::Recv { peer, .. } | Move::Reduce { peer, .. } = next {
            memory.set_aside(peer.node_rank.into());
        }
    }
}
