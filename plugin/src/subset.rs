//! Gives one stage of a blocking call to the host's own collective, so that a site's UCC or SHARP still serves it.

use oxcoll_coll::{Call, Comm, Delegated, Fault, Root};
use oxcoll_config::Collective;
use oxcoll_dte::View;

use crate::abi::*;
use crate::decline::InsideHost;
use crate::team::Team;

/// The most bytes of one call of the host's, whose counts may have 32 bits.
const MOST_BYTES: usize = 1 << 30;

pub fn delegate<'a>(team: &'a Team, raw: &'a oxcoll_call, comm: Comm<'a>, call: &'a Call<'a>) -> Option<Delegated<'a>> {
    let host = &team.world.host;
    // The stage's buffers hold packed bytes, which the host can reduce only if the type has no gaps. All ranks of a
    // reduction pass the same type.
    let is_plain = |handle| {
        let found = team.world.types.find(host, handle);
        found.is_ok_and(|found| found.predefined && found.extent == found.size as i64)
    };
    let possible = host.runs_subset_collectives()
        && matches!(
            call.collective,
            Collective::Barrier | Collective::Bcast | Collective::Reduce | Collective::Allreduce
        )
        && call.send.at(0).len() <= MOST_BYTES
        && (call.op.is_none() || is_plain(raw.recv.datatype));
    possible.then(|| Box::pin(async move { run(team, raw, comm, call) }) as Delegated<'a>)
}

fn run(team: &Team, raw: &oxcoll_call, comm: Comm<'_>, call: &Call<'_>) {
    let (send, recv) = (call.send.at(0), call.recv.at(0));
    let mut packed = Vec::new();
    let address = |view: View<'_>| view.as_contiguous().unwrap_or_default().cast();
    let mut stage = oxcoll_call { collective: call.collective as u32, flags: 0, ..*raw };
    stage.root = if let Root::Rank(root) = call.root { root as i32 } else { 0 };
    (stage.send.address, stage.recv.address) = (address(send), address(recv));
    stage.send.count = send.len() as i64;
    if let Some(op) = call.op {
        stage.recv.count = (send.len() / op.unit()) as i64;
        stage.flags = if send.same_as(recv) { OXCOLL_CALL_SEND_IN_PLACE } else { 0 };
    } else if call.collective == Collective::Bcast && send.as_contiguous().is_none() {
        packed.resize(send.len(), 0);
        send.pack(&mut packed);
        stage.send.address = packed.as_mut_ptr().cast();
    }
    let ranks: Vec<i32> = (0..comm.size()).map(|rank| comm.link_rank(rank) as i32).collect();
    let _inside = InsideHost::enter();
    // SAFETY: the buffers are the views' own bytes or `packed`, and the handles are those of the running call.
    match unsafe { team.world.host.subset_collective(team.cookie(), &ranks, &stage) } {
        0 if packed.is_empty() || call.root == Root::Rank(comm.rank()) => {}
        0 => recv.unpack(&packed),
        code => comm.link().fail(Fault::Transport(format!("the host's {} failed with {code}", call.collective))),
    }
}
