//! A short call that has been made before is replayed from a script of its moves.
//!
//! Reading arguments and stepping through an algorithm cost more than such a call's messages do. A script sends the
//! same messages as its algorithm, so each rank decides for itself whether it uses one.

mod record;
mod script;

use std::sync::Arc;
use std::task::Poll;

use oxcoll_coll::{Entered, Exclusive, Root, Threading};
use oxcoll_config::Form;
pub use script::{Playing, Scratch, Script};

use crate::abi::oxcoll_call;
use crate::arguments::{Arguments, Held};
use crate::check::Check;
use crate::error::Result;
use crate::plan::{Plan, Route};
use crate::report::Measurement;
use crate::request::Sequence;
use crate::team::Team;
use crate::world::World;

const SLOT_BITS: u32 = 8;

/// All of a call but its addresses, of which it has only what makes them wrong.
#[derive(Clone, Copy, Default)]
struct Key([u64; 7]);

impl Key {
    #[inline(always)]
    fn of(team: &Team, raw: &oxcoll_call, form: Form) -> Key {
        let (send, recv) = (&raw.send, &raw.recv);
        let addresses = [send.address.is_null(), recv.address.is_null(), send.address == recv.address];
        Key([
            addresses.into_iter().fold(team.serial * 4 + form as u64, |key, bit| key * 2 + u64::from(bit)),
            u64::from(raw.flags) << 32 | u64::from(raw.collective),
            u64::from(raw.op) << 32 | u64::from(raw.root as u32),
            send.count as u64,
            send.datatype as u64,
            recv.count as u64,
            recv.datatype as u64,
        ])
    }

    #[inline(always)]
    fn is(&self, other: &Key) -> bool {
        self.0.iter().zip(other.0).all(|(&word, other)| word == other)
    }

    #[inline(always)]
    fn slot(&self) -> usize {
        let mixed = self.0.iter().fold(0u64, |mixed, &word| mixed.rotate_left(9) ^ word);
        (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Seen once. Recording waits for the second time, so that calls which never come again do not pay for it.
    /// A persistent call is made to come again.
    Seen,
    Recorded,
    Unfit,
}

struct Slot {
    key: Key,
    stage: Stage,
    /// Shared with the requests that play it.
    script: Arc<Script>,
    /// Blocking calls that the report has not heard of yet, and at how many it does.
    untallied: u32,
    period: u32,
}

impl Slot {
    #[inline(always)]
    fn measure(&mut self, world: &World) -> Option<Measurement> {
        let (row, bytes) = self.script.counted?;
        self.untallied += 1;
        let tally = world.tally.as_ref().filter(|_| self.untallied >= self.period)?;
        let (measurement, period) = tally.begin_last_of(row, bytes, std::mem::take(&mut self.untallied));
        self.period = period;
        Some(measurement)
    }

    fn tally(&mut self, world: &World) {
        if let (1.., Some((row, bytes)), Some(tally)) = (self.untallied, self.script.counted, &world.tally) {
            tally.count(row, bytes, self.untallied.into());
        }
        (self.untallied, self.period) = (0, 1);
    }
}

/// Each slot has its room from the start, so that recording allocates nothing.
pub struct Scripts(Box<[Exclusive<Slot>; 1 << SLOT_BITS]>);

impl Scripts {
    pub fn new(threading: &Threading) -> Scripts {
        let slot = || Slot {
            key: Key::default(),
            stage: Stage::Unfit,
            script: Arc::new(Script::empty()),
            untallied: 0,
            period: 1,
        };
        Scripts(Box::new(std::array::from_fn(|_| Exclusive::new(slot(), threading))))
    }

    #[inline(always)]
    fn recorded(&self, key: Key) -> Option<Entered<'_, Slot>> {
        self.0[key.slot()].try_enter().filter(|slot| slot.stage == Stage::Recorded && slot.key.is(&key))
    }

    /// The script for a request.
    #[inline]
    pub fn find(&self, team: &Team, raw: &oxcoll_call, form: Form) -> Option<Arc<Script>> {
        self.recorded(Key::of(team, raw, form)).map(|slot| slot.script.clone())
    }

    /// Runs a blocking call, if it has a script.
    ///
    /// # Safety
    /// The call's buffers are what MPI says they are.
    #[inline(always)]
    pub unsafe fn play(&self, team: &Team, raw: &oxcoll_call) -> Option<Result<()>> {
        let (world, mut slot) = (&*team.world, self.recorded(Key::of(team, raw, Form::Blocking))?);
        let (memory, mut scratch, mut idle_polls) = (world.shared_memory.as_ref()?, Scratch::new(), 0);
        let mut wait = || {
            idle_polls = world.idle(idle_polls, false);
            true
        };
        if let Some(check) = &slot.script.check
            && let Poll::Ready(Err(error)) =
                check.begin_on_node(team, Sequence::BLOCKING_NUMBER).advance(team, memory, &mut wait)
        {
            return Some(Err(error));
        }
        let measurement = slot.measure(world);
        // SAFETY: the keys are equal, and all that it uses outlives this function.
        let mut playing = unsafe { Playing::new(raw, scratch.address(), team.id, Sequence::BLOCKING_NUMBER) };
        playing.advance(&slot.script, memory, wait);
        world.record(measurement);
        Some(playing.rewind().map_err(Into::into))
    }

    /// Tells the report of every call that was played.
    pub fn tally_all(&self, world: &World) {
        self.0.iter().filter_map(Exclusive::try_enter).for_each(|mut slot| slot.tally(world));
    }

    /// Hears of a call that had no script, and is about to run.
    ///
    /// # Safety
    /// The arguments have just been read from `raw`.
    #[inline]
    pub unsafe fn notice(&self, team: &Team, raw: &oxcoll_call, form: Form, read: (&Arguments, &Held), plan: &Plan) {
        let ((arguments, held), key) = (read, Key::of(team, raw, form));
        // A derived type's handle may come to mean another type, and a user's operation has no fixed kernel.
        let is_plain = !held.has_extras() && !plan.paths.adapter && arguments.call.root != Root::Absent;
        let (true, Route::Run(choice)) = (is_plain, &plan.route) else { return };
        let Some(mut slot) = self.0[key.slot()].try_enter() else { return };
        let is_new = !slot.key.is(&key);
        if is_new {
            slot.tally(&team.world);
            (slot.key, slot.stage) = (key, Stage::Seen);
        }
        if slot.stage == Stage::Seen && (!is_new || form == Form::Persistent) {
            let script = Arc::make_mut(&mut slot.script);
            script.counted = plan.row.map(|row| (row, arguments.counted_bytes()));
            // SAFETY: as the caller promises.
            script.check =
                team.world.settings.check.then(|| unsafe { Check::new(team, raw, &arguments.call) }).flatten();
            let can_check = script.check.as_ref().is_none_or(|check| check.fits_on_node(team));
            let recorded = can_check && record::record(team, choice, raw, &arguments.call, script).is_some();
            slot.stage = if recorded { Stage::Recorded } else { Stage::Unfit };
        }
    }
}
