//! What one rank does in a short call, as a list of moves.

use std::mem::MaybeUninit;

use oxcoll_coll::Operand;
use oxcoll_ops::Reduction;

use crate::check::Check;
use crate::request::Way;

pub(super) const MOST_MOVES: usize = 48;
pub(super) const SCRATCH_BYTES: usize = 3 << 10;

#[repr(align(64))]
pub struct Scratch(MaybeUninit<[u8; SCRATCH_BYTES]>);

impl Scratch {
    pub const fn new() -> Scratch {
        Scratch(MaybeUninit::uninit())
    }

    pub fn address(&mut self) -> *mut u8 {
        self.0.as_mut_ptr().cast()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Buffer {
    Send,
    Recv,
    Scratch,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    pub buffer: Buffer,
    pub offset: i32,
}

#[derive(Clone, Copy)]
pub(super) struct Peer {
    pub rank: u32,
    pub node_rank: u16,
    pub step: u16,
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Move {
    Send { peer: Peer, from: Position },
    Recv { peer: Peer, into: Position },
    Reduce { peer: Peer, into: Position, with: Position, arriving: Operand },
    Copy { into: Position, from: Position },
    Combine { into: Position, left: Position, right: Position },
}

#[derive(Clone)]
pub struct Script {
    pub uses_scratch: bool,
    /// The report's row, and the bytes that a call adds to it.
    pub counted: Option<(usize, usize)>,
    pub check: Option<Check>,
    /// Only a request is counted.
    pub counting_edges: Option<Vec<Way>>,
    /// Each with its length in bytes.
    pub(super) moves: Vec<(Move, u16)>,
    pub(super) op: Option<Reduction<'static>>,
}

impl Script {
    pub(super) fn empty() -> Script {
        let moves = Vec::with_capacity(MOST_MOVES);
        Script { uses_scratch: false, counted: None, check: None, counting_edges: None, moves, op: None }
    }
}
