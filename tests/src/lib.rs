//! Real MPI programs under real launchers.
