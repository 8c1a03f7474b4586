//! Chooses a loop's kernel, once, when the loop is made.

use super::cpu::LINE;
use super::pattern::Pattern;
use crate::layout::{Loop, Node, Runs, Shape};

/// A body of more runs than this is worth a call of its own.
const MAX_FIELDS: usize = 16;

pub(crate) enum Plan {
    /// The body is one run.
    Strided,
    /// The body is a column: `rows` cells of `len` bytes, `stride` apart, that share their lines with the next columns.
    Transposed { len: usize, rows: usize, stride: isize },
    /// The body is a few moves.
    Pattern(Box<Pattern>),
    /// The body is `count` runs of `len` bytes, `stride` apart.
    Grid { len: usize, count: usize, stride: isize },
    /// The body is a few short runs, given by offset and length.
    Fields(Box<[(isize, usize)]>),
    /// The body goes through its own kernel.
    Nested,
}

impl Plan {
    pub fn choose(body: &Node, stride: i64) -> Plan {
        if body.is_run() {
            return Plan::Strided;
        }
        let few_runs = body.runs <= MAX_FIELDS && body.size / body.runs <= LINE;
        let fields: Box<[_]> = match few_runs {
            true => Runs::new(0, Some(body), 0, body.size).map(|(at, len)| (at as isize, len)).collect(),
            false => Box::default(),
        };
        if few_runs && let Some(pattern) = Pattern::of(&fields) {
            return Plan::Pattern(Box::new(pattern));
        }
        match &body.shape {
            Shape::Loop(Loop { stride: inner, body: run, .. }) if run.is_run() => {
                let (len, count, step) = (run.size, body.size / run.size, stride.unsigned_abs() as usize);
                if (len..LINE).contains(&step) && inner.unsigned_abs() as usize >= LINE {
                    Plan::Transposed { len, rows: count, stride: *inner as isize }
                } else if few_runs && count < 4 {
                    Plan::Fields(fields)
                } else {
                    Plan::Grid { len, count, stride: *inner as isize }
                }
            }
            _ if few_runs => Plan::Fields(fields),
            _ => Plan::Nested,
        }
    }
}
