//! A packed copy that stands in for a buffer which cannot be used where it is. The other ranks see no difference.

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

pub(super) struct Stage {
    original: Original,
    len: usize,
    /// Its capacity holds the copy. Until that is made it takes up no memory, as in a call that is declined.
    packed: Vec<u8>,
}

impl Stage {
    /// # Safety
    /// The original stays valid while the stage is used, and is `len` bytes when packed.
    pub unsafe fn new(original: Original, len: usize) -> Result<Stage> {
        let mut packed = Vec::new();
        if packed.try_reserve_exact(len).is_err() {
            refuse!(OXCOLL_ERR_NO_MEM, "no memory for a packed copy of {len} bytes");
        }
        Ok(Stage { original, len, packed })
    }

    pub fn view(&mut self) -> View<'_> {
        // SAFETY: the capacity is reserved, and `copy_in` fills it before the call runs.
        unsafe { View::contiguous(self.packed.as_mut_ptr(), self.len) }
    }

    /// Results are copied in too: the call may leave some of them as they were, or send them.
    pub fn copy_in(&mut self, host: &Host) -> Result<()> {
        match self.original {
            // SAFETY: by the promise of `new`.
            Original::Opaque { datatype, address, count, .. } => unsafe {
                host.pack(datatype, std::ptr::with_exposed_provenance(address), count, self.packed.as_mut_ptr())?;
            },
            Original::Device { device, data, .. } => self.copy_runs(device, data, |packed, run| (packed, run))?,
            Original::Aliased(data) => self.view().copy_from(data),
        }
        Ok(())
    }

    pub fn copy_out(&mut self, host: &Host) -> Result<()> {
        match self.original {
            // SAFETY: by the promise of `new`.
            Original::Opaque { datatype, address, count, written: true } => unsafe {
                host.unpack(datatype, std::ptr::with_exposed_provenance_mut(address), count, self.packed.as_ptr())
            },
            Original::Device { device, data, written: true } => {
                self.copy_runs(device, data, |packed, run| (run, packed))
            }
            _ => Ok(()),
        }
    }

    /// One copy for each run, so that no gap is written. `order` puts a packed address and a run's as (to, from).
    fn copy_runs(
        &mut self,
        device: Device<'_>,
        data: View<'_>,
        order: fn(usize, usize) -> (usize, usize),
    ) -> Result<()> {
        let mut packed = self.packed.as_mut_ptr().expose_provenance();
        let queued = data.runs().try_for_each(|(run, len)| {
            let (to, from) = order(packed, run);
            packed += len;
            // SAFETY: both ranges are the stage's, and the copies are finished below.
            unsafe { device.copy(to, from, len) }
        });
        device.finish().and(queued)
    }
}
