//! A packed copy that stands in for a buffer which cannot be used where it is. The other ranks see no difference.

use oxcoll_dte::View;

use crate::abi::OXCOLL_ERR_NO_MEM;
use crate::error::{Result, refuse};
use crate::host::Host;

pub(super) enum Original {
    /// Items of a type that only the host can pack, and whether the call writes them.
    Opaque { datatype: usize, address: usize, count: usize, written: bool },
    /// Send data that the call's own results would overwrite.
    Aliased(View<'static>),
}

pub(super) struct Stage {
    original: Original,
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
        packed.resize(len, 0);
        Ok(Stage { original, packed })
    }

    pub fn view(&mut self) -> View<'_> {
        View::of_bytes_mut(&mut self.packed)
    }

    /// Results are copied in too: the call may leave some of them as they were, or send them.
    pub fn copy_in(&mut self, host: &Host) -> Result<()> {
        match self.original {
            // SAFETY: by the promise of `new`.
            Original::Opaque { datatype, address, count, .. } => unsafe {
                host.pack(datatype, std::ptr::with_exposed_provenance(address), count, self.packed.as_mut_ptr())?;
            },
            Original::Aliased(data) => data.pack(&mut self.packed),
        }
        Ok(())
    }

    pub fn copy_out(&mut self, host: &Host) -> Result<()> {
        match self.original {
            // SAFETY: by the promise of `new`.
            Original::Opaque { datatype, address, count, written: true } => unsafe {
                host.unpack(datatype, std::ptr::with_exposed_provenance_mut(address), count, self.packed.as_ptr())
            },
            _ => Ok(()),
        }
    }
}
