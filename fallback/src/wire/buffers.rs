//! Buffers of one size, kept for reuse.

use oxcoll_coll::{Exclusive, Threading};

pub(super) struct Buffers {
    spare: Exclusive<Vec<Vec<u8>>>,
    bytes: usize,
    most_spare: usize,
}

impl Buffers {
    pub fn new(bytes: usize, most_spare: usize, threading: &Threading) -> Buffers {
        Buffers { spare: Exclusive::new(Vec::with_capacity(most_spare), threading), bytes, most_spare }
    }

    pub fn take(&self) -> Vec<u8> {
        let spare = self.spare.enter().pop();
        spare.unwrap_or_else(|| vec![0; self.bytes])
    }

    /// Keeps the buffer if it is one of these and there is room.
    pub fn give_back(&self, buffer: Vec<u8>) {
        let mut spare = self.spare.enter();
        if buffer.len() == self.bytes && spare.len() < self.most_spare {
            spare.push(buffer);
        }
    }
}
