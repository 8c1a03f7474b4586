//! Checks one side of a call and turns it into views.

use oxcoll_coll::Blocks;
use oxcoll_dte::View;
use oxcoll_ops::{Op, Reduction};

use super::Held;
use super::stage::{Original, Stage};
use super::user_op::UserOperation;
use crate::abi::*;
use crate::error::{Error, Result, refuse};
use crate::gpu::Gpus;
use crate::types::Type;
use crate::world::World;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Send,
    Recv,
}

/// What it gives is `'static` in name only: see `Reader::new`.
pub(super) struct Reader<'r> {
    world: &'static World,
    pub raw: &'r oxcoll_call,
    held: &'r mut Held,
}

/// # Safety
/// The value outlives every use of the result.
#[inline(always)]
unsafe fn detach<T: ?Sized>(value: &T) -> &'static T {
    // SAFETY: as the caller promises.
    unsafe { &*std::ptr::from_ref(value) }
}

impl<'r> Reader<'r> {
    /// # Safety
    /// The call's arrays and buffers are what MPI says they are. What the reader gives is used only while `world` and
    /// the buffers live, and `held` stays in place and is not cleared.
    #[inline(always)]
    pub unsafe fn new(world: &World, raw: &'r oxcoll_call, held: &'r mut Held) -> Self {
        // SAFETY: as the caller promises.
        Reader { world: unsafe { detach(world) }, raw, held }
    }

    #[inline(always)]
    pub fn is_in_place(&self, side: Side) -> bool {
        self.raw.flags & if side == Side::Send { OXCOLL_CALL_SEND_IN_PLACE } else { OXCOLL_CALL_RECV_IN_PLACE } != 0
    }

