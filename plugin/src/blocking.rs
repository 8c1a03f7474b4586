//! A blocking call: read the arguments, find the plan, and poll its algorithm on the stack.

use std::task::{Context, Waker};

use oxcoll_coll::{Comm, Root};
use oxcoll_config::{Collective, Form};

use crate::abi::*;
use crate::arguments::{Arguments, Held, collective_of};
use crate::decline;
use crate::error::{Result, refuse};
use crate::link::CallLink;
use crate::plan::{Plan, Route};
use crate::request::Sequence;
use crate::team::Team;

/// # Safety
/// The call's arrays and buffers are what MPI says they are.
#[inline(always)]
pub unsafe fn run(team: &Team, raw: &oxcoll_call) -> Result<oxcoll_status> {
    let collective = collective_of(raw)?;
    let status = if decline::is_foregone(team, Form::Blocking) {
        decline::foregone(team, collective, Form::Blocking)
    } else if let Some(mut held) = team.held.try_enter() {
        // SAFETY: as the caller promises.
        let status = unsafe { serve(team, collective, raw, &mut held) };
        held.clear();
        status
    } else {
        refuse!(OXCOLL_ERR_COMM, "{collective} was called while another blocking collective runs on its communicator")
    };
    status.map_err(|error| team.blame(collective, Form::Blocking, error))
}

#[inline(always)]
unsafe fn serve(team: &Team, collective: Collective, raw: &oxcoll_call, held: &mut Held) -> Result<oxcoll_status> {
    let world = &*team.world;
    // SAFETY: the arguments do not leave this function.
    let arguments = match unsafe { Arguments::read(team, collective, raw, held) } {
        Ok(arguments) => arguments,
        Err(error) => return decline::unless_excluded(team, collective, Form::Blocking, error),
    };
    if arguments.is_empty() {
        return Ok(OXCOLL_OK);
    }
    let plan = Plan::of(team, Form::Blocking, &arguments);
    let Route::Run(choice) = &plan.route else { return decline::planned(team, Form::Blocking, plan, &arguments) };
    let measurement = world.measure(plan, &arguments);
    held.stage_in(&world.host)?;
    let link = CallLink::new(team, plan, const { &Sequence::BLOCKING }, Some(raw), None);
    if arguments.call.root != Root::Absent {
        choice.run_on_stack(Comm::new(&link, &team.shape), &arguments.call, &mut |mut algorithm| {
            let mut idle_polls = 0;
            while algorithm.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
                idle_polls = if link.has_moved() { 0 } else { world.idle(idle_polls, link.needs_host()) };
            }
        });
    }
    held.stage_out(&world.host)?;
    world.record(measurement);
    link.outcome()?;
    Ok(OXCOLL_OK)
}
