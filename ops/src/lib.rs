//! Reduction kernels: every MPI operation on every element type.
