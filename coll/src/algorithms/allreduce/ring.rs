//! Ring allreduce: each of p pieces goes once round the ring to be combined, and once more to be shared.
//!
//! Source: Patarasuk and Yuan. Cost: 2 (p-1) α + 2nβ + nγ, for any p.

use crate::algorithms::parts::*;

use crate::algorithms::allgather::ring::circulate;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let op = call.reduction();
    for segment in Segments::new(call.send.whole().len(), parameters.segment(), op.unit()) {
        let (input, result) = (segment.of(call.send.whole()), segment.of(call.recv.whole()));
        let pieces = Pieces::new(segment.len, comm.size(), op.unit());
        let mut passing = pieces.at(comm.below(1)).of(input);
        for distance in 2..=comm.size() {
            let piece = pieces.at(comm.below(distance));
            let sink = Sink::Reduce { into: piece.of(result), with: piece.of(input), op, arriving: Operand::Left };
            join(comm.send(comm.above(1), passing), comm.recv_to(comm.below(1), sink)).await;
            passing = piece.of(result);
        }
        circulate(comm, passing, |rank| pieces.at(rank).of(result), None).await;
    }
}
