//! Transports that need no adapter: shared memory and the host's point-to-point.
