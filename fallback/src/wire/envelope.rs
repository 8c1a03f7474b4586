//! What goes first for every message: its tag, its length, and a short message itself.

use oxcoll_coll::Tag;

/// The host's tag for envelopes. Each long message takes one of the others for its pieces.
pub(super) const ENVELOPE_TAG: i32 = 0;
/// Up to this size, copying a message costs less than a second message of the host's.
pub(super) const MOST_ENCLOSED: usize = 16 << 10;
/// Both ends cut a long message at multiples of this, whatever their layouts.
pub(super) const PIECE_BYTES: usize = 1 << 20;
/// How many pieces of a message the host has at once.
pub(super) const PIECES_AT_ONCE: usize = 3;

#[derive(Clone, Copy)]
pub(super) struct Envelope {
    pub tag: Tag,
    pub len: usize,
    /// The host's tag for the pieces of a long message.
    pub pieces_tag: i32,
}

impl Envelope {
    pub const BYTES: usize = 24;

    pub fn is_long(&self) -> bool {
        self.len > MOST_ENCLOSED
    }

    pub fn write(&self, buffer: &mut [u8]) {
        let words = [
            (self.tag.team as u64) << 32 | self.tag.sequence as u64,
            (self.tag.step as u64) << 32 | self.pieces_tag as u64,
            self.len as u64,
        ];
        buffer[..Self::BYTES].copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
    }

    pub fn parse(buffer: &[u8]) -> Envelope {
        let [names, numbers, len] = std::array::from_fn(|index| u64::from_le_bytes(buffer.as_chunks().0[index]));
        let tag = Tag { team: (names >> 32) as u32, sequence: names as u32, step: (numbers >> 32) as u16 };
        Envelope { tag, len: len as usize, pieces_tag: numbers as i32 }
    }
}
