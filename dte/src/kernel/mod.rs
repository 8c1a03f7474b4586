//! The copy kernels.

use crate::layout::{Node, Runs};

pub(crate) struct Plan;

impl Plan {
    pub fn choose(_body: &Node, _stride: i64) -> Plan {
        Plan
    }
}

pub(crate) struct Cursor<'a> {
    pub node: &'a Node,
    pub address: *mut u8,
    pub offset: usize,
}

/// # Safety
/// As for `ptr::copy_nonoverlapping`.
pub unsafe fn copy_bytes(dst: *mut u8, src: *const u8, len: usize) {
    if len > 0 {
        // SAFETY: the caller's.
        unsafe { std::ptr::copy(src, dst, len) }
    }
}

/// # Safety
/// As for `ptr::copy_nonoverlapping`.
pub unsafe fn copy_bytes_streaming(dst: *mut u8, src: *const u8, len: usize) {
    // SAFETY: the caller's.
    unsafe { copy_bytes(dst, src, len) }
}

pub(crate) unsafe fn pack(node: &Node, address: *mut u8, offset: usize, mut packed: *mut u8, len: usize) {
    for (at, len) in Runs::new(address as usize, Some(node), offset, len) {
        // SAFETY: the caller's.
        unsafe { copy_bytes(packed, at as *const u8, len) };
        packed = packed.wrapping_add(len);
    }
}

pub(crate) unsafe fn unpack(node: &Node, address: *mut u8, offset: usize, mut packed: *const u8, len: usize) {
    for (at, len) in Runs::new(address as usize, Some(node), offset, len) {
        // SAFETY: the caller's.
        unsafe { copy_bytes(at as *mut u8, packed, len) };
        packed = packed.wrapping_add(len);
    }
}

pub(crate) unsafe fn copy_layouts(to: Cursor, mut from: Cursor, len: usize) {
    for (at, len) in Runs::new(to.address as usize, Some(to.node), to.offset, len) {
        // SAFETY: the caller's.
        unsafe { pack(from.node, from.address, from.offset, at as *mut u8, len) };
        from.offset += len;
    }
}
