//! Bcast and reduce on an intercommunicator along a k-nomial tree over the other group, whose rank 0 talks to the root.
//!
//! Cost: (1 + log_k q) (α + (k-1) nβ), for q remote ranks.

use crate::algorithms::parts::*;

pub async fn bcast(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    match call.root {
        Root::Here => {
            for segment in Segments::new(call.send.whole().len(), parameters.segment(), 1) {
                comm.send(comm.remote(0), segment.of(call.send.whole())).await;
            }
        }
        Root::Rank(root) => {
            bcast_along(comm, &below(comm, root, parameters), call.recv.whole(), parameters.segment()).await;
        }
        Root::Absent => {}
    }
}

pub async fn reduce(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    match call.root {
        Root::Here => {
            for segment in Segments::new(call.recv.whole().len(), parameters.segment(), call.reduction().unit()) {
                comm.recv(comm.remote(0), segment.of(call.recv.whole())).await;
            }
        }
        Root::Rank(root) => {
            let upward = Upward { op: call.reduction(), input: call.send.whole(), output: None };
            reduce_along(comm, &below(comm, root, parameters), upward, parameters.segment()).await;
        }
        Root::Absent => {}
    }
}

/// The local group's tree, hung below the remote root.
fn below(comm: &Comm<'_>, root: usize, parameters: &Parameters) -> Tree {
    let mut tree = Tree::knomial(comm, 0, parameters.radix());
    tree.parent.get_or_insert(comm.remote(root));
    tree
}
