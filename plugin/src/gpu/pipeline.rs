//! A long blocking reduction runs in segments, so that the copies to and from the device overlap with it.
//!
//! All ranks cut it alike, wherever their own buffers are. One with device memory reduces segment `n` in pinned
//! memory while `n + 1` is copied in and `n - 1` is copied out.

use oxcoll_config::Collective::{self, *};

use super::{Device, Gpus};
use crate::abi::*;
use crate::error::Result;
use crate::team::Team;

const SEGMENT_BYTES: usize = 4 << 20;

pub struct Pipeline<'a> {
    raw: &'a oxcoll_call,
    item_bytes: usize,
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
        let is_long = (raw.recv.count as usize).checked_mul(datatype.size)? > 2 * SEGMENT_BYTES;
        if !is_long || !datatype.predefined || datatype.extent != datatype.size as i64 {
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
        Some(Pipeline { raw, item_bytes: datatype.size, operand, result })
    }

    /// Has `run` serve each segment.
    ///
    /// # Safety
    /// The call's buffers are what MPI says they are.
    pub unsafe fn run(&self, run: impl FnMut(&oxcoll_call) -> Result<()>) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            match self.operand.or(self.result) {
                Some((device, _)) => device.with_pinned(4 * SEGMENT_BYTES, |pinned| {
                    let ran = self.run_segments(pinned, run);
                    self.finish_copies().and(ran)
                }),
                None => self.run_segments(0, run),
            }
        }
    }

    fn finish_copies(&self) -> Result<()> {
        [self.operand, self.result].into_iter().flatten().try_for_each(|(device, _)| device.finish())
    }

    unsafe fn run_segments(&self, pinned: usize, mut run: impl FnMut(&oxcoll_call) -> Result<()>) -> Result<()> {
        let total = self.raw.recv.count as usize * self.item_bytes;
        // Segments are as equal as can be, and none is empty.
        let segments = total.div_ceil(SEGMENT_BYTES - self.item_bytes);
        let start = |segment: usize| (self.raw.recv.count as usize * segment / segments) * self.item_bytes;
        let len = |segment: usize| start(segment + 1) - start(segment);
        let operand_slot = |segment: usize| pinned + segment % 2 * SEGMENT_BYTES;
        let result_slot = |segment: usize| operand_slot(segment) + 2 * SEGMENT_BYTES;
        let copy_in = |segment: usize| match self.operand.filter(|_| segment < segments) {
            // SAFETY: the segment is in the buffer, and its slot is used only after `finish_copies`.
            Some((device, base)) => unsafe { device.copy(operand_slot(segment), base + start(segment), len(segment)) },
            None => Ok(()),
        };
        let copy_out = |segment: usize| match self.result {
            // SAFETY: the segment is in the buffer, and its slot is used again only after `finish_copies`.
            Some((device, base)) => unsafe { device.copy(base + start(segment), result_slot(segment), len(segment)) },
            None => Ok(()),
        };

        let mut outcome = Ok(());
        copy_in(0)?;
        for segment in 0..segments {
            self.finish_copies()?;
            segment.checked_sub(1).map(copy_out).transpose()?;
            copy_in(segment + 1)?;
            let mut part = *self.raw;
            part.recv.count = (len(segment) / self.item_bytes) as i64;
            part.send.address = part.send.address.wrapping_byte_add(start(segment));
            part.recv.address = part.recv.address.wrapping_byte_add(start(segment));
            if self.operand.is_some() {
                part.send.address = std::ptr::with_exposed_provenance_mut(operand_slot(segment));
                part.flags &= !OXCOLL_CALL_SEND_IN_PLACE;
            }
            if self.result.is_some() {
                part.recv.address = std::ptr::with_exposed_provenance_mut(result_slot(segment));
            }
            // The other ranks may not know of an error, and go on to the next segment.
            outcome = outcome.and(run(&part));
        }
        outcome.and(copy_out(segments - 1))
    }
}
