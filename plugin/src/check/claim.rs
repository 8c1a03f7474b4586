//! What one rank says that a call is, and how two such claims can differ.

use oxcoll_coll::scramble;
use oxcoll_config::Collective;
use oxcoll_dte::Element;
use oxcoll_ops::Op;

use crate::abi::*;
use crate::error::Error;

/// The data of a call, or of one of its blocks.
#[derive(Clone, Copy, Default)]
pub(super) struct Data {
    pub bytes: u64,
    /// 0 matches any.
    pub signature: u32,
    /// For the message alone.
    pub element: Option<Element>,
}

impl Data {
    pub fn matches(self, other: Data) -> bool {
        self.bytes == other.bytes && (self.signature == other.signature || self.signature == 0 || other.signature == 0)
    }

    /// A hash of a block and its two ends, such that sums of different blocks' are unrelated.
    pub fn weight(self, from: usize, to: usize) -> u64 {
        let ends = (from as u64) << 32 | to as u64;
        if self.bytes == 0 { 0 } else { scramble(&[ends, self.bytes, self.signature.into()]) }
    }

    fn describe(self) -> String {
        match (self.element, self.signature) {
            (Some(element), _) => {
                format!("{} x {element:?} ({} bytes)", self.bytes / element.size() as u64, self.bytes)
            }
            (None, 0) => format!("{} bytes", self.bytes),
            (None, signature) => format!("{} bytes of signature {signature:08x}", self.bytes),
        }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Claim {
    pub rank: u32,
    pub collective: u8,
    /// An `OXCOLL_OP_*`.
    pub op: u8,
    pub root: u32,
    pub data: Data,
}

/// A claim as it travels. One that has no data may carry a sum of balances in place of its bytes.
#[derive(Clone, Copy)]
pub(super) struct Words {
    ranks: u64,
    codes: u64,
    bytes: u64,
}

impl Words {
    pub const BYTES: usize = 24;
    const HAS_BALANCE: u64 = 1 << 24;

    #[inline(always)]
    pub fn to_bytes(self) -> [u8; Self::BYTES] {
        let mut bytes = [0; Self::BYTES];
        bytes.copy_from_slice([self.ranks, self.codes, self.bytes].map(u64::to_le_bytes).as_flattened());
        bytes
    }

    #[inline(always)]
    pub fn from_bytes(bytes: &[u8; Self::BYTES]) -> Words {
        let [ranks, codes, bytes] = std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]));
        Words { ranks, codes, bytes }
    }

    #[inline(always)]
    pub fn with_balance(self, balance: u64) -> Words {
        Words { codes: self.codes | Self::HAS_BALANCE, bytes: balance, ..self }
    }

    #[inline(always)]
    pub fn balance(self) -> Option<u64> {
        (self.codes & Self::HAS_BALANCE != 0).then_some(self.bytes)
    }

    /// Whether the two claims differ in nothing but whose they are.
    #[inline(always)]
    pub fn is_copy_of(self, other: Words) -> bool {
        (self.ranks >> 32, self.codes) == (other.ranks >> 32, other.codes)
            && (self.bytes == other.bytes || self.balance().is_some())
    }
}

impl Claim {
    #[inline(always)]
    pub fn to_words(self) -> Words {
        let element = self.data.element.map_or(u8::MAX, |element| element as u8);
        let codes = u32::from_le_bytes([self.collective, self.op, element, 0]);
        let pair = |low: u32, high: u32| u64::from(high) << 32 | u64::from(low);
        Words { ranks: pair(self.rank, self.root), codes: pair(codes, self.data.signature), bytes: self.data.bytes }
    }

    #[inline(always)]
    pub fn from_words(words: Words) -> Claim {
        let [collective, op, element, ..] = words.codes.to_le_bytes();
        let data = Data {
            bytes: if words.balance().is_some() { 0 } else { words.bytes },
            signature: (words.codes >> 32) as u32,
            element: Element::ALL.get(element as usize).copied(),
        };
        Claim { rank: words.ranks as u32, collective, op, root: (words.ranks >> 32) as u32, data }
    }

    pub fn matches(&self, other: &Claim) -> bool {
        (self.collective, self.op, self.root) == (other.collective, other.op, other.root)
            && self.data.matches(other.data)
    }

    /// The error for two claims that do not match.
    #[cold]
    pub fn against(&self, other: &Claim) -> Error {
        let (status, what, show): (_, _, fn(&Claim) -> String) = if self.collective != other.collective {
            let name =
                |claim: &Claim| Collective::ALL.get(claim.collective as usize).map_or("?", |it| it.name()).into();
            (OXCOLL_ERR_OTHER, "collective", name)
        } else if self.root != other.root {
            (OXCOLL_ERR_ROOT, "root", |claim| claim.root.to_string())
        } else if self.op != other.op {
            (OXCOLL_ERR_OP, "operation", |claim| op_name(claim.op.into()).into())
        } else {
            let status = if self.data.bytes == other.data.bytes { OXCOLL_ERR_TYPE } else { OXCOLL_ERR_TRUNCATE };
            (status, "type signature", |claim| claim.data.describe())
        };
        let (low, high) = if self.rank <= other.rank { (self, other) } else { (other, self) };
        let values = format!("rank {} has {}, and rank {} has {}", low.rank, show(low), high.rank, show(high));
        Error::new(status, format_args!("OXCOLL_CHECK: the {what} differs: {values}"))
    }
}

fn op_name(op: u32) -> &'static str {
    match op {
        OXCOLL_OP_USER_COMMUTATIVE => "a commutative user operation",
        OXCOLL_OP_USER_ORDERED => "a non-commutative user operation",
        _ => Op::ALL.get(op.wrapping_sub(OXCOLL_OP_SUM) as usize).map_or("another operation", |op| op.name()),
    }
}