    #[inline(always)]
    fn buffer(&self, side: Side) -> Result<&'r oxcoll_buffer> {
        if self.is_in_place(side) {
            refuse!(OXCOLL_ERR_BUFFER, "MPI_IN_PLACE is not allowed for this buffer on this rank");
        }
        Ok(if side == Side::Send { &self.raw.send } else { &self.raw.recv })
    }

    #[inline(always)]
    pub fn datatype(&mut self, handle: usize) -> Result<&'static Type> {
        match self.world.types.at_hand(handle) {
            Some(found) => Ok(found),
            None => self.hold_type(handle),
        }
    }

    #[inline(never)]
    fn hold_type(&mut self, handle: usize) -> Result<&'static Type> {
        if self.held.types.last().is_none_or(|last| last.handle != handle) {
            self.held.types.push(self.world.types.find(&self.world.host, handle)?);
            self.held.has_extras = true;
        }
        // SAFETY: `held` keeps the type.
        Ok(unsafe { detach(&*self.held.types[self.held.types.len() - 1]) })
    }

    #[inline(always)]
    fn view(
        &mut self,
        address: *mut u8,
        datatype: &'static Type,
        count: usize,
        written: bool,
    ) -> Result<View<'static>> {
        let Some(len) = datatype.size.checked_mul(count).filter(|&len| len <= isize::MAX as usize) else {
            return Err(too_large(count, datatype.size));
        };
        if address.is_null() && datatype.true_lb == 0 && len > 0 {
            refuse!(OXCOLL_ERR_BUFFER, "a buffer is null, and its datatype has no absolute addresses");
        }
        match &datatype.layout {
            Some(layout) => {
                // SAFETY: the maker of the reader vouched for the buffer.
                let data = unsafe { View::new(address, layout, count) };
                match &self.world.gpus {
                    Some(gpus) if len > 0 => Ok(self.off_device(gpus, data, written)),
                    _ => Ok(data),
                }
            }
            None => {
                let address = address.expose_provenance();
                Ok(self.stage(Original::Opaque { datatype: datatype.handle, address, count, written }, len))
            }
        }
    }

    #[inline(never)]
    fn off_device(&mut self, gpus: &'static Gpus, data: View<'static>, written: bool) -> View<'static> {
        match data.runs().next().and_then(|(first, _)| gpus.device_at(first)) {
            Some(device) => self.stage(Original::Device { device, data, written }, data.len()),
            None => data,
        }
    }

    #[cold]
    pub fn stage(&mut self, original: Original, len: usize) -> View<'static> {
        // SAFETY: the maker of the reader vouched for the original, and `held` keeps the stage's memory.
        unsafe {
            let mut stage = Stage::new(original, len, self.world.is_starved);
            let view = stage.view().detached();
            self.held.stages.push(stage);
            self.held.has_extras = true;
            view
        }
    }

    /// `count` items of `datatype` at a side's address.
    #[inline(always)]
    pub fn items(&mut self, side: Side, datatype: &'static Type, count: usize) -> Result<View<'static>> {
        self.view(self.buffer(side)?.address.cast(), datatype, count, side == Side::Recv)
    }

    /// The buffer of a bcast.
    #[inline(always)]
    pub fn only_buffer(&mut self, written: bool) -> Result<View<'static>> {
        self.blocks_in_a_row(Side::Send, 1, written).map(|(all, _)| all)
    }

    #[inline(always)]
    pub fn single(&mut self, side: Side) -> Result<Blocks<'static>> {
        self.even(side, 1)
    }

    #[inline(always)]
    pub fn even(&mut self, side: Side, blocks: usize) -> Result<Blocks<'static>> {
        self.blocks_in_a_row(side, blocks, side == Side::Recv).map(|(all, each)| Blocks::Even { all, each })
    }

    #[inline(always)]
    fn blocks_in_a_row(&mut self, side: Side, blocks: usize, written: bool) -> Result<(View<'static>, usize)> {
        let buffer = self.buffer(side)?;
        let count = count(buffer.count)?;
        // Hosts let any type pass beside a count of zero.
        if count == 0 || blocks == 0 {
            return Ok((View::EMPTY, 0));
        }
        let datatype = self.datatype(buffer.datatype)?;
        let all = self.view(buffer.address.cast(), datatype, count.saturating_mul(blocks), written)?;
        Ok((all, count * datatype.size))
    }

    /// The blocks of a v form, or with `typed` of a w form.
    #[inline(never)]
    pub fn listed(&mut self, side: Side, blocks: usize, typed: bool) -> Result<Blocks<'static>> {
        let buffer = self.buffer(side)?;
        if blocks > 0 && (buffer.displacements.is_null() || typed && buffer.datatypes.is_null()) {
            refuse!(OXCOLL_ERR_ARG, "an array of displacements or datatypes is null");
        }
        self.list(side, blocks, |reader, index| {
            let count = reader.count_at(buffer, index)?;
            if count == 0 {
                return Ok(View::EMPTY);
            }
            // SAFETY: the arrays have an entry for each block.
            let (handle, displacement) = unsafe {
                let wide = reader.raw.flags & OXCOLL_CALL_WIDE_DISPLACEMENTS;
                (datatype_at(reader.raw, buffer, typed, index), number(buffer.displacements, index, wide))
            };
            let datatype = reader.datatype(handle)?;
            let offset = displacement.wrapping_mul(if typed { 1 } else { datatype.extent });
            reader.view(
                buffer.address.cast::<u8>().wrapping_offset(offset as isize),
                datatype,
                count,
                side == Side::Recv,
            )
        })
    }

    pub fn list(
        &mut self,
        side: Side,
        blocks: usize,
        mut block: impl FnMut(&mut Self, usize) -> Result<View<'static>>,
    ) -> Result<Blocks<'static>> {
        self.blocks(side).clear();
        for index in 0..blocks {
            let view = block(self, index)?;
            self.blocks(side).push(view);
        }
        // SAFETY: `held` keeps the list, and each side is read once.
        Ok(Blocks::Listed(unsafe { detach(self.blocks(side).as_slice()) }))
    }

    fn blocks(&mut self, side: Side) -> &mut Vec<View<'static>> {
        if side == Side::Send { &mut self.held.send_blocks } else { &mut self.held.recv_blocks }
    }

    /// The caller knows that the call has more than `index` counts.
    pub fn count_at(&self, buffer: &oxcoll_buffer, index: usize) -> Result<usize> {
        if buffer.counts.is_null() {
            refuse!(OXCOLL_ERR_COUNT, "an array of counts is null");
        }
        // SAFETY: the array has an entry for each block.
        count(unsafe { number(buffer.counts, index, self.raw.flags & OXCOLL_CALL_WIDE_COUNTS) })
    }

    /// The call's operation on `datatype`; `None` for a pairing that is the host's to answer.
    #[inline(always)]
    pub fn reduction(&mut self, datatype: &'static Type) -> Result<Option<&'static Reduction<'static>>> {
        self.held.reduction = match Op::ALL.get(self.raw.op.wrapping_sub(OXCOLL_OP_SUM) as usize) {
            Some(&op) => datatype.element.and_then(|element| Reduction::builtin(op, element)),
            None => self.other_reduction(datatype)?,
        };
        // SAFETY: `held` keeps it.
        Ok(self.held.reduction.as_ref().map(|reduction| unsafe { detach(reduction) }))
    }

    #[inline(never)]
    fn other_reduction(&mut self, datatype: &'static Type) -> Result<Option<Reduction<'static>>> {
        let host = &self.world.host;
        match self.raw.op {
            OXCOLL_OP_NULL => refuse!(OXCOLL_ERR_OP, "the operation is null"),
            // The progress thread may not ask the host to pack.
            _ if datatype.layout.is_none() && host.has(OXCOLL_HOST_NO_PROGRESS_HOOK) => Ok(None),
            OXCOLL_OP_USER_COMMUTATIVE | OXCOLL_OP_USER_ORDERED if host.runs_user_operations() => {
                self.held.has_extras = true;
                let operation =
                    self.held.user_operation.insert(UserOperation::new(host, self.raw.op_handle, datatype)?);
                // SAFETY: `held` keeps it.
                Ok(Some(unsafe { detach(operation) }.reduction(self.raw.op == OXCOLL_OP_USER_COMMUTATIVE)))
            }
            _ => Ok(None),
        }
    }
}

