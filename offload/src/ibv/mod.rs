//! The binding: libibverbs behind wrappers that own their resources. Each keeps alive whatever it was made from.

mod context;
mod group;
mod library;
mod memory;
mod queue;
pub mod sys;

use std::io;
use std::ptr::NonNull;

pub use context::{Context, Domain};
pub use group::Group;
pub use library::Ibverbs;
pub use memory::{Buffer, Region};
pub use queue::{Batch, CompletionQueue, Init, Path, QueuePair, Ready};

/// A failed call into the library, or a failed work request.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

fn last_error(function: &str) -> Error {
    Error(format!("{function}: {}", io::Error::last_os_error()))
}

fn created<T>(function: &str, pointer: *mut T) -> Result<NonNull<T>> {
    NonNull::new(pointer).ok_or_else(|| last_error(function))
}

/// The library's functions return an `errno`, or -1 and set it.
#[inline]
fn checked(function: &str, status: i32) -> Result<()> {
    match status {
        0 => Ok(()),
        1.. => Err(Error(format!("{function}: {}", io::Error::from_raw_os_error(status)))),
        _ => Err(last_error(function)),
    }
}
