//! What is written into a ring.
//!
//! A short message is one `Eager` frame. A long one starts with an `Offer`. If the sender's bytes are one registered
//! run, the receiver reads them and answers `Done`. Otherwise it posts receives and answers with a `Grant` for each
//! batch of them, and the sender fills them.

use oxcoll_coll::Tag;

use crate::ibv::sys::Remote;

pub const HEADER_BYTES: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Eager,
    Offer,
    Grant,
    Done,
}

/// Which end of a message a frame is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum End {
    Receiver,
    Sender,
}

impl Kind {
    #[inline]
    pub fn reader(self) -> End {
        match self {
            Kind::Eager | Kind::Offer => End::Receiver,
            Kind::Grant | Kind::Done => End::Sender,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Header {
    pub tag: Tag,
    pub kind: Kind,
    /// The bytes that follow, fewer than 16 KiB.
    pub len: usize,
}

impl Header {
    #[inline]
    pub fn write(&self, out: &mut [u8]) {
        let Tag { team, sequence, step } = self.tag;
        let rest = u32::from(step) | (self.kind as u32) << 16 | (self.len as u32) << 18;
        out[..HEADER_BYTES].copy_from_slice([team, sequence, rest].map(u32::to_le_bytes).as_flattened());
    }

    #[inline]
    pub fn read(bytes: &[u8]) -> Header {
        let [team, sequence, rest] = std::array::from_fn(|index| u32::from_le_bytes(bytes.as_chunks().0[index]));
        let kind = [Kind::Eager, Kind::Offer, Kind::Grant, Kind::Done][rest as usize >> 16 & 3];
        Header { tag: Tag { team, sequence, step: rest as u16 }, kind, len: rest as usize >> 18 }
    }
}

/// The body of every frame but an eager one.
pub type Words = [u64; 4];

pub fn to_bytes<const N: usize>(words: [u64; N]) -> [[u8; 8]; N] {
    words.map(u64::to_le_bytes)
}

pub fn to_words<const N: usize>(bytes: &[u8]) -> [u64; N] {
    std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]))
}

#[derive(Clone, Copy)]
pub enum Source {
    Readable(Remote),
    /// The sender can send any piece of up to `reach` bytes as one request.
    Pieces {
        reach: usize,
    },
}

#[derive(Clone, Copy)]
pub struct Offer {
    pub len: usize,
    pub source: Source,
}

impl From<Offer> for Words {
    fn from(offer: Offer) -> Words {
        match offer.source {
            Source::Readable(remote) => [offer.len as u64, 0, remote.address, remote.key.into()],
            Source::Pieces { reach } => [offer.len as u64, reach as u64, 0, 0],
        }
    }
}

impl From<Words> for Offer {
    fn from([len, reach, address, key]: Words) -> Offer {
        let source = match reach {
            0 => Source::Readable(Remote { address, key: key as u32 }),
            reach => Source::Pieces { reach: reach as usize },
        };
        Offer { len: len as usize, source }
    }
}

/// Receives are posted for the next `count` pieces of the message's first `wanted` bytes.
#[derive(Clone, Copy)]
pub struct Grant {
    pub wanted: usize,
    pub piece: usize,
    /// How many receives the connection had before these. Sends must keep that order, whichever message they are of.
    pub first: u64,
    pub count: u64,
}

impl From<Grant> for Words {
    fn from(grant: Grant) -> Words {
        [grant.wanted as u64, grant.piece as u64, grant.first, grant.count]
    }
}

impl From<Words> for Grant {
    fn from([wanted, piece, first, count]: Words) -> Grant {
        Grant { wanted: wanted as usize, piece: piece as usize, first, count }
    }
}
