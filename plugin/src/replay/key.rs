//! What makes two calls the same to a script.

use std::ffi::c_void;

use oxcoll_coll::{Blocks, Call};
use oxcoll_config::{Collective, Form};

use crate::abi::*;
use crate::arguments::is_typed;
use crate::slot::slot_of;
use crate::team::Team;

/// Enough for an alltoallv of 64 ranks.
const MOST_WORDS: usize = 256;

/// All of a call but its arrays and its addresses, of which it has only what makes them wrong.
#[derive(Clone, Copy, Default)]
pub(super) struct Key([u64; 7]);

impl Key {
    #[inline(always)]
    pub fn of(team: &Team, raw: &oxcoll_call, form: Form) -> Key {
        let (send, recv) = (&raw.send, &raw.recv);
        let addresses = [send.address.is_null(), recv.address.is_null(), send.address == recv.address];
        Key([
            addresses.into_iter().fold(team.serial * 4 + form as u64, |key, bit| key * 2 + u64::from(bit)),
            u64::from(raw.flags) << 32 | u64::from(raw.collective),
            u64::from(raw.op) << 32 | u64::from(raw.root as u32),
            send.count as u64,
            send.datatype as u64,
            recv.count as u64,
            recv.datatype as u64,
        ])
    }

    #[inline(always)]
    pub fn is(&self, other: &Key) -> bool {
        self.0.iter().zip(other.0).all(|(&word, other)| word == other)
    }

    /// Calls that differ only in their arrays mostly keep those in different places, and so get different slots.
    #[inline(always)]
    pub fn slot(&self, raw: &oxcoll_call, bits: u32) -> usize {
        let arrays = raw.send.counts.addr().wrapping_add(raw.recv.counts.addr()) as u64;
        slot_of(self.0.iter().fold(arrays, |mixed, &word| mixed.rotate_left(9) ^ word), bits)
    }
}

/// The counts, displacements and types that a v or w form read on this rank.
pub(super) struct Arrays {
    /// Of each array in `addresses`, in words.
    lens: [u16; 6],
    words: Vec<u32>,
}

impl Arrays {
    pub fn empty() -> Arrays {
        Arrays { lens: [0; 6], words: Vec::with_capacity(MOST_WORDS) }
    }

    /// How many words of each array `call` was read from; `None` if they are too many to keep.
    pub fn lens(raw: &oxcoll_call, call: &Call<'_>) -> Option<[u16; 6]> {
        let blocks = |blocks| if let Blocks::Listed(views) = blocks { views.len() } else { 0 };
        let width = |is_wide: bool| 1 + usize::from(is_wide);
        let has = |flag| raw.flags & flag != 0;
        let counts = width(has(OXCOLL_CALL_WIDE_COUNTS));
        let displacements = width(has(OXCOLL_CALL_WIDE_DISPLACEMENTS));
        let types =
            if is_typed(call.collective) { width(!has(OXCOLL_CALL_NARROW_TYPES) && usize::BITS == 64) } else { 0 };
        let side = |blocks: usize| [counts, displacements, types].map(|width| width * blocks);
        let sides = match call.collective {
            Collective::ReduceScatter => [side(0), [counts * blocks(call.send), 0, 0]],
            _ if has(OXCOLL_CALL_SEND_IN_PLACE) => [side(0), side(blocks(call.recv))],
            _ => [side(blocks(call.send)), side(blocks(call.recv))],
        };
        let lens = sides.as_flattened();
        (lens.iter().sum::<usize>() <= MOST_WORDS).then(|| std::array::from_fn(|index| lens[index] as u16))
    }

    /// # Safety
    /// `lens` is this call's, and its arrays are what MPI says they are.
    pub unsafe fn keep(&mut self, raw: &oxcoll_call, lens: [u16; 6]) {
        self.lens = lens;
        self.words.clear();
        for (address, len) in addresses(raw).into_iter().zip(lens).filter(|&(_, len)| len > 0) {
            // SAFETY: as the caller promises.
            self.words.extend_from_slice(unsafe { std::slice::from_raw_parts(address.cast(), len.into()) });
        }
    }

    /// # Safety
    /// The call has the key of the one that was kept, and its arrays are null or what MPI says they are.
    #[inline(always)]
    pub unsafe fn are_those_of(&self, raw: &oxcoll_call) -> bool {
        // SAFETY: as the caller promises.
        self.words.is_empty() || unsafe { self.compare(raw) }
    }

    #[inline(never)]
    unsafe fn compare(&self, raw: &oxcoll_call) -> bool {
        let mut kept = self.words.iter();
        addresses(raw).into_iter().zip(self.lens).all(|(address, len)| {
            // SAFETY: calls with one key read as much of each array.
            let word = |index| (!address.is_null()).then(|| unsafe { &*address.cast::<u32>().add(index) });
            (0..len.into()).all(|index| word(index) == kept.next())
        })
    }
}

#[inline(always)]
fn addresses(oxcoll_call { send, recv, .. }: &oxcoll_call) -> [*const c_void; 6] {
    [send.counts, send.displacements, send.datatypes, recv.counts, recv.displacements, recv.datatypes]
}
