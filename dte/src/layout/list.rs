//! Finds the best form for a list of runs.

use super::{Block, Layout, Node, Shape};
use crate::error::{Budget, Result, narrow};

/// A table may cut a run into this many units on average. Past that, a branch for each run is cheaper.
const UNITS_PER_RUN: usize = 8;

/// What one pass learns about the merged runs.
struct Survey {
    origin: i64,
    count: usize,
    size: u128,
    low: i64,
    high: i64,
    /// The greatest common divisor of the lengths.
    unit: usize,
    /// The distance between the first two runs, and whether all others keep it.
    stride: i64,
    evenly_spaced: bool,
}

impl Layout {
    /// The layout of `(displacement, length)` runs. The end of each, and the sum of the lengths, fit in an `i64`.
    pub fn of_runs(runs: impl Iterator<Item = (i64, usize)> + Clone, budget: &mut Budget) -> Result<Layout> {
        let Survey { origin, count, size, low, high, unit, stride, evenly_spaced } = survey(runs.clone());
        if count == 0 {
            return Ok(Layout::empty());
        }
        let size = narrow(size as i128)? as usize;
        let reach = narrow(high as i128 - low as i128)?;
        let units = size / unit;
        if evenly_spaced && units == count {
            return Layout::run(origin, unit).repeated(count, stride);
        }
        let is_short = size / count < 256 && units <= count * UNITS_PER_RUN;
        let shape = if reach <= i32::MAX as i64 && (units == count || is_short) {
            Shape::Table { unit, offsets: table(runs, origin, unit, units, budget)? }
        } else {
            let mut blocks = budget.allocate(count)?;
            let mut end = 0;
            merged(runs, |at, len| {
                end += len;
                blocks.push(Block { offset: at - origin, end });
            });
            Shape::Blocks(blocks)
        };
        Layout::checked(origin, Node { size, low: low - origin, high: high - origin, runs: count, levels: 1, shape })
    }
}

/// Visits the runs with the empty ones dropped and adjacent ones joined.
#[inline(always)]
fn merged(runs: impl Iterator<Item = (i64, usize)>, mut visit: impl FnMut(i64, usize)) {
    let mut runs = runs.filter(|&(_, len)| len != 0);
    let Some((mut start, mut held)) = runs.next() else { return };
    for (at, len) in runs {
        if at == start + held as i64 {
            held += len;
        } else {
            visit(start, held);
            (start, held) = (at, len);
        }
    }
    visit(start, held);
}

fn survey(runs: impl Iterator<Item = (i64, usize)>) -> Survey {
    let (low, high) = (i64::MAX, i64::MIN);
    let mut survey = Survey { origin: 0, count: 0, size: 0, low, high, unit: 0, stride: 0, evenly_spaced: true };
    let mut previous = 0;
    merged(
        runs,
        #[inline(always)]
        |at, len| {
            match survey.count {
                0 => (survey.origin, survey.unit) = (at, len),
                1 => survey.stride = at.wrapping_sub(previous),
                _ => survey.evenly_spaced &= at.wrapping_sub(previous) == survey.stride,
            }
            previous = at;
            survey.count += 1;
            survey.size += len as u128;
            survey.low = survey.low.min(at);
            survey.high = survey.high.max(at + len as i64);
            // The mask settles nearly every run without a division.
            let unit = survey.unit;
            if (len | unit) & (unit - 1) != 0 && len != unit {
                survey.unit = common_divisor(len, unit);
            }
        },
    );
    survey
}

fn common_divisor(mut a: usize, mut b: usize) -> usize {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a
}

fn table(
    runs: impl Iterator<Item = (i64, usize)>,
    origin: i64,
    unit: usize,
    units: usize,
    budget: &mut Budget,
) -> Result<Vec<i32>> {
    // Entries are written a group at a time and the excess is cut off, so a run's length is no branch to mispredict.
    const GROUP: usize = 8;
    let mut offsets = budget.allocate(units + GROUP)?;
    let steps: [i32; GROUP] = std::array::from_fn(|i| (i * unit) as i32);
    let shift = unit.is_power_of_two().then(|| unit.trailing_zeros());
    merged(
        runs,
        #[inline(always)]
        |at, len| {
            let end = offsets.len() + shift.map_or_else(|| len / unit, |shift| len >> shift);
            let mut offset = (at - origin) as i32;
            while offsets.len() < end {
                offsets.extend_from_slice(&steps.map(|step| offset.wrapping_add(step)));
                offset = offset.wrapping_add((GROUP * unit) as i32);
            }
            offsets.truncate(end);
        },
    );
    Ok(offsets)
}
