//! The comparison of a replayed call. It sends the messages that `Check::run` would, without a link's cost.

use std::task::Poll;

use oxcoll_coll::{Incoming, Sink, Tag};
use oxcoll_dte::View;
use oxcoll_fallback::shm::{Arrival, SharedMemory};

use super::Check;
use super::comparison::{Comparison, Message};
use crate::error::Result;
use crate::team::Team;

/// How far one comparison has come.
pub struct Checking {
    comparison: Comparison,
    has_sent: bool,
    sequence: u32,
}

impl Checking {
    /// The team is on one node.
    #[inline]
    pub fn new(check: &Check, sequence: u32) -> Checking {
        Checking { comparison: Comparison::new(check), has_sent: false, sequence }
    }

    /// Goes on until it has a verdict, or has to wait and `keep_trying` says no.
    #[inline(never)]
    pub fn advance(
        &mut self,
        check: &Check,
        team: &Team,
        memory: &SharedMemory,
        mut keep_trying: impl FnMut() -> bool,
    ) -> Poll<Result<()>> {
        let tag = Tag { team: team.id, sequence: self.sequence, step: 0 };
        while let Some((to, said, from)) = self.comparison.next_round(check) {
            let (to, from) = (team.node_ranks[to] as usize, team.node_ranks[from] as usize);
            let mut heard = Message::default();
            let room = View::of_bytes_mut(heard.as_flattened_mut());
            loop {
                self.has_sent = self.has_sent || memory.send_short(to, tag, View::of_bytes(said.as_flattened()));
                if !self.has_sent {
                    memory.set_aside(from);
                } else if match memory.recv_short(from, tag, room.len(), |bytes| room.unpack(bytes)) {
                    Arrival::Other => memory.poll_recv(from, tag, &mut Incoming::new(Sink::Store(room)))?.is_ready(),
                    arrival => arrival == Arrival::Taken,
                } {
                    break;
                }
                if !keep_trying() {
                    return Poll::Pending;
                }
            }
            self.comparison.hear(check, &heard);
            self.has_sent = false;
        }
        Poll::Ready(self.comparison.verdict())
    }
}
