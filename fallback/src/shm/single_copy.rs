//! A receiver reads a long message straight out of the sender's memory.

use std::io;

use super::pool::Loan;

/// Proves that a process id means the sender here too: in another PID namespace it could be anybody's.
pub(super) struct Identity {
    process: u64,
    word: Box<u64>,
}

impl Identity {
    pub fn new() -> io::Result<Identity> {
        Ok(Identity { process: std::process::id().into(), word: Box::new(super::mailbox::random()?) })
    }

    pub fn offer(&self, loan: Loan, address: *const u8, len: usize) -> Offer {
        let word_address = &raw const *self.word as u64;
        Offer { loan, address: address as u64, len, process: self.process, word_address, word: *self.word }
    }
}

/// A message that is there for the reading. The loan's receipt takes the answer.
pub(super) struct Offer {
    pub loan: Loan,
    pub len: usize,
    address: u64,
    process: u64,
    word_address: u64,
    word: u64,
}

impl Offer {
    pub const BYTES: usize = 48;

    pub fn write(&self, payload: &mut [u8]) {
        let words = [self.loan.to_word(), self.len as u64, self.address, self.process, self.word_address, self.word];
        payload.copy_from_slice(words.map(u64::to_ne_bytes).as_flattened());
    }

    pub fn parse(payload: &[u8]) -> Offer {
        let [loan, len, address, process, word_address, word] = super::words(payload);
        Offer { loan: Loan::from_word(loan), len: len as usize, address, process, word_address, word }
    }

    /// Whether this process may read the sender's memory, and would read the right one.
    pub fn is_readable(&self) -> bool {
        let mut word = !self.word;
        // SAFETY: `word` has room for eight bytes.
        unsafe { read(self.process, self.word_address, (&raw mut word).cast(), 8) }.is_ok() && word == self.word
    }

    /// # Safety
    /// `into` has room for the message.
    pub unsafe fn read_into(&self, into: *mut u8) -> io::Result<()> {
        // SAFETY: as the caller promises.
        unsafe { read(self.process, self.address, into, self.len) }
    }
}

/// # Safety
/// `into` has room for `len` bytes.
unsafe fn read(process: u64, from: u64, into: *mut u8, len: usize) -> io::Result<()> {
    let mut done = 0;
    while done < len {
        let local = libc::iovec { iov_base: into.wrapping_add(done).cast(), iov_len: len - done };
        let remote = libc::iovec { iov_base: (from as usize + done) as *mut _, iov_len: len - done };
        // SAFETY: the kernel checks the remote range, and the caller vouches for the local one.
        match unsafe { libc::process_vm_readv(process as libc::pid_t, &local, 1, &remote, 1, 0) } {
            ..=0 => return Err(io::Error::last_os_error()),
            read => done += read as usize,
        }
    }
    Ok(())
}
