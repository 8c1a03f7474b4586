//! A user's operation, which the host runs on the user's own type handle and layout.

use oxcoll_dte::{Datatype, Element};
use oxcoll_ops::{Reduction, UserOp};

use crate::abi::OXCOLL_ERR_TYPE;
use crate::error::{Error, Result};
use crate::host::Host;
use crate::types::Type;

pub(super) struct UserOperation {
    host: &'static Host,
    op: usize,
    datatype: &'static Type,
    /// Stands in for a type without a layout, whose items the reduction then sees packed.
    packed: Option<Datatype>,
}

impl UserOperation {
    pub fn new(host: &'static Host, op: usize, datatype: &'static Type) -> Result<UserOperation> {
        let packed = datatype
            .layout
            .is_none()
            .then(|| Datatype::contiguous(datatype.size, &Datatype::of_element(Element::Byte)));
        let packed = packed.transpose().map_err(|why| Error::new(OXCOLL_ERR_TYPE, why))?;
        Ok(UserOperation { host, op, datatype, packed })
    }

    pub fn reduction(&self, commutative: bool) -> Reduction<'_> {
        let layout = self.datatype.layout.as_ref().or(self.packed.as_ref());
        Reduction::user(self, layout.expect("`new` gives a type without a layout a stand-in"), commutative)
    }

    /// Has the host lay one item of each operand out, apply the operation, and pack the result.
    unsafe fn apply_to_packed(&self, input: *const u8, inout: *mut u8) -> Result<()> {
        const ALIGNMENT: usize = 64;
        let Type { handle, true_lb, true_extent, .. } = *self.datatype;
        let mut rooms = [(); 2].map(|()| vec![0u8; true_extent as usize + ALIGNMENT]);
        let [left, right] = rooms.each_mut().map(|room| {
            let origin = room.as_mut_ptr().wrapping_offset(-true_lb as isize);
            origin.map_addr(|address| address.wrapping_add(ALIGNMENT - 1) & !(ALIGNMENT - 1))
        });
        // SAFETY: each room covers an item's true extent, and the caller gives one packed item of each operand.
        unsafe {
            self.host.unpack(handle, left, 1, input)?;
            self.host.unpack(handle, right, 1, inout)?;
            self.host.apply(self.op, handle, left, right, 1);
            self.host.pack(handle, right, 1, inout)
        }
    }
}

impl UserOp for UserOperation {
    unsafe fn apply(&self, input: *const u8, inout: *mut u8, count: usize) {
        if self.packed.is_none() {
            // SAFETY: the caller gives `count` items in this type's layout.
            return unsafe { self.host.apply(self.op, self.datatype.handle, input, inout, count) };
        }
        for offset in (0..count).map(|item| item * self.datatype.size) {
            // SAFETY: the caller gives `count` packed items.
            let applied = unsafe { self.apply_to_packed(input.add(offset), inout.add(offset)) };
            applied.expect("the host packed this type before the call began");
        }
    }
}
