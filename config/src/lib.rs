//! Every setting of oxcoll, and its tuning file.

mod collective;

pub use collective::{Collective, Form};
