//! Pairwise alltoall, alltoallv and alltoallw: in round i a rank sends to the one i above it and receives from the one
//! i below.
//!
//! In place, the blocks that the first half of the rounds overwrite are saved for the second.
//!
//! Source: Thakur, Rabenseifner and Gropp, on MPICH's collectives. Cost: (p-1) (α + nβ).

use crate::algorithms::parts::*;

pub async fn run(comm: &Comm<'_>, call: &Call<'_>, _: &Parameters) {
    let size = comm.size();
    let endangered = (size.div_ceil(2)..size).filter(|_| call.in_place);
    let blocks = endangered.map(|distance| call.send.at(comm.above(distance)));
    let saved = comm.scratch(blocks.clone().map(|block| block.len()).sum());
    let mut offset = 0;
    for block in blocks {
        comm.copy_now(saved.all().slice(offset, block.len()), block);
        offset += block.len();
    }

    let mut own_copy = comm.copy(call.recv.at(comm.rank()), call.send.at(comm.rank()));
    offset = 0;
    for distance in 1..size {
        let (to, from) = (comm.above(distance), comm.below(distance));
        let mut block = call.send.at(to);
        if call.in_place && 2 * distance >= size {
            block = saved.all().slice(offset, block.len());
            offset += block.len();
        }
        join(comm.send(to, block), join(&mut own_copy, comm.recv(from, call.recv.at(from)))).await;
    }
    own_copy.await;
}
