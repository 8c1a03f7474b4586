//! The verbs transport, and the collectives that the adapter does itself.
//!
//! libibverbs is opened at run time, so this loads on a machine without it. `docs/offload.md` describes the protocols.

mod adapter;
mod collectives;
mod connection;
mod device;
mod ibv;
mod memory;
mod transport;

pub use device::{DeviceInfo, Unusable, UnusableCode, chosen_device, devices};
pub use memory::Persistent;
pub use transport::{CallTransport, Traffic, Verbs};
