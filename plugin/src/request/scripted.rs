//! A request that plays a script.

use std::sync::Arc;

use oxcoll_config::Form;

use super::Turn;
use crate::abi::oxcoll_call;
use crate::error::Result;
use crate::replay::{Playing, Scratch, Script};
use crate::report::Measurement;
use crate::team::Team;

pub(super) struct Scripted {
    playing: Playing,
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
        // SAFETY: as the caller promises, and the request keeps the script and the scratch.
        let playing = unsafe { Playing::new(raw, address, team.id, team.sequences.enter().next_of_team(form)) };
        Scripted { playing, script, _scratch: scratch }
    }

    #[inline]
    pub fn begin(&self, team: &Team) -> Option<Measurement> {
        self.script.counted.and_then(|(row, bytes)| team.world.tally.as_ref()?.begin(row, bytes, false))
    }

    pub fn advance(&mut self, team: &Team) -> Turn {
        let memory = team.world.shared_memory.as_ref();
        let before = self.playing.moves_made();
        match memory.is_none_or(|memory| self.playing.advance(&self.script, memory, || false)) {
            true => Turn::Ended,
            false if self.playing.moves_made() > before => Turn::Moved,
            false => Turn::Idle,
        }
    }

    #[inline]
    pub fn finish(&mut self) -> Result<()> {
        Ok(self.playing.rewind()?)
    }
}
