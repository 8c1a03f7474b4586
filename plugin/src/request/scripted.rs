//! A request that plays a script.

use std::sync::Arc;
use std::task::Poll;

use oxcoll_config::Form;

use super::{Sequence, Turn};
use crate::abi::oxcoll_call;
use crate::check::Checking;
use crate::error::{Error, Result};
use crate::replay::{Playing, Scratch, Script};
use crate::report::Measurement;
use crate::team::Team;

pub(super) struct Scripted {
    playing: Playing,
    sequence: Sequence,
    checking: Option<Checking>,
    mismatch: Option<Error>,
    script: Arc<Script>,
    _scratch: Option<Box<Scratch>>,
}

impl Scripted {
    /// # Safety
    /// The script is this call's, whose buffers are valid whenever the request is under way.
    #[inline]
    pub unsafe fn new(team: &Team, raw: &oxcoll_call, form: Form, script: Arc<Script>) -> Scripted {
        let mut scratch = script.uses_scratch.then(|| Box::new(Scratch::new()));
        let address = scratch.as_mut().map_or(std::ptr::null_mut(), |scratch| scratch.address());
        let sequence = team.sequences.enter().next(form, script.counting_edges.as_deref());
        // SAFETY: as the caller promises, and the request keeps the script and the scratch.
        let playing = unsafe { Playing::new(raw, address, team.id) };
        Scripted { playing, sequence, checking: None, mismatch: None, script, _scratch: scratch }
    }

    #[inline]
    pub fn begin(&mut self, team: &Team) -> Option<Measurement> {
        self.checking = self.script.check.as_ref().map(|check| Checking::new(check, self.sequence.number));
        self.script.counted.and_then(|(row, bytes)| team.world.tally.as_ref()?.begin(row, bytes, false))
    }

    pub fn advance(&mut self, team: &Team) -> Turn {
        let memory = team.world.shared_memory.as_ref().expect("only a world with shared memory has scripts");
        let checking = self.checking.as_mut().zip(self.script.check.as_ref());
        match checking.map(|it| self.playing.compare(it, &self.script, team, memory, &self.sequence, || false)) {
            None => {}
            Some(Poll::Pending) => return Turn::Idle,
            Some(Poll::Ready(Ok(()))) => self.checking = None,
            Some(Poll::Ready(Err(mismatch))) => {
                self.mismatch = Some(mismatch);
                return Turn::Ended;
            }
        }
        let before = self.playing.moves_made();
        match self.playing.advance(&self.script, memory, &self.sequence, || false) {
            true => Turn::Ended,
            false if self.playing.moves_made() > before => Turn::Moved,
            false => Turn::Idle,
        }
    }

    #[inline]
    pub fn finish(&mut self) -> Result<()> {
        self.playing.rewind()?;
        self.mismatch.take().map_or(Ok(()), Err)
    }
}
