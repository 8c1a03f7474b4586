//! The program's memory, as the adapter sees it.

mod cache;
mod chain;
mod persistent;
mod watch;

pub use cache::{Access, Cache, Registration};
pub use chain::{Chain, Lists};
pub use persistent::Persistent;
