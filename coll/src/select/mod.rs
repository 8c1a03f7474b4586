//! Picks a path and an algorithm for a call.
