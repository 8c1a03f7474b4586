//! A short call that has been made before is replayed from a script of its moves.
//!
//! Reading arguments and stepping through an algorithm cost more than such a call's messages do. A script sends the
//! same messages as its algorithm, so each rank decides for itself whether it uses one.

mod key;
mod playing;
mod record;
mod script;

use std::sync::Arc;
use std::task::Poll;

use key::{Arrays, Key};
use oxcoll_coll::{Call, Entered, Exclusive, Root, Threading};
use oxcoll_config::Form;
pub use playing::Playing;
pub use script::{Scratch, Script};

use crate::abi::oxcoll_call;
use crate::arguments::{Arguments, Held};
use crate::check::{Check, Checking};
use crate::error::Result;
use crate::plan::{Plan, Route};
use crate::report::Measurement;
use crate::request::{Sequence, Sequences};
use crate::team::Team;
use crate::world::World;

const SLOT_BITS: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// Recording waits for the call to come again, and this many times more, so that calls which never do don't pay for
    /// it. A persistent call is made to come again.
    Seen(u8),
    Recorded,
    Unfit,
}

struct Slot {
    key: Key,
    arrays: Arrays,
    stage: Stage,
    /// Doubles whenever a recording is wasted because the arrays have changed.
    doubt: u8,
    /// Shared with the requests that play it.
    script: Arc<Script>,
    /// Blocking calls that the report has not heard of yet, and at how many it does.
    untallied: u32,
    period: u32,
}

impl Slot {
    /// Makes the slot this call's, and says whether the call has come often enough to be recorded. `None` for
    /// one whose arrays are too long to keep.
    ///
    /// # Safety
    /// `call` has just been read from `raw`.
    unsafe fn sees(&mut self, world: &World, key: Key, raw: &oxcoll_call, call: &Call<'_>) -> Option<bool> {
        let has_key = self.key.is(&key);
        // SAFETY: as the caller promises.
        if has_key && unsafe { self.arrays.are_those_of(raw) } {
            let Stage::Seen(more) = &mut self.stage else { return Some(false) };
            return Some(std::mem::replace(more, more.saturating_sub(1)) == 0);
        }
        let lens = Arrays::lens(raw, call)?;
        self.tally(world);
        self.doubt = match self.stage {
            _ if !has_key => 0,
            Stage::Seen(_) => self.doubt,
            Stage::Recorded | Stage::Unfit => self.doubt << 1 | 1,
        };
        (self.key, self.stage) = (key, Stage::Seen(self.doubt));
        // SAFETY: as the caller promises.
        unsafe { self.arrays.keep(raw, lens) };
        Some(false)
    }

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
            arrays: Arrays::empty(),
            stage: Stage::Unfit,
            doubt: 0,
            script: Arc::new(Script::empty()),
            untallied: 0,
            period: 1,
        };
        Scripts(Box::new(std::array::from_fn(|_| Exclusive::new(slot(), threading))))
    }

    /// # Safety
    /// The call's arrays are null or what MPI says they are.
    #[inline(always)]
    unsafe fn recorded(&self, team: &Team, raw: &oxcoll_call, form: Form) -> Option<Entered<'_, Slot>> {
        let key = Key::of(team, raw, form);
        let slot = self.0[key.slot(raw, SLOT_BITS)].try_enter()?;
        // SAFETY: the keys are equal.
        (slot.stage == Stage::Recorded && slot.key.is(&key) && unsafe { slot.arrays.are_those_of(raw) }).then_some(slot)
    }

    /// The script for a request.
    ///
    /// # Safety
    /// The call's arrays are what MPI says they are.
    #[inline]
    pub unsafe fn find(&self, team: &Team, raw: &oxcoll_call, form: Form) -> Option<Arc<Script>> {
        // SAFETY: as the caller promises.
        unsafe { self.recorded(team, raw, form) }.map(|slot| slot.script.clone())
    }

    /// Runs a blocking call, if it has a script.
    ///
    /// # Safety
    /// The call's arrays and buffers are what MPI says they are.
    #[inline(always)]
    pub unsafe fn play(&self, team: &Team, raw: &oxcoll_call) -> Option<Result<()>> {
        // SAFETY: as the caller promises.
        let (world, mut slot) = (&*team.world, unsafe { self.recorded(team, raw, Form::Blocking) }?);
        let (memory, mut scratch) = (world.shared_memory.as_ref()?, Scratch::new());
        let (sequence, mut wait) = (const { &Sequence::BLOCKING }, world.waiter());
        // SAFETY: the keys and arrays are equal, and all that it uses outlives this function.
        let mut playing = unsafe { Playing::new(raw, scratch.address(), team.id) };
        if let Some(check) = &slot.script.check {
            let checking = (&mut Checking::new(check, sequence.number), check);
            if let Poll::Ready(Err(error)) = playing.compare(checking, &slot.script, team, memory, sequence, &mut wait)
            {
                return Some(Err(error));
            }
        }
        let measurement = slot.measure(world);
        playing.advance(&slot.script, memory, sequence, wait);
        world.record(measurement);
        Some(playing.rewind().map_err(Into::into))
    }

    /// Tells the report of every call that was played.
    pub fn tally_all(&self, world: &World) {
        self.0.iter().filter_map(Exclusive::try_enter).for_each(|mut slot| slot.tally(world));
    }

    /// Hears of a call that had no script, and is about to run. Gives its script, if that is now recorded.
    ///
    /// # Safety
    /// The arguments have just been read from `raw`.
    #[inline]
    pub unsafe fn notice(
        &self,
        team: &Team,
        raw: &oxcoll_call,
        form: Form,
        read: (&Arguments, &Held),
        plan: &Plan,
    ) -> Option<Arc<Script>> {
        let ((arguments, held), key) = (read, Key::of(team, raw, form));
        // A derived type's handle may come to mean another type, and a user's operation has no fixed kernel.
        let is_plain = !held.has_extras() && !plan.paths.adapter && arguments.call.root != Root::Absent;
        let (true, Route::Run(choice)) = (is_plain, &plan.route) else { return None };
        let mut slot = self.0[key.slot(raw, SLOT_BITS)].try_enter()?;
        // SAFETY: as the caller promises.
        let is_due = unsafe { slot.sees(&team.world, key, raw, &arguments.call) }?;
        if is_due || form == Form::Persistent && matches!(slot.stage, Stage::Seen(_)) {
            let script = Arc::make_mut(&mut slot.script);
            script.counted = plan.row.map(|row| (row, arguments.counted_bytes()));
            // SAFETY: as the caller promises.
            script.check =
                team.world.settings.check.then(|| unsafe { Check::new(team, raw, &arguments.call) }).flatten();
            script.counting_edges = match form {
                Form::Blocking => None,
                _ => Sequences::counting_edges(&team.shape, &arguments.call),
            };
            let can_check = script.check.as_ref().is_none_or(|check| check.is_on_one_node);
            let recorded = can_check && record::record(team, choice, raw, &arguments.call, script).is_some();
            slot.stage = if recorded { Stage::Recorded } else { Stage::Unfit };
        }
        (slot.stage == Stage::Recorded).then(|| slot.script.clone())
    }
}
