//! `OXCOLL_CHECK`: ranks compare their arguments before a call, and all of them learn of a difference.

mod claim;
mod on_node;
mod signature;

use std::future::{Future, poll_fn};
use std::pin::pin;
use std::task::Poll;

use claim::{Claim, Data};
pub use on_node::Checking;
use oxcoll_coll::{Blocks, Call, Comm, Root};
use oxcoll_config::Collective::*;
use oxcoll_dte::View;
pub use signature::Signature;

use crate::abi::*;
use crate::arguments::datatype_at;
use crate::error::Result;
use crate::team::Team;

#[derive(Clone)]
pub struct Check {
    /// Two claims that match unless this rank's own two buffers do not.
    own: [Claim; 2],
    own_bytes: [[u8; Claim::BYTES]; 2],
    /// Where blocks have sizes of their own: what this rank sends to each rank, and what it expects from it.
    blocks: Vec<[Data; 2]>,
}

impl Check {
    /// `None` for calls that a host may keep some ranks out of: a comparison would wait for those.
    ///
    /// # Safety
    /// `call` has just been read from `raw`.
    #[inline(never)]
    pub unsafe fn new(team: &Team, raw: &oxcoll_call, call: &Call<'_>) -> Option<Check> {
        let (collective, rank) = (call.collective, team.shape.rank());
        let Root::Rank(root) = call.root else { return None };
        if team.shape.is_inter() || collective.is_neighbor() {
            return None;
        }
        let data = |buffer: &oxcoll_buffer, blocks: Blocks<'_>, index: usize| {
            // SAFETY: the call was read with this many blocks.
            data(team, || unsafe { datatype_at(raw, buffer, collective == Alltoallw, index) }, blocks.at(index).len())
        };
        let in_place = |flag| call.in_place && raw.flags & flag != 0;
        let sender =
            if collective.is_reduction() || in_place(OXCOLL_CALL_SEND_IN_PLACE) { &raw.recv } else { &raw.send };
        let receiver = if collective == Bcast || in_place(OXCOLL_CALL_RECV_IN_PLACE) { &raw.send } else { &raw.recv };
        let (sent, expected) = (|to| data(sender, call.send, to), |from| data(receiver, call.recv, from));
        let only_if = |condition: bool, data: &dyn Fn() -> Data| if condition { data() } else { Data::default() };

        let edge = |peer| match collective {
            Gatherv => [only_if(peer == root, &|| sent(0)), only_if(rank == root, &|| expected(peer))],
            Scatterv => [only_if(rank == root, &|| sent(peer)), only_if(peer == root, &|| expected(0))],
            Allgatherv => [sent(0), expected(peer)],
            ReduceScatter => [sent(peer), expected(0)],
            _ => [sent(peer), expected(peer)],
        };
        let is_listed = matches!(collective, Gatherv | Scatterv | Allgatherv | ReduceScatter | Alltoallv | Alltoallw);
        let shared = match collective {
            _ if is_listed => [Data::default(); 2],
            Scatter if rank != root => [expected(0); 2],
            Gather | Scatter | Allgather | Alltoall if rank == root || !collective.is_rooted() => {
                [sent(0), expected(0)]
            }
            _ => [sent(0); 2],
        };
        let op = if collective.is_reduction() { raw.op as u8 } else { 0 };
        let claim = |data| Claim { rank: rank as u32, collective: collective as u8, op, root: root as u32, data };
        let blocks = if is_listed { (0..team.shape.size()).map(edge).collect() } else { Vec::new() };
        let own = shared.map(claim);
        Some(Check { own, own_bytes: own.map(Claim::to_bytes), blocks })
    }

    /// Gives an error on all ranks, or on none.
    pub async fn run(&self, comm: Comm<'_>) -> Result<()> {
        spread(comm, self.own).await?;
        if self.blocks.is_empty() {
            return Ok(());
        }
        let (rank, size) = (comm.rank(), comm.size());
        let mut found = self.own;
        for distance in 0..size {
            let (to, from) = ((rank + distance) % size, (rank + size - distance) % size);
            let offered = [Claim { data: self.blocks[to][0], ..self.own[0] }; 2];
            let [sent, _] = if distance == 0 { offered } else { pass(comm, to, from, offered).await };
            let expected = Claim { data: self.blocks[from][1], ..self.own[0] };
            if !sent.matches(&expected) {
                found = [sent, expected];
            }
        }
        spread(comm, found).await
    }
}

fn data(team: &Team, handle: impl FnOnce() -> usize, bytes: usize) -> Data {
    if bytes == 0 {
        return Data::default();
    }
    let (world, handle) = (&team.world, handle());
    let of = |datatype: &crate::types::Type| {
        let item = datatype.signature.get_or_init(|| Signature::of(&world.host, handle));
        let signature = item.map_or(0, |item| item.repeated((bytes / datatype.size) as u64).fingerprint());
        Data { bytes: bytes as u64, signature, element: datatype.element }
    };
    let derived = || world.types.find(&world.host, handle).map(|datatype| of(&datatype)).unwrap_or_default();
    world.types.at_hand(handle).map_or_else(derived, of)
}

/// A dissemination in which each rank keeps the first two claims that it finds not to match.
async fn spread(comm: Comm<'_>, mut known: [Claim; 2]) -> Result<()> {
    for (to, from) in partners(comm.rank(), comm.size()) {
        known = merge(known, pass(comm, to, from, known).await);
    }
    verdict(known)
}

/// To whom a rank sends in each round, and from whom it receives.
fn partners(rank: usize, size: usize) -> impl Iterator<Item = (usize, usize)> {
    let wrap = move |rank: usize| if rank >= size { rank - size } else { rank };
    let distances = (0..).map(|power| 1 << power).take_while(move |&distance| distance < size);
    distances.map(move |distance| (wrap(rank + distance), wrap(rank + size - distance)))
}

#[inline(always)]
fn merge(known: [Claim; 2], heard: [Claim; 2]) -> [Claim; 2] {
    // A claim that matches any signature must not hide two that differ.
    let exact = |[first, second]: [Claim; 2]| if first.data.signature == 0 { second } else { first };
    match (known[0].matches(&known[1]), heard[0].matches(&heard[1])) {
        (false, _) => known,
        (true, false) => heard,
        (true, true) => [exact(known), exact(heard)],
    }
}

fn verdict([first, second]: [Claim; 2]) -> Result<()> {
    if first.matches(&second) { Ok(()) } else { Err(first.against(&second)) }
}

async fn pass(comm: Comm<'_>, to: usize, from: usize, claims: [Claim; 2]) -> [Claim; 2] {
    let (outgoing, mut incoming) = (claims.map(Claim::to_bytes), [[0; Claim::BYTES]; 2]);
    {
        let mut sending = pin!(comm.send(to, View::of_bytes(outgoing.as_flattened())));
        let mut receiving = pin!(comm.recv(from, View::of_bytes_mut(incoming.as_flattened_mut())));
        let (mut sent, mut received) = (false, false);
        poll_fn(|context| {
            sent = sent || sending.as_mut().poll(context).is_ready();
            received = received || receiving.as_mut().poll(context).is_ready();
            if sent && received { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
    incoming.each_ref().map(Claim::from_bytes)
}
