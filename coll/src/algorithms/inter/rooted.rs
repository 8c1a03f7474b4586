//! Linear rooted collectives on an intercommunicator: the root talks to each rank of the other group.
//!
//! Every message goes between the two ranks whose data it is, so it does not matter that a host keeps a rank without
//! data from calling. Cost: α + q nβ, for q remote ranks.

use crate::algorithms::parts::*;

pub async fn bcast(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    from_root(comm, call, |_| call.send.whole()).await;
}

pub async fn scatter(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    from_root(comm, call, |rank| call.send.at(rank)).await;
}

pub async fn gather(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    match call.root {
        Root::Here => together(remote_ranks(comm).map(|rank| comm.recv(comm.remote(rank), call.recv.at(rank)))).await,
        Root::Rank(root) => comm.send(comm.remote(root), call.send.whole()).await,
        Root::Absent => {}
    }
}

pub async fn reduce(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    match call.root {
        Root::Here => {
            let into = call.recv.whole();
            comm.recv(comm.remote(0), into).await;
            for rank in remote_ranks(comm).skip(1) {
                let sink = Sink::Reduce { into, with: into, op: call.reduction(), arriving: Operand::Right };
                comm.recv_to(comm.remote(rank), sink).await;
            }
        }
        Root::Rank(root) => comm.send(comm.remote(root), call.send.whole()).await,
        Root::Absent => {}
    }
}

async fn from_root<'a>(comm: &Comm<'a>, call: &Call<'a>, block: impl Fn(usize) -> View<'a>) {
    match call.root {
        Root::Here => together(remote_ranks(comm).map(|rank| comm.send(comm.remote(rank), block(rank)))).await,
        Root::Rank(root) => comm.recv(comm.remote(root), call.recv.whole()).await,
        Root::Absent => {}
    }
}

fn remote_ranks(comm: &Comm<'_>) -> Range<usize> {
    0..comm.shape().remote_size()
}
