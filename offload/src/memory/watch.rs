//! Learns from the kernel when pages of this process are unmapped, moved or discarded, whoever asks for it and however.
//!
//! A `userfaultfd` reports these changes, and holds up the thread that makes one until the report has been read. That
//! thread may hold the allocator's lock, so the reader takes no lock and allocates nothing.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Arc, Mutex, Once, Weak};
use std::thread::{self, JoinHandle};

// From linux/userfaultfd.h.
const USER_MODE_ONLY: i32 = 1;
const API_VERSION: u64 = 0xaa;
const FEATURES_REMAP_REMOVE_UNMAP: u64 = 1 << 2 | 1 << 3 | 1 << 6;
const IOCTL_API: u64 = 0xc018_aa3f;
const IOCTL_REGISTER: u64 = 0xc020_aa00;
const IOCTL_WRITE_PROTECT: u64 = 0xc018_aa06;
/// No page is ever protected, so this mode brings the reports and no faults.
const MODE_WRITE_PROTECT: u64 = 2;
const EVENT_REMAP: u8 = 0x14;

const KEPT_CHANGES: usize = 256;

struct Log {
    started: AtomicBool,
    /// Set from before a report is read until it is in `changes`.
    reading: AtomicBool,
    count: AtomicUsize,
    changes: [[AtomicUsize; 2]; KEPT_CHANGES],
}

/// A mapping can have only one watcher, so the process has only one.
static CURRENT: Mutex<Weak<Watch>> = Mutex::new(Weak::new());
static DESCRIPTOR: AtomicI32 = AtomicI32::new(-1);

/// Closing the last copy of the descriptor ends the watch. So a forked child must close its copy too.
extern "C" fn close_descriptor() {
    let descriptor = DESCRIPTOR.swap(-1, SeqCst);
    if descriptor >= 0 {
        // SAFETY: the swap hands the descriptor to one caller.
        unsafe { libc::close(descriptor) };
    }
}

pub struct Watch {
    log: Arc<Log>,
    reports: RawFd,
    stop: OwnedFd,
    reader: Option<JoinHandle<()>>,
}

