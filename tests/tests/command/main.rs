//! The `oxcoll` command, as a user runs it. The slow tests are ignored, and belong to `make test-long`.

mod bench;
mod cache;
mod install;
mod launch;
mod packaging;
mod sandbox;
