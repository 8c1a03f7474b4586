//! A packed copy that stands in for a buffer which cannot be used where it is. The other ranks see no difference.

use oxcoll_coll::Drain;
use oxcoll_dte::View;

use crate::abi::OXCOLL_ERR_NO_MEM;
use crate::error::{Result, refuse};
use crate::gpu::Device;
use crate::host::Host;

pub(super) enum Original {
    /// Items of a type that only the host can pack, and whether the call writes them.
    Opaque { datatype: usize, address: usize, count: usize, written: bool },
    /// Device memory, and whether the call writes it.
    Device { device: Device<'static>, data: View<'static>, written: bool },
    /// Send data that the call's own results would overwrite.
    Aliased(View<'static>),
}

enum Room {
    /// Its capacity holds the copy. Until that is made it takes up no memory, as in a call that is declined.
    Reserved(Vec<u8>),
    Lacking(Drain),
}

pub(super) struct Stage {
    original: Original,
    len: usize,
    room: Room,
    is_filled: bool,
}

impl Stage {
    /// A lack of memory is told by `copy_in`, once the other ranks can be told too.
    ///
    /// # Safety
    /// The original stays valid while the stage is used, and is `len` bytes when packed.
    pub unsafe fn new(original: Original, len: usize, is_starved: bool) -> Stage {
        let mut packed = Vec::new();
        let has_memory = len == 0 || !is_starved && packed.try_reserve_exact(len).is_ok();
        let room = if has_memory { Room::Reserved(packed) } else { Room::Lacking(Drain::default()) };
        Stage { original, len, room, is_filled: false }
    }

    pub fn view(&mut self) -> View<'_> {
        match &mut self.room {
            // SAFETY: the capacity is reserved, and `copy_in` writes all of it before the call runs.
            Room::Reserved(packed) => unsafe { View::contiguous(packed.as_mut_ptr(), self.len) },
            Room::Lacking(drain) => drain.view(self.len),
        }
    }

    /// Results are copied in too: the call may leave some of them as they were, or send them. After an error the call
    /// can still run, on bytes that mean nothing.
    pub fn copy_in(&mut self, host: &Host) -> Result<()> {
        let Room::Reserved(packed) = &mut self.room else {
            refuse!(OXCOLL_ERR_NO_MEM, "no memory for a packed copy of {} bytes", self.len);
        };
        let packed = packed.as_mut_ptr();
        let copied = match self.original {
            // SAFETY: by the promise of `new`.
            Original::Opaque { datatype, address, count, .. } => unsafe {
                host.pack(datatype, std::ptr::with_exposed_provenance(address), count, packed)
            },
            Original::Device { device, data, .. } => copy_runs(device, data, packed, |packed, run| (packed, run)),
            Original::Aliased(data) => {
                self.view().copy_from(data);
                Ok(())
            }
        };
        self.is_filled = copied.is_ok();
        // SAFETY: the capacity is reserved.
        copied.inspect_err(|_| unsafe { packed.write_bytes(0, self.len) })
    }

    pub fn copy_out(&mut self, host: &Host) -> Result<()> {
        let (Room::Reserved(packed), true) = (&mut self.room, self.is_filled) else { return Ok(()) };
        match self.original {
            // SAFETY: by the promise of `new`.
            Original::Opaque { datatype, address, count, written: true } => unsafe {
                host.unpack(datatype, std::ptr::with_exposed_provenance_mut(address), count, packed.as_ptr())
            },
            Original::Device { device, data, written: true } => {
                copy_runs(device, data, packed.as_mut_ptr(), |packed, run| (run, packed))
            }
            _ => Ok(()),
        }
    }
}

/// One copy for each run, so that no gap is written. `order` puts a packed address and a run's as (to, from).
fn copy_runs(
    device: Device<'_>,
    data: View<'_>,
    packed: *mut u8,
    order: fn(usize, usize) -> (usize, usize),
) -> Result<()> {
    let mut packed = packed.expose_provenance();
    let queued = data.runs().try_for_each(|(run, len)| {
        let (to, from) = order(packed, run);
        packed += len;
        // SAFETY: both ranges are a stage's, and the copies are finished below.
        unsafe { device.copy(to, from, len) }
    });
    device.finish().and(queued)
}
