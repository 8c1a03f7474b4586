//! Calls that go to the host's own collectives.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};

use oxcoll_coll::select::{Reason, ReasonCode};
use oxcoll_config::{Collective, Fallback, Form};

use crate::abi::*;
use crate::arguments::Arguments;
use crate::error::{Error, Result, refuse};
use crate::plan::{Plan, Route};
use crate::report::{Measurement, RowKey, Tally};
use crate::stderr::say;
use crate::team::Team;
use crate::world::World;

/// How many blocking collectives of the host's are running, on any thread. While none is, no thread-local is read.
static HOST_CALLS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static DEPTH: Cell<usize> = const { Cell::new(0) };
    static DECLINED: RefCell<Vec<Declined>> = const { RefCell::new(Vec::new()) };
}

struct Declined {
    measurement: Option<Measurement>,
    _inside: Option<InsideHost>,
}

/// While it lives, this thread's blocking calls are the host's own doing. Its nonblocking calls may not be: the host's
/// progress starts those of `MPI_Comm_idup` wherever a rank happens to wait.
pub struct InsideHost(());

impl InsideHost {
    pub fn enter() -> InsideHost {
        HOST_CALLS.fetch_add(1, Ordering::Relaxed);
        DEPTH.set(DEPTH.get() + 1);
        InsideHost(())
    }
}

impl Drop for InsideHost {
    fn drop(&mut self) {
        DEPTH.set(DEPTH.get() - 1);
        HOST_CALLS.fetch_sub(1, Ordering::Relaxed);
    }
}

#[inline(always)]
pub fn is_nested(form: Form) -> bool {
    form == Form::Blocking && HOST_CALLS.load(Ordering::Relaxed) > 0 && DEPTH.get() > 0
}

/// Whether the host gets this call whatever its arguments are.
#[inline(always)]
pub fn is_foregone(team: &Team, form: Form) -> bool {
    team.declined.is_some() || is_nested(form)
}

/// Declines a call for which `is_foregone` holds.
#[cold]
pub fn foregone(team: &Team, collective: Collective, form: Form) -> Result<oxcoll_status> {
    // A nested call is part of one that has been permitted and counted already.
    let Some(reason) = team.declined.as_ref().filter(|_| !is_nested(form)) else { return Ok(hand_over(form, None)) };
    if !team.world.disabled_everywhere {
        permit(team, collective, form, reason)?;
    }
    let count =
        |tally: &Tally| tally.begin(tally.row(RowKey::declined(collective, form, team.ranks(), reason)), 0, false);
    Ok(hand_over(form, team.world.tally.as_ref().and_then(count)))
}

/// Declines or refuses a call whose plan has no algorithm.
#[cold]
pub fn planned(team: &Team, form: Form, plan: &Plan, arguments: &Arguments) -> Result<oxcoll_status> {
    if let (Route::Refuse, Some(unmet)) = (plan.route, &plan.unmet) {
        refuse!(OXCOLL_ERR_OTHER, "{unmet}, and OXCOLL_FALLBACK=error");
    }
    permit(team, arguments.call.collective, form, &plan.reason)?;
    Ok(hand_over(form, team.world.measure(plan, arguments)))
}

/// A call with a wrong argument is still the host's if `OXCOLL_COLLECTIVES` leaves it out.
#[cold]
pub fn unless_excluded(team: &Team, collective: Collective, form: Form, error: Error) -> Result<oxcoll_status> {
    if team.world.settings.collectives.contains(collective, form) { Err(error) } else { Ok(hand_over(form, None)) }
}

fn permit(team: &Team, collective: Collective, form: Form, reason: &Reason) -> Result<()> {
    match team.world.settings.fallback {
        Fallback::Error => {
            let status = if reason.is(ReasonCode::UnsupportedOperation) { OXCOLL_ERR_OP } else { OXCOLL_ERR_OTHER };
            refuse!(status, "it would go to the host ({reason}), and OXCOLL_FALLBACK=error")
        }
        Fallback::Print if team.speaks() => {
            let message = format!("{} goes to the host ({reason})", team.name_call(collective, form));
            if team.world.plans.enter().is_news(&message) {
                say(message);
            }
        }
        _ => {}
    }
    Ok(())
}

fn hand_over(form: Form, measurement: Option<Measurement>) -> oxcoll_status {
    let declined = Declined { measurement, _inside: (form == Form::Blocking).then(InsideHost::enter) };
    DECLINED.with_borrow_mut(|stack| stack.push(declined));
    OXCOLL_DECLINED
}

pub fn host_returned(world: &World) {
    if let Some(declined) = DECLINED.with_borrow_mut(Vec::pop) {
        world.record(declined.measurement);
    }
}
