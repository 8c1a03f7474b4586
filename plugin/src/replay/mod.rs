//! A short blocking call that has been made before is replayed from a script of its moves.
//!
//! Reading arguments and stepping through an algorithm cost more than such a call's messages do. A script sends the
//! same messages as its algorithm, so each rank decides for itself whether it uses one.

mod record;
mod script;

use oxcoll_coll::{Choice, Exclusive, Root, Threading};
use oxcoll_config::Collective;
use script::{MOST_MOVES, Script};

use crate::abi::oxcoll_call;
use crate::arguments::{Arguments, Held};
use crate::error::Result;
use crate::plan::Plan;
use crate::team::Team;

const SLOT_BITS: u32 = 8;

/// All of a call but its addresses, of which it has only what makes them wrong.
#[derive(Clone, Copy, Default)]
struct Key([u64; 7]);

impl Key {
    #[inline(always)]
    fn of(team: &Team, raw: &oxcoll_call) -> Key {
        let (send, recv) = (&raw.send, &raw.recv);
        let addresses = [send.address.is_null(), recv.address.is_null(), send.address == recv.address];
        Key([
            addresses.into_iter().fold(team.serial, |key, bit| key * 2 + u64::from(bit)),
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
    Seen,
    Recorded,
    Unfit,
}

struct Slot {
    key: Key,
    stage: Stage,
    script: Script,
    /// The report's row, and the bytes that a call adds to it.
    counted: Option<(usize, usize)>,
}

/// Each slot has its room from the start, so that recording allocates nothing.
pub struct Scripts(Box<[Exclusive<Slot>; 1 << SLOT_BITS]>);

impl Scripts {
    pub fn new(threading: &Threading) -> Scripts {
        Scripts(Box::new(std::array::from_fn(|_| {
            let script = Script { collective: Collective::Barrier, moves: Vec::with_capacity(MOST_MOVES), op: None };
            Exclusive::new(Slot { key: Key::default(), stage: Stage::Unfit, script, counted: None }, threading)
        })))
    }

    /// Runs the call, if it has a script.
    ///
    /// # Safety
    /// The call's buffers are what MPI says they are.
    #[inline(always)]
    pub unsafe fn play(&self, team: &Team, raw: &oxcoll_call) -> Option<Result<()>> {
        let (world, key) = (&*team.world, Key::of(team, raw));
        let slot = self.0[key.slot()].try_enter().filter(|slot| slot.stage == Stage::Recorded && slot.key.is(&key))?;
        let memory = world.shared_memory.as_ref()?;
        let measurement = slot.counted.and_then(|(row, bytes)| world.tally.as_ref()?.begin(row, bytes, false));
        // SAFETY: the keys are equal.
        let outcome = unsafe { slot.script.play(team, memory, raw) };
        world.record(measurement);
        Some(outcome)
    }

    /// Hears of a call that had no script, and is about to run.
    #[inline]
    pub fn notice(&self, team: &Team, raw: &oxcoll_call, read: (&Arguments, &Held), plan: &Plan, choice: &Choice) {
        let ((arguments, held), key) = (read, Key::of(team, raw));
        // A derived type's handle may come to mean another type, and a user's operation has no fixed kernel.
        if held.has_extras() || plan.paths.adapter || arguments.call.root == Root::Absent {
            return;
        }
        let Some(mut slot) = self.0[key.slot()].try_enter() else { return };
        if !slot.key.is(&key) {
            (slot.key, slot.stage) = (key, Stage::Seen);
        } else if slot.stage == Stage::Seen {
            let call = &arguments.call;
            slot.stage = Stage::Unfit;
            (slot.script.collective, slot.script.op) = (call.collective, call.op.copied());
            slot.counted = plan.row.map(|row| (row, arguments.counted_bytes()));
            if record::record(team, choice, raw, call, &mut slot.script.moves).is_some() {
                slot.stage = Stage::Recorded;
            }
        }
    }
}
