//! The datatype engine: MPI datatypes as descriptors, copy kernels and scatter/gather lists.

mod element;

pub use element::{Class, Element};
