//! A node's shared memory: a file without a name, so nothing can be left behind or opened by others.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::ptr::{null_mut, slice_from_raw_parts, slice_from_raw_parts_mut};

use rustix::fs::{FallocateFlags, MemfdFlags};
use rustix::mm::{Advice, MapFlags, ProtFlags};

use super::geometry::{APART, CHUNK_BYTES, Geometry, LINE, MAX_RANKS, REGION_BYTES};
use super::ring::{Channel, Receipt};

/// The file of a segment, which one rank makes and hands to the others.
pub struct SegmentFile(pub(super) OwnedFd);

impl SegmentFile {
    pub fn create(ranks: usize) -> io::Result<SegmentFile> {
        if ranks > MAX_RANKS {
            return Err(io::Error::other(format!("the node has {ranks} ranks, and the limit is {MAX_RANKS}")));
        }
        let bytes = (ranks * REGION_BYTES) as u64;
        // Past this limit the kernel would answer with a signal.
        if rustix::process::getrlimit(rustix::process::Resource::Fsize).current.is_some_and(|limit| limit < bytes) {
            return Err(rustix::io::Errno::FBIG.into());
        }
        let file = rustix::fs::memfd_create("oxcoll", MemfdFlags::CLOEXEC)?;
        rustix::fs::fchmod(&file, rustix::fs::Mode::RUSR | rustix::fs::Mode::WUSR)?;
        rustix::fs::ftruncate(&file, bytes)?;
        Ok(SegmentFile(file))
    }

    /// Reserves a rank's pages, so that touching them cannot raise SIGBUS. Each rank does so for itself, which also
    /// puts them in its own NUMA domain.
    pub fn reserve(&self, rank: usize) -> io::Result<()> {
        let (start, len) = ((rank * REGION_BYTES) as u64, REGION_BYTES as u64);
        Ok(rustix::io::retry_on_intr(|| rustix::fs::fallocate(&self.0, FallocateFlags::empty(), start, len))?)
    }
}

/// One rank's mapping of the segment.
pub struct Segment {
    base: *mut u8,
    pub(super) rank: usize,
    pub(super) ranks: usize,
    pub(super) geometry: Geometry,
}

// SAFETY: the mapping belongs to no thread, and `ring` orders every access to it.
unsafe impl Send for Segment {}
// SAFETY: as above.
unsafe impl Sync for Segment {}

impl Segment {
    /// Maps the file as `rank`, which no other mapping may claim. Use it only once all ranks have reserved their pages.
    pub fn map(file: &SegmentFile, rank: usize, ranks: usize) -> io::Result<Segment> {
        let (bytes, access) = (ranks * REGION_BYTES, ProtFlags::READ | ProtFlags::WRITE);
        if rank >= ranks || rustix::fs::fstat(&file.0)?.st_size != bytes as i64 {
            return Err(io::Error::other("the segment was made for other ranks"));
        }
        // SAFETY: a new mapping, wherever the kernel likes; the advice changes none of its contents.
        let base = unsafe {
            let base = rustix::mm::mmap(null_mut(), bytes, access, MapFlags::SHARED, file.0.as_fd(), 0)?;
            // Both are wishes. The second saves a page fault in each of the first calls.
            let _ = rustix::mm::madvise(base, bytes, Advice::LinuxDontFork);
            let _ = rustix::mm::madvise(base.byte_add(rank * REGION_BYTES), REGION_BYTES, Advice::LinuxPopulateWrite);
            base
        };
        Ok(Segment { base: base.cast(), rank, ranks, geometry: Geometry::new(ranks) })
    }

    /// Maps a peer's chunks at once, which costs far less than a page fault in each of them.
    pub(super) fn expect_chunks_of(&self, owner: usize) {
        let first = self.geometry.chunk(self.geometry.chunks - 1);
        // SAFETY: the range is in the mapping, and the advice, which is only a wish, changes none of its contents.
        let _ = unsafe {
            rustix::mm::madvise(self.at(owner, first).cast(), REGION_BYTES - first, Advice::LinuxPopulateRead)
        };
    }

    #[inline]
    fn at(&self, owner: usize, offset: usize) -> *mut u8 {
        assert!(owner < self.ranks);
        self.base.wrapping_add(owner * REGION_BYTES + offset)
    }

    /// # Safety
    /// Each of the two ranks takes its end of a channel once, and drops it no later than the segment.
    pub(super) unsafe fn channel(&self, from: usize, to: usize) -> Channel {
        let credit = self.at(from, self.geometry.channel(to));
        let cells = credit.wrapping_add(APART);
        let ring = cells.wrapping_add(self.geometry.cells * LINE);
        let cells = slice_from_raw_parts(cells.cast(), self.geometry.cells);
        // SAFETY: the file starts out zeroed, and the geometry keeps channels apart.
        unsafe { Channel::new(credit.cast(), cells, slice_from_raw_parts_mut(ring, self.geometry.ring_bytes)) }
    }

    #[inline]
    pub(super) fn receipt(&self, owner: usize, chunk: usize) -> &Receipt {
        assert!(chunk < self.geometry.chunks);
        // SAFETY: an aligned atomic inside the mapping.
        unsafe { &*self.at(owner, self.geometry.receipt(chunk)).cast() }
    }

    /// The first `len` bytes of a chunk. Its owner writes them before it lends the chunk, and the receiver reads them
    /// before it signs the receipt.
    #[inline]
    pub(super) fn chunk(&self, owner: usize, chunk: usize, len: usize) -> *mut [u8] {
        assert!(chunk < self.geometry.chunks && len <= CHUNK_BYTES);
        slice_from_raw_parts_mut(self.at(owner, self.geometry.chunk(chunk)), len)
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: `map` made this mapping, and nothing that points into it outlives the segment.
        let _ = unsafe { rustix::mm::munmap(self.base.cast(), self.ranks * REGION_BYTES) };
    }
}
