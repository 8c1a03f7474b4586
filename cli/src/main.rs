//! Runs an unchanged MPI program with faster collectives.
fn main() {}
