//! The comparison of a replayed call. It sends the messages that `Check::run` would, without a link's cost.

use std::task::Poll;

use oxcoll_coll::{Incoming, Sink, Tag};
use oxcoll_dte::View;
use oxcoll_fallback::shm::{Arrival, SharedMemory};

use super::claim::Claim;
use super::{Check, merge, partners, verdict};
use crate::error::Result;
use crate::team::Team;

/// How far one comparison has come.
pub struct Checking {
    known: [[u8; Claim::BYTES]; 2],
    /// Whether any claim was not a copy of this rank's own two, which match.
    has_merged: bool,
    rounds_done: usize,
    has_sent: bool,
    tag: Tag,
}

impl Check {
    pub fn fits_on_node(&self, team: &Team) -> bool {
        self.blocks.is_empty() && self.own[0].matches(&self.own[1]) && team.shape.nodes() == 1
    }

    /// It needs `fits_on_node`.
    #[inline]
    pub fn begin_on_node(&self, team: &Team, sequence: u32) -> Checking {
        let tag = Tag { team: team.id, sequence, step: 0 };
        Checking { known: self.own_bytes, has_merged: false, rounds_done: 0, has_sent: false, tag }
    }
}

impl Checking {
    /// Goes on until it has a verdict, or has to wait and `keep_trying` says no.
    #[inline(never)]
    pub fn advance(
        &mut self,
        team: &Team,
        memory: &SharedMemory,
        mut keep_trying: impl FnMut() -> bool,
    ) -> Poll<Result<()>> {
        for (to, from) in partners(team.shape.rank(), team.shape.size()).skip(self.rounds_done) {
            let (to, from) = (team.node_ranks[to] as usize, team.node_ranks[from] as usize);
            let mut heard = [[0; Claim::BYTES]; 2];
            let room = View::of_bytes_mut(heard.as_flattened_mut());
            loop {
                self.has_sent =
                    self.has_sent || memory.send_short(to, self.tag, View::of_bytes(self.known.as_flattened()));
                if !self.has_sent {
                    memory.set_aside(from);
                } else if match memory.recv_short(from, self.tag, room.len(), |bytes| room.unpack(bytes)) {
                    Arrival::Other => {
                        memory.poll_recv(from, self.tag, &mut Incoming::new(Sink::Store(room)))?.is_ready()
                    }
                    arrival => arrival == Arrival::Taken,
                } {
                    break;
                }
                if !keep_trying() {
                    return Poll::Pending;
                }
            }
            if !(0..2).all(|index| Claim::are_copies(&self.known[index], &heard[index])) {
                self.known = merge(claims(&self.known), claims(&heard)).map(Claim::to_bytes);
                self.has_merged = true;
            }
            (self.rounds_done, self.has_sent) = (self.rounds_done + 1, false);
        }
        Poll::Ready(if self.has_merged { verdict(claims(&self.known)) } else { Ok(()) })
    }
}

fn claims(bytes: &[[u8; Claim::BYTES]; 2]) -> [Claim; 2] {
    bytes.each_ref().map(Claim::from_bytes)
}
