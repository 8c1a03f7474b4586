//! Reduction kernels: every MPI operation on every element type.
//!
//! A [`Reduction`] combines two [views](oxcoll_dte::View) into a third. For a built-in operation, the bits of a result
//! depend on the two operands alone: not on their order, their position, the count or the instruction set.

mod isa;
mod kernel;
mod number;
mod op;
mod reduction;
mod rule;
mod table;
#[cfg(test)]
mod tests;
mod user;
mod wide;

pub use op::Op;
pub use reduction::Reduction;
pub use user::UserOp;