#[inline(always)]
pub(super) fn count(count: i64) -> Result<usize> {
    usize::try_from(count).map_err(|_| negative(count))
}

#[cold]
fn negative(count: i64) -> Error {
    Error::new(OXCOLL_ERR_COUNT, format_args!("a count is negative: {count}"))
}

#[cold]
fn too_large(count: usize, size: usize) -> Error {
    Error::new(OXCOLL_ERR_COUNT, format_args!("{count} items of {size} bytes are more than memory can hold"))
}

/// # Safety
/// The array has more than `index` numbers, of 64 bits if `wide` is not 0 and else of 32.
unsafe fn number(array: *const std::ffi::c_void, index: usize, wide: u32) -> i64 {
    // SAFETY: as the caller promises.
    unsafe { if wide != 0 { *array.cast::<i64>().add(index) } else { (*array.cast::<i32>().add(index)).into() } }
}

/// The type of a block; with `typed`, that of a w form's.
///
/// # Safety
/// Then the buffer has more than `index` types.
pub unsafe fn datatype_at(raw: &oxcoll_call, buffer: &oxcoll_buffer, typed: bool, index: usize) -> usize {
    // SAFETY: as the caller promises.
    unsafe {
        match (typed, raw.flags & OXCOLL_CALL_NARROW_TYPES != 0) {
            (false, _) => buffer.datatype,
            (true, true) => *buffer.datatypes.cast::<u32>().add(index) as usize,
            (true, false) => *buffer.datatypes.cast::<usize>().add(index),
        }
    }
}