fn control<const WORDS: usize>(descriptor: RawFd, request: u64, mut argument: [u64; WORDS]) -> io::Result<()> {
    // SAFETY: each request is given as many words as its number says.
    match unsafe { libc::ioctl(descriptor, request as _, argument.as_mut_ptr()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn owned(descriptor: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the kernel has just made it.
    if descriptor < 0 { Err(io::Error::last_os_error()) } else { Ok(unsafe { OwnedFd::from_raw_fd(descriptor) }) }
}

impl Watch {
    pub fn shared() -> io::Result<Arc<Watch>> {
        let mut current = CURRENT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some(watch) = current.upgrade() {
            return Ok(watch);
        }
        while DESCRIPTOR.load(SeqCst) >= 0 {
            thread::yield_now(); // The last watch is still ending.
        }
        let watch = Arc::new(Watch::start()?);
        *current = Arc::downgrade(&watch);
        Ok(watch)
    }

    fn start() -> io::Result<Watch> {
        static AT_FORK: Once = Once::new();
        // SAFETY: the handler is async-signal-safe.
        AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(close_descriptor)) });
        let flags = libc::O_CLOEXEC | libc::O_NONBLOCK | USER_MODE_ONLY;
        // SAFETY: neither call takes a pointer.
        let (reports, stop) = unsafe {
            (owned(libc::syscall(libc::SYS_userfaultfd, flags) as RawFd)?, owned(libc::eventfd(0, libc::EFD_CLOEXEC))?)
        };
        control(reports.as_raw_fd(), IOCTL_API, [API_VERSION, FEATURES_REMAP_REMOVE_UNMAP, 0])?;

        let changes = [const { [const { AtomicUsize::new(0) }; 2] }; KEPT_CHANGES];
        let log = Arc::new(Log { started: false.into(), reading: false.into(), count: 0.into(), changes });
        let (theirs, descriptors) = (log.clone(), [reports.as_raw_fd(), stop.as_raw_fd()]);
        let reader = thread::Builder::new().name("oxcoll-unmap".into()).spawn(move || theirs.read(descriptors))?;
        let reports = std::os::fd::IntoRawFd::into_raw_fd(reports);
        DESCRIPTOR.store(reports, SeqCst);
        while !log.started.load(SeqCst) {
            thread::yield_now();
        }
        Ok(Watch { log, reports, stop, reader: Some(reader) })
    }

    /// Starts to watch `pages`, and returns all that is watched with them. `None` unless they are private, anonymous
    /// and writable: the pages of a file can be replaced without a report.
    pub fn add(&self, pages: &Range<usize>) -> Option<Range<usize>> {
        // Whole mappings, because watching a part would split one, and the program could no longer `mremap` it.
        let whole = anonymous_mappings(BufReader::new(File::open("/proc/self/maps").ok()?), pages)?;
        control(self.reports, IOCTL_REGISTER, [whole.start as u64, whole.len() as u64, MODE_WRITE_PROTECT, 0]).ok()?;
        Some(whole)
    }

    /// Hands `each` the ranges that have changed since `seen` was last brought up to date.
    pub fn changes(&self, seen: &mut usize, mut each: impl FnMut(Range<usize>)) {
        // Another thread can reuse an address before its unmapping is reported. The kernel says EAGAIN meanwhile.
        let changing = || control(self.reports, IOCTL_WRITE_PROTECT, [0; 3]).map_err(|error| error.kind());
        while changing() == Err(io::ErrorKind::WouldBlock) || self.log.reading.load(SeqCst) {
            thread::yield_now();
        }
        let first = std::mem::replace(seen, self.log.count.load(SeqCst));
        for index in (first..*seen).take(KEPT_CHANGES) {
            let [start, end] = &self.log.changes[index % KEPT_CHANGES];
            each(start.load(SeqCst)..end.load(SeqCst));
        }
        if self.log.count.load(SeqCst) - first >= KEPT_CHANGES {
            each(0..usize::MAX);
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // SAFETY: the descriptor is an open event counter.
        unsafe { libc::eventfd_write(self.stop.as_raw_fd(), 1) };
        let _ = self.reader.take().map(JoinHandle::join);
    }
}

impl Log {
    fn read(&self, descriptors: [RawFd; 2]) {
        let mut waits = descriptors.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
        // SAFETY: every pointer is to a local of the size that the call expects.
        unsafe {
            // A signal handler that unmapped something on this thread would wait for itself.
            let mut signals = std::mem::zeroed();
            libc::sigfillset(&mut signals);
            libc::pthread_sigmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
            self.started.store(true, SeqCst);
            while libc::poll(waits.as_mut_ptr(), 2, -1) < 0 || waits[1].revents == 0 {
                let mut report = [0usize; 4];
                self.reading.store(true, SeqCst);
                if libc::read(descriptors[0], report.as_mut_ptr().cast(), size_of_val(&report)) > 0 {
                    self.record(report);
                }
                self.reading.store(false, SeqCst);
            }
        }
        // Before this thread's own end frees memory that may be watched.
        close_descriptor();
    }

    fn record(&self, [event, start, end, moved_len]: [usize; 4]) {
        let end = if event.to_ne_bytes()[0] == EVENT_REMAP { start + moved_len } else { end };
        let change = &self.changes[self.count.load(SeqCst) % KEPT_CHANGES];
        change[0].store(start, SeqCst);
        change[1].store(end, SeqCst);
        self.count.fetch_add(1, SeqCst);
    }
}

/// The mappings that cover `pages`, if all of them are private, anonymous and writable.
fn anonymous_mappings(maps: impl BufRead, pages: &Range<usize>) -> Option<Range<usize>> {
    let mut whole = pages.start..pages.start;
    for line in maps.split(b'\n') {
        let line = line.ok()?;
        let line = String::from_utf8_lossy(&line);
        let mut fields = line.split(['-', ' ']).map(|field| usize::from_str_radix(field, 16).ok());
        let (start, end) = (fields.next()??, fields.next()??);
        if end <= whole.end {
            continue;
        }
        let mut fields = line.split(' ').skip(1);
        let (mode, inode) = (fields.next()?, fields.nth(2)?);
        if start > whole.end || !mode.starts_with("rw") || !mode.ends_with('p') || inode != "0" {
            return None;
        }
        whole = whole.start.min(start)..end;
        if end >= pages.end {
            return Some(whole);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_private_anonymous_mappings_are_watched() {
        let maps = "1000-3000 rw-p 00000000 00:00 0    [heap]\n\
                    3000-5000 rw-p 00000000 00:00 0 \n\
                    6000-7000 rw-p 00000000 00:00 0 \n\
                    7000-8000 rw-p 00001000 08:01 77   /a file\n\
                    8000-9000 rw-s 00000000 00:01 0 \n\
                    9000-a000 r--p 00000000 00:00 0 \n";
        let cover = |pages| anonymous_mappings(maps.as_bytes(), &pages);
        assert_eq!(cover(0x2000..0x3000), Some(0x1000..0x3000));
        assert_eq!(cover(0x2000..0x4000), Some(0x1000..0x5000));
        for refused in [0x4000..0x7000, 0x6000..0x8000, 0x8000..0x9000, 0x9000..0xa000, 0xa000..0xb000, 0..0x2000] {
            assert_eq!(cover(refused), None);
        }
    }
}
