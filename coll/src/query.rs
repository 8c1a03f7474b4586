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
}
