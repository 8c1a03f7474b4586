//! Tree allreduce: segments are combined on their way up a k-nomial tree, while earlier ones come down it.
//!
//! Cost: 2 log_k p (α + (k-1) nβ) + (k-1) log_k p nγ, in only 2 (p-1) messages a segment.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    up_and_down(comm, &Tree::knomial(comm, 0, parameters.radix()), call, parameters.segment()).await;
}

pub async fn up_and_down(comm: &Comm<'_>, tree: &Tree, call: &Call<'_>, segment: usize) {
    let (op, result) = (call.reduction(), call.recv.whole());
    let segments = Segments::new(result.len(), segment, op.unit());
    let upward = Upward { op, input: call.send.whole(), output: Some(result) };
    let reduced = Progress::none();
    join(flow_up(comm, tree, upward, segments, &reduced), flow_down(comm, tree, result, segments, &reduced)).await;
}
