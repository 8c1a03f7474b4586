//! Tests that need a verbs device, and fail without one. `make test-rdma` runs them, under Soft-RoCE if need be.

mod collectives;
mod failures;
mod messages;
mod registration;
mod support;
