//! liboxcoll.so: the C API that an MPI runtime calls.
