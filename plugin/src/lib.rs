//! `liboxcoll.so`: the C API that an MPI runtime calls. `docs/architecture.md` follows a call through it.

mod abi;
mod api;
mod arguments;
mod blocking;
mod check;
mod decline;
mod error;
mod gpu;
mod host;
mod link;
mod plan;
mod replay;
mod report;
mod request;
mod setup;
mod slot;
mod stderr;
mod subset;
mod team;
mod types;
mod waiting;
mod watchdog;
mod world;
