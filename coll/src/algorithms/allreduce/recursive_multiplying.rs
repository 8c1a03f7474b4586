//! Allreduce by recursive multiplying: in each round, groups of k ranks send each other their vectors, and each combines
//! them from the lowest rank up, so that all get the same bits.
//!
//! Source: Ruefenacht, Bull and Booth. Cost: log_k p (α + (k-1) n (β + γ)), and two rounds more unless p is a power of k
//! times a number below k.

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    let op = call.reduction();
    for segment in Segments::new(call.send.whole().len(), parameters.segment(), op.unit()) {
        multiply(comm, op, segment.of(call.send.whole()), segment.of(call.recv.whole()), parameters.radix()).await;
    }
}

pub async fn multiply(comm: &Comm<'_>, op: &Reduction<'_>, input: View<'_>, result: View<'_>, radix: usize) {
    let (rank, size) = (comm.rank(), comm.size());
    let last_stride = powers(1, radix, size + 1).last().unwrap_or(1);
    let fold = Fold::new(size, size - size % last_stride);
    if let Some(stand_in) = fold.stand_in(rank) {
        comm.send(stand_in, input).await;
        return comm.recv(stand_in, result).await;
    }
    let mut partial = input;
    if let Some(partner) = fold.partner(rank) {
        comm.recv_to(partner, comm.in_rank_order(partner, op, result, input)).await;
        partial = result;
    }
    let spare = comm.scratch(result.len());
    let index = fold.index(rank);
    for stride in powers(1, radix, fold.core) {
        let (count, own) = (radix.min(fold.core / stride), index / stride % radix);
        let member = |digit: usize| fold.rank(index - own * stride + digit * stride);
        let into = if partial.same_as(result) { spare.all() } else { result };
        let sends = (1..count).map(|turn| own + turn).map(|digit| if digit < count { digit } else { digit - count });
        join(together(sends.map(|digit| comm.send(member(digit), partial))), async {
            // The first two operands meet as the one that is not this rank's arrives.
            if own < 2 {
                comm.recv_to(member(1 - own), comm.in_rank_order(member(1 - own), op, into, partial)).await;
            } else {
                comm.recv(member(0), into).await;
            }
            let append = Sink::Reduce { into, with: into, op, arriving: Operand::Right };
            for digit in if own < 2 { 2 } else { 1 }..count {
                if digit == own { comm.deliver(append, partial) } else { comm.recv_to(member(digit), append).await }
            }
        })
        .await;
        partial = into;
    }
    comm.copy_now(result, partial);
    if let Some(partner) = fold.partner(rank) {
        comm.send(partner, result).await;
    }
}
