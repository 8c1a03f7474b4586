//! Messages between the processes of one node, through shared memory.
//!
//! Each pair has one channel in each direction, which all communicators share. A short message travels in the channel,
//! and a long one in chunks that the sender lends from its pool. No message holds another up: a receiver sets aside
//! what it did not ask for, and a sender that finds the pool empty uses the channel.

mod distance;
mod geometry;
mod inbox;
mod mailbox;
mod outbox;
mod pool;
mod prefetch;
mod ring;
mod segment;
mod single_copy;

use std::task::Poll;

pub use geometry::{MAX_RANKS, REGION_BYTES};
pub use inbox::Arrival;
use inbox::Inbox;
pub use mailbox::{Mailbox, MailboxAddress};
use outbox::Outbox;
use oxcoll_coll::{Exclusive, Incoming, Outcome, Outgoing, Tag, Threading};
use oxcoll_dte::View;
use pool::Pool;
use ring::{CELL_BYTES, Consumer, Producer};
pub use segment::{Segment, SegmentFile};
use single_copy::Identity;

/// How a long message should travel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Copies {
    /// The receiver reads the sender's memory, where both buffers are contiguous and the kernel allows it.
    One,
    /// Through chunks, the two copies overlapping.
    Two,
}

struct Common {
    segment: Segment,
    pool: Exclusive<Pool>,
    /// `None` rules single copy out, in both directions.
    identity: Option<Identity>,
}

struct Peer {
    outbox: Exclusive<Outbox>,
    inbox: Exclusive<Inbox>,
}

/// The transport. It follows the contract of `Transport`, but knows its peers by their rank in the node, and it
/// streams: see `Link::streams`.
pub struct SharedMemory {
    peers: Box<[Peer]>,
    common: Common,
}

impl SharedMemory {
    pub fn new(segment: Segment, single_copy: bool, threading: &Threading) -> SharedMemory {
        let peer = |peer| {
            // SAFETY: this consumes the segment, so each end is taken once, and `peers` is dropped before it.
            let (to, from) = unsafe { (segment.channel(segment.rank, peer), segment.channel(peer, segment.rank)) };
            Peer {
                outbox: Exclusive::new(Outbox::new(Producer::new(to), peer, segment.geometry.ring_bytes), threading),
                inbox: Exclusive::new(Inbox::new(Consumer::new(from), peer), threading),
            }
        };
        let peers = (0..segment.ranks).map(peer).collect();
        let pool = Exclusive::new(Pool::new(segment.geometry.chunks), threading);
        let identity = single_copy.then(Identity::new).and_then(Result::ok);
        SharedMemory { peers, common: Common { segment, pool, identity } }
    }

    #[inline(always)]
    pub fn poll_send(&self, peer: usize, tag: Tag, message: &mut Outgoing<'_>, copies: Copies) -> Poll<()> {
        let Some(mut outbox) = self.peers[peer].outbox.try_enter() else { return Poll::Pending };
        if outbox.advance(&self.common, tag, message, copies) { Poll::Ready(()) } else { Poll::Pending }
    }

    #[inline(always)]
    pub fn poll_recv(&self, peer: usize, tag: Tag, message: &mut Incoming<'_>) -> Poll<Outcome> {
        let Some(mut inbox) = self.peers[peer].inbox.try_enter() else { return Poll::Pending };
        if inbox.advance(&self.common, tag, message) { Poll::Ready(message.finish()) } else { Poll::Pending }
    }
}

/// Shortcuts for a message of one piece. The other end may use them or not.
impl SharedMemory {
    pub fn most_short_bytes(&self) -> usize {
        outbox::most_inline(self.common.segment.geometry.ring_bytes)
    }

    /// Sends at most `most_short_bytes`, if there is room.
    #[inline(always)]
    pub fn send_short(&self, peer: usize, tag: Tag, data: View<'_>) -> bool {
        let Some(mut outbox) = self.peers[peer].outbox.try_enter() else { return false };
        outbox.send_short(tag, data)
    }

    /// Gives the next message from `peer` to `take`, if it has this tag and length.
    #[inline(always)]
    pub fn recv_short(&self, peer: usize, tag: Tag, len: usize, take: impl FnOnce(&[u8])) -> Arrival {
        let peer = &self.peers[peer];
        let Some(mut inbox) = peer.inbox.try_enter() else { return Arrival::None };
        inbox.recv_short(
            tag,
            len,
            #[inline(always)]
            |bytes| {
                // The next thing that a rank does after so short a message is often to answer in kind.
                if let Some(outbox) = (len <= CELL_BYTES).then(|| peer.outbox.try_enter()).flatten() {
                    outbox.claim_next_cell();
                }
                take(bytes)
            },
        )
    }

    /// With this and `prepare_to_send_two`, the lines of two short messages in a row travel together.
    #[inline(always)]
    pub fn prepare_to_receive_two(&self, peer: usize) {
        if let Some(inbox) = self.peers[peer].inbox.try_enter() {
            inbox.watch_second_cell();
        }
    }

    #[inline(always)]
    pub fn prepare_to_send_two(&self, peer: usize) {
        if let Some(outbox) = self.peers[peer].outbox.try_enter() {
            outbox.claim_second_cell();
        }
    }

    /// Empties the channel from `peer`, keeping what was in it for later.
    pub fn set_aside(&self, peer: usize) {
        if let Some(mut inbox) = self.peers[peer].inbox.try_enter() {
            inbox.set_aside();
        }
    }
}

#[inline]
fn words<const N: usize>(note: &[u8]) -> [u64; N] {
    let (words, _) = note.as_chunks();
    std::array::from_fn(|index| u64::from_ne_bytes(words[index]))
}
