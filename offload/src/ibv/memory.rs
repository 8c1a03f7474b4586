//! Registered memory: the program's, or our own.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::sys::*;
use super::{Domain, Result, created, last_error};

/// A range of addresses that the adapter may use.
pub struct Region {
    raw: NonNull<ibv_mr>,
    local_key: u32,
    remote_key: u32,
    domain: Arc<Domain>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Region {}
// SAFETY: as above.
unsafe impl Sync for Region {}

impl Region {
    pub fn new(domain: &Arc<Domain>, range: Range<usize>, access: i32) -> Result<Region> {
        // SAFETY: the kernel checks the range, and nothing touches it before a work request names it.
        unsafe {
            let raw = (domain.library().ibv_reg_mr)(domain.raw.as_ptr(), range.start as *mut _, range.len(), access);
            let raw = created("ibv_reg_mr", raw)?;
            Ok(Region { raw, local_key: raw.as_ref().lkey, remote_key: raw.as_ref().rkey, domain: domain.clone() })
        }
    }

    #[inline]
    pub fn entry(&self, address: usize, len: usize) -> ibv_sge {
        ibv_sge { addr: address as u64, length: len as u32, lkey: self.local_key }
    }

    pub fn remote(&self, address: usize) -> Remote {
        Remote { address: address as u64, key: self.remote_key }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the region is ours, and its domain is alive.
        unsafe { (self.domain.library().ibv_dereg_mr)(self.raw.as_ptr()) };
    }
}

struct Mapping(Range<usize>);

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and no borrow of them outlives their buffer.
        unsafe { libc::munmap(self.0.start as *mut _, self.0.len()) };
    }
}

/// Registered pages of our own, zero at first. Whoever lends a part of them to the adapter or to a peer leaves that
/// part alone until a completion hands it back.
pub struct Buffer {
    region: Region,
    mapping: Mapping,
}

impl Buffer {
    pub fn new(domain: &Arc<Domain>, len: usize, access: i32) -> Result<Buffer> {
        let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: a new mapping, at an address of the kernel's choice.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), len, protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(last_error("mmap"));
        }
        let mapping = Mapping(start as usize..start as usize + len);
        // On an old kernel, a fork would otherwise part this process from the pages that the adapter knows.
        // SAFETY: the pages are ours, and a child has no use for them.
        if unsafe { libc::madvise(start, len, libc::MADV_DONTFORK) } != 0 {
            return Err(last_error("madvise"));
        }
        Ok(Buffer { region: Region::new(domain, mapping.0.clone(), access | IBV_ACCESS_LOCAL_WRITE)?, mapping })
    }

    #[inline]
    fn address(&self, offset: usize, len: usize) -> usize {
        assert!(offset + len <= self.mapping.0.len(), "outside the registered buffer");
        self.mapping.0.start + offset
    }

    #[inline]
    pub fn bytes(&self, offset: usize, len: usize) -> &[u8] {
        // SAFETY: in range, and not lent out.
        unsafe { std::slice::from_raw_parts(self.address(offset, len) as *const u8, len) }
    }

    #[inline]
    pub fn bytes_mut(&mut self, offset: usize, len: usize) -> &mut [u8] {
        // SAFETY: in range, and not lent out.
        unsafe { std::slice::from_raw_parts_mut(self.address(offset, len) as *mut u8, len) }
    }

    /// A word that the adapter may be changing. Its bytes need not be of one moment.
    pub fn glimpse(&self, word: usize) -> u64 {
        // SAFETY: in range and aligned.
        unsafe { AtomicU64::from_ptr(self.address(word * 8, 8) as *mut u64) }.load(Ordering::Acquire)
    }

    #[inline]
    pub fn entry(&self, offset: usize, len: usize) -> ibv_sge {
        self.region.entry(self.address(offset, len), len)
    }

    pub fn remote(&self) -> Remote {
        self.region.remote(self.mapping.0.start)
    }
}
