//! Kernels for items of a few short fields, as in an array of structs.

use std::array::from_fn;

use super::moves::{Direction, Exactly, Width};
use super::strided::{Axis, grid};

/// The width of each kind of move, and how many of it a kernel exists for.
const WIDTHS: [usize; 3] = [16, 8, 4];
const MOST: [usize; 3] = [4, 3, 3];

/// Where a move starts, in the item's memory and in its packed bytes.
type Move = (isize, usize);

/// An item as a few moves of each width, with a loop compiled for just that many. The moves of a field may overlap.
pub(crate) struct Pattern([Vec<Move>; 3]);

impl Pattern {
    /// `None` unless a kernel exists for these `(offset, length)` fields.
    pub(super) fn of(fields: &[(isize, usize)]) -> Option<Pattern> {
        let mut moves = [const { Vec::new() }; 3];
        let mut packed = 0;
        for &(offset, len) in fields {
            let mut done = 0;
            while done < len {
                // The narrowest move that ends the field, or else the widest that fits in it.
                let fitting = (0..WIDTHS.len()).filter(|&kind| WIDTHS[kind] <= len);
                let kind = fitting.clone().rfind(|&kind| WIDTHS[kind] >= len - done).or(fitting.min())?;
                let start = done.min(len - WIDTHS[kind]);
                moves[kind].push((offset + start as isize, packed + start));
                done = start + WIDTHS[kind];
            }
            packed += len;
        }
        moves.iter().zip(MOST).all(|(moves, most)| moves.len() <= most).then_some(Pattern(moves))
    }

    pub(super) unsafe fn transfer<D: Direction>(&self, direction: D, items: Axis, memory: *mut u8, packed: *mut u8) {
        type Kernel<D> = unsafe fn(D, &Pattern, Axis, *mut u8, *mut u8);
        macro_rules! kernels {
            () => {
                [kernels!(0), kernels!(1), kernels!(2), kernels!(3), kernels!(4)]
            };
            ($a:tt) => {
                [kernels!($a, 0), kernels!($a, 1), kernels!($a, 2), kernels!($a, 3)]
            };
            ($a:tt, $b:tt) => {
                [moves::<D, $a, $b, 0>, moves::<D, $a, $b, 1>, moves::<D, $a, $b, 2>, moves::<D, $a, $b, 3>]
            };
        }
        let kernels: &[[[Kernel<D>; MOST[2] + 1]; MOST[1] + 1]; MOST[0] + 1] = &const { kernels!() };
        let [wide, middle, narrow] = &self.0;
        // SAFETY: the caller's.
        unsafe { kernels[wide.len()][middle.len()][narrow.len()](direction, self, items, memory, packed) }
    }
}

unsafe fn moves<D: Direction, const WIDE: usize, const MIDDLE: usize, const NARROW: usize>(
    direction: D,
    Pattern([wide, middle, narrow]): &Pattern,
    items: Axis,
    mut memory: *mut u8,
    mut packed: *mut u8,
) {
    // Copies can stay in registers. They count from the first move, which then needs none.
    let (wide, middle, narrow) = (&wide[..WIDE], &middle[..MIDDLE], &narrow[..NARROW]);
    let Some(&first) = wide.first().or(middle.first()).or(narrow.first()) else { return };
    let relative = |(in_memory, in_stream): Move| (in_memory.wrapping_sub(first.0), in_stream.wrapping_sub(first.1));
    let wide: [Move; WIDE] = from_fn(|i| relative(wide[i]));
    let middle: [Move; MIDDLE] = from_fn(|i| relative(middle[i]));
    let narrow: [Move; NARROW] = from_fn(|i| relative(narrow[i]));
    (memory, packed) = (memory.wrapping_offset(first.0), packed.wrapping_add(first.1));
    for _ in 0..items.count {
        // SAFETY: the caller vouches for the items, and each move lies inside a field.
        unsafe {
            each(direction, Exactly::<{ WIDTHS[0] }>, &wide, memory, packed);
            each(direction, Exactly::<{ WIDTHS[1] }>, &middle, memory, packed);
            each(direction, Exactly::<{ WIDTHS[2] }>, &narrow, memory, packed);
        }
        (memory, packed) = items.at(1, memory, packed);
    }
}

#[inline(always)]
unsafe fn each(direction: impl Direction, width: impl Width, moves: &[Move], memory: *mut u8, packed: *mut u8) {
    for &(in_memory, in_stream) in moves {
        // SAFETY: the caller's.
        unsafe { width.transfer(direction, memory.wrapping_offset(in_memory), packed.wrapping_add(in_stream)) }
    }
}

/// Transfers items of a few short `(offset, length)` fields, one field at a time over as many items as stay in cache.
pub(super) unsafe fn fields<D: Direction>(
    direction: D,
    fields: &[(isize, usize)],
    items: Axis,
    memory: *mut u8,
    packed: *mut u8,
) {
    let batch = (4096 / items.stride.unsigned_abs().max(1)).clamp(16, 256);
    for first in (0..items.count).step_by(batch) {
        let (memory, mut packed) = items.at(first, memory, packed);
        let batch = Axis { count: batch.min(items.count - first), ..items };
        for &(offset, len) in fields {
            // SAFETY: the caller vouches for every field.
            unsafe { grid(direction, len, Axis::SINGLE, batch, memory.wrapping_offset(offset), packed) };
            packed = packed.wrapping_add(len);
        }
    }
}
