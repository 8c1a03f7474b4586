//! Allreduce by recursive multiplying: in each round, groups of k ranks send each other their vectors, and each combines
//! them from the lowest rank up, so that all get the same bits.
//!
//! Source: Ruefenacht, Bull and Booth. Cost: log_k p (α + (k-1) n (β + γ)), and two rounds more unless p is a power of k
//! times a number below k.

use crate::algorithms::parts::*;

/// Scratch holds a segment for each rank of a group.
const SEGMENT: usize = 256 << 10;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, parameters: &Parameters) {
    multiply(comm, call.reduction(), call.send.whole(), call.recv.whole(), parameters.radix()).await;
}

pub async fn multiply(comm: &Comm<'_>, op: &Reduction<'_>, input: View<'_>, result: View<'_>, radix: usize) {
    for segment in Segments::new(input.len(), SEGMENT, op.unit()) {
        multiply_segment(comm, op, segment.of(input), segment.of(result), radix).await;
    }
}

async fn multiply_segment(comm: &Comm<'_>, op: &Reduction<'_>, input: View<'_>, result: View<'_>, radix: usize) {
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
    let inbox = comm.scratch(radix * result.len());
    let slot = |digit: usize| inbox.all().slice(digit * result.len(), result.len());
    let index = fold.index(rank);
    for stride in powers(1, radix, fold.core) {
        let (count, own) = (radix.min(fold.core / stride), index / stride % radix);
        let member = |digit: usize| fold.rank(index - own * stride + digit * stride);
        let wrap = |digit: usize| if digit < count { digit } else { digit - count };
        let sends = (1..count).map(|turn| comm.send(member(wrap(own + turn)), partial));
        let receives =
            (1..count).map(|turn| wrap(own + count - turn)).map(|digit| comm.recv(member(digit), slot(digit)));
        join(together(sends), together(receives)).await;

        let operand = |digit: usize| if digit == own { partial } else { slot(digit) };
        let mut combined = operand(0);
        for digit in 1..count {
            let into = if digit + 1 == count { result } else { slot(0) };
            comm.link().combine(op, into, combined, operand(digit));
            combined = into;
        }
        partial = result;
    }
    comm.copy_now(result, partial);
    if let Some(partner) = fold.partner(rank) {
        comm.send(partner, result).await;
    }
}
