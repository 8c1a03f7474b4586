//! What all ranks know about a call, and so all that a choice of algorithm may depend on.

use oxcoll_config::{Collective, Form};
use oxcoll_dte::Element;
use oxcoll_ops::{Op, Reduction};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Query {
    pub collective: Collective,
    pub form: Form,
    /// Whether the team is an intercommunicator.
    pub inter: bool,
    /// The ranks of both groups.
    pub ranks: usize,
    pub nodes: usize,
    /// Whether each node's ranks are consecutive.
    pub consecutive: bool,
    /// The whole vector of a bcast or a reduction, one block of a gather, scatter, allgather or alltoall, and the total
    /// of an allgatherv. `None` where ranks do not share a size.
    pub bytes: Option<usize>,
    /// The bytes of one item of a built-in operation; otherwise 1.
    pub unit: usize,
    pub op: Option<OpKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpKind {
    Builtin(Op, Element),
    UserCommutative,
    UserOrdered,
}

impl OpKind {
    #[inline]
    pub fn of(reduction: &Reduction<'_>) -> OpKind {
        match reduction.as_builtin() {
            Some((op, element)) => OpKind::Builtin(op, element),
            None if reduction.is_commutative() => OpKind::UserCommutative,
            None => OpKind::UserOrdered,
        }
    }

    /// One kind for all those that get the same decisions, so that a cache of decisions stays small.
    #[inline]
    pub fn representative(self) -> OpKind {
        match self {
            OpKind::Builtin(op, _) if !self.is_integer_sum() => {
                OpKind::Builtin(op, if self.depends_on_order() { Element::F64 } else { Element::I128 })
            }
            _ => self,
        }
    }

    /// Of at most 64 bits.
    #[inline]
    pub(crate) fn is_integer_sum(self) -> bool {
        use Element::*;
        matches!(self, OpKind::Builtin(Op::Sum, I8 | I16 | I32 | I64 | U8 | U16 | U32 | U64))
    }

    /// Whether the order of combining can change a result's bits. With integers and logicals it cannot.
    #[inline]
    pub(crate) fn depends_on_order(self) -> bool {
        use Element::*;
        let OpKind::Builtin(_, element) = self else { return true };
        let is_integer = matches!(element, I8 | I16 | I32 | I64 | I128 | U8 | U16 | U32 | U64 | U128 | Byte);
        !is_integer && !matches!(element, Logical8 | Logical16 | Logical32 | Logical64 | Logical128)
    }
}
