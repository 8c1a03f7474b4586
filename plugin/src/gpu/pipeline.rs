//! A long blocking reduction runs in segments, so that the copies to and from the device overlap with it.
//!
//! All ranks cut it alike, wherever their own buffers are. One with device memory reduces segment `n` in pinned
//! memory while `n + 1` is copied in and `n - 1` is copied out. Without pinned memory, or once a copy has failed, each
//! segment is staged as a call of its own would be.

use std::ops::Range;

use oxcoll_config::Collective::{self, *};

use super::{Device, Gpus};
use crate::abi::*;
use crate::error::Result;
use crate::team::Team;

const SEGMENT_BYTES: usize = 4 << 20;

pub struct Pipeline<'a> {
    raw: &'a oxcoll_call,
    item_bytes: usize,
    segments: usize,
    /// Where the operand and the result are, if that is on a device.
    operand: Option<(Device<'a>, usize)>,
    result: Option<(Device<'a>, usize)>,
}

impl<'a> Pipeline<'a> {
    /// `None` for a call that is run whole. What decides that is the same on all ranks.
    pub fn new(gpus: &'a Gpus, team: &Team, collective: Collective, raw: &'a oxcoll_call) -> Option<Pipeline<'a>> {
        let (world, rank) = (&team.world, team.shape.rank());
        let by_element = matches!(collective, Reduce | Allreduce | Scan | Exscan) && !team.shape.is_inter();
        if !by_element || !gpus.all_stage_reductions() || raw.recv.count <= 0 {
            return None;
        }
        let datatype = world.types.find(&world.host, raw.recv.datatype).ok()?;
        let total = (raw.recv.count as usize).checked_mul(datatype.size)?;
        if total <= 2 * SEGMENT_BYTES || !datatype.predefined || datatype.extent != datatype.size as i64 {
            return None;
        }
        let has_result =
            if collective == Reduce { raw.root as usize == rank } else { collective != Exscan || rank > 0 };
        let on_device = |buffer: &oxcoll_buffer| {
            let address = buffer.address.expose_provenance();
            gpus.device_at(address).map(|device| (device, address))
        };
        let operand = on_device(if raw.flags & OXCOLL_CALL_SEND_IN_PLACE != 0 { &raw.recv } else { &raw.send });
        let result = has_result.then(|| on_device(&raw.recv)).flatten();
        let segments = total.div_ceil(SEGMENT_BYTES - datatype.size);
        Some(Pipeline { raw, item_bytes: datatype.size, segments, operand, result })
    }

    /// Has `run` serve each segment.
    ///
    /// # Safety
    /// The call's buffers are what MPI says they are.
    pub unsafe fn run(&self, run: impl FnMut(&oxcoll_call) -> Result<()>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            match self.operand.or(self.result) {
                Some((device, _)) => device.with_pinned(4 * SEGMENT_BYTES, |pinned| self.run_segments(pinned, run)),
                None => self.run_segments(None, run),
            }
        }
    }

    unsafe fn run_segments(
        &self,
        mut pinned: Option<usize>,
        mut run: impl FnMut(&oxcoll_call) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        for segment in 0..self.segments {
            // SAFETY: the caller vouches for the buffers, and the copies are finished before the slots are given up.
            if let Some(failed @ Err(_)) = pinned.map(|pinned| unsafe { self.copy_around(pinned, segment) }) {
                (outcome, pinned) = (outcome.and(failed).and(self.finish_copies()), None);
            }
            // The other ranks may not know of an error, and go on to the next segment.
            outcome = outcome.and(run(&self.part(pinned, segment)));
        }
        let Some(pinned) = pinned else { return outcome };
        // SAFETY: as above.
        outcome.and(unsafe { self.copy_out(pinned, self.segments - 1) }).and(self.finish_copies())
    }

    /// The bytes of a segment. Segments are as equal as can be, and none is empty.
    fn range(&self, segment: usize) -> Range<usize> {
        let start = |segment: usize| (self.raw.recv.count as usize * segment / self.segments) * self.item_bytes;
        start(segment)..start(segment + 1)
    }

    fn part(&self, pinned: Option<usize>, segment: usize) -> oxcoll_call {
        let (mut part, range) = (*self.raw, self.range(segment));
        part.recv.count = (range.len() / self.item_bytes) as i64;
        part.send.address = part.send.address.wrapping_byte_add(range.start);
        part.recv.address = part.recv.address.wrapping_byte_add(range.start);
        if let Some(pinned) = pinned.filter(|_| self.operand.is_some()) {
            part.send.address = std::ptr::with_exposed_provenance_mut(operand_slot(pinned, segment));
            part.flags &= !OXCOLL_CALL_SEND_IN_PLACE;
        }
        if let Some(pinned) = pinned.filter(|_| self.result.is_some()) {
            part.recv.address = std::ptr::with_exposed_provenance_mut(result_slot(pinned, segment));
        }
        part
    }

    /// Waits for a segment's operand, and queues the copies that overlap with its reduction.
    ///
    /// # Safety
    /// As for `copy_in` and `copy_out`.
    unsafe fn copy_around(&self, pinned: usize, segment: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            if segment == 0 {
                self.copy_in(pinned, 0)?;
            }
            self.finish_copies()?;
            if segment > 0 {
                self.copy_out(pinned, segment - 1)?;
            }
            if segment + 1 < self.segments { self.copy_in(pinned, segment + 1) } else { Ok(()) }
        }
    }

    /// # Safety
    /// The buffer is valid, and the segment's slot is left alone until `finish_copies`.
    unsafe fn copy_in(&self, pinned: usize, segment: usize) -> Result<()> {
        let (Some((device, base)), range) = (self.operand, self.range(segment)) else { return Ok(()) };
        // SAFETY: as the caller promises.
        unsafe { device.copy(operand_slot(pinned, segment), base + range.start, range.len()) }
    }

    /// # Safety
    /// As for `copy_in`.
    unsafe fn copy_out(&self, pinned: usize, segment: usize) -> Result<()> {
        let (Some((device, base)), range) = (self.result, self.range(segment)) else { return Ok(()) };
        // SAFETY: as the caller promises.
        unsafe { device.copy(base + range.start, result_slot(pinned, segment), range.len()) }
    }

    fn finish_copies(&self) -> Result<()> {
        let devices = [self.operand, self.result].into_iter().flatten();
        devices.map(|(device, _)| device.finish()).fold(Ok(()), Result::and)
    }
}

fn operand_slot(pinned: usize, segment: usize) -> usize {
    pinned + segment % 2 * SEGMENT_BYTES
}

fn result_slot(pinned: usize, segment: usize) -> usize {
    operand_slot(pinned, segment) + 2 * SEGMENT_BYTES
}
