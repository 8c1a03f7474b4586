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
    known: [Claim; 2],
    rounds_done: usize,
    has_sent: bool,
    tag: Tag,
}

impl Check {
    pub fn fits_on_node(&self, team: &Team) -> bool {
        self.blocks.is_empty() && team.shape.nodes() == 1
    }

    /// It needs `fits_on_node`.
    #[inline]
    pub fn begin_on_node(&self, team: &Team, sequence: u32) -> Checking {
        Checking { known: self.own, rounds_done: 0, has_sent: false, tag: Tag { team: team.id, sequence, step: 0 } }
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
            let (outgoing, mut heard) = (self.known.map(Claim::to_bytes), [[0; Claim::BYTES]; 2]);
            let room = View::of_bytes_mut(heard.as_flattened_mut());
            loop {
                self.has_sent =
                    self.has_sent || memory.send_short(to, self.tag, View::of_bytes(outgoing.as_flattened()));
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
            self.known = merge(self.known, heard.each_ref().map(Claim::from_bytes));
            (self.rounds_done, self.has_sent) = (self.rounds_done + 1, false);
        }
        Poll::Ready(verdict(self.known))
    }
}
