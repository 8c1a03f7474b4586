//! Scatter/gather lists, cut to a device's limits.

use crate::layout::Runs;

/// What one work request of a device may hold. Each limit is at least 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListLimits {
    pub entries: usize,
    /// The bytes of one entry.
    pub entry_bytes: usize,
    /// The bytes of all entries together.
    pub bytes: usize,
}

/// The scatter/gather lists of a view, in packed order. Each is as full as the limits allow.
#[derive(Clone)]
pub struct Lists<'a> {
    runs: Runs<'a>,
    /// What a limit cut off the last run.
    rest: Option<(usize, usize)>,
    limits: ListLimits,
}

impl<'a> Lists<'a> {
    pub(crate) fn new(runs: Runs<'a>, limits: ListLimits) -> Self {
        assert!(limits.entries > 0 && limits.entry_bytes > 0 && limits.bytes > 0, "no list fits in {limits:?}");
        Lists { runs, rest: None, limits }
    }

    /// Hands `entry` the address and length of each entry of the next list. Returns the list's bytes: 0 after the last.
    pub fn next_list(&mut self, mut entry: impl FnMut(usize, usize)) -> usize {
        let mut room = self.limits.bytes;
        for _ in 0..self.limits.entries {
            let Some((address, len)) = self.rest.take().or_else(|| self.runs.next()) else { break };
            let taken = len.min(room).min(self.limits.entry_bytes);
            entry(address, taken);
            self.rest = (taken < len).then(|| (address.wrapping_add(taken), len - taken));
            room -= taken;
            if room == 0 {
                break;
            }
        }
        self.limits.bytes - room
    }
}
