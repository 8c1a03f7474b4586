//! A nonblocking or persistent call, from its creation to each of its ends.

mod general;
mod helper;
mod pending;
mod scripted;
mod sequence;

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use general::{General, Prepared};
pub use helper::HostThreadsOnly;
use oxcoll_config::{Collective, Form};
pub use pending::Pending;
use scripted::Scripted;
pub use sequence::{Direction, Sequence, Sequences, Way};

use crate::abi::*;
use crate::arguments::collective_of;
use crate::error::{Error, Result, refuse};
use crate::report::Measurement;
use crate::team::Team;

enum Body {
    NothingToMove,
    Scripted(Scripted),
    General(Box<General>),
}

struct State {
    body: Body,
    measurement: Option<Measurement>,
    panicked: bool,
}

pub struct Request {
    /// The starter's while `under_way` is unset, and otherwise that of whoever holds the `Parked`.
    state: UnsafeCell<State>,
    under_way: AtomicBool,
    collective: Collective,
    form: Form,
    cookie: *mut c_void,
    /// Dropped after the state, which points into it.
    team: Arc<Team>,
}

/// The right to advance a request that is under way.
struct Parked(*const Request);

// SAFETY: one thread at a time holds it, and neither algorithms nor transports care which.
unsafe impl Send for Parked {}

/// What one turn did for a request.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Idle,
    Moved,
    Ended,
}

impl Request {
    /// `None` for a call that is declined.
    ///
    /// # Safety
    /// The call's arrays are what MPI says they are, and so are its buffers whenever the request is under way.
    #[inline]
    pub unsafe fn new(team: &Arc<Team>, raw: &oxcoll_call, form: Form, cookie: *mut c_void) -> Result<Option<Request>> {
        let collective = collective_of(raw)?;
        // SAFETY: as the caller promises.
        let script = team.world.scripts.as_ref().and_then(|scripts| unsafe { scripts.find(team, raw, form) });
        // SAFETY: as the caller promises, and the request keeps the team.
        let body = unsafe {
            match script {
                Some(script) => Body::Scripted(Scripted::new(team, raw, form, script)),
                None => match General::prepare(team, collective, raw, form) {
                    Ok(Prepared::Declined) => return Ok(None),
                    Ok(Prepared::NothingToMove) => Body::NothingToMove,
                    Ok(Prepared::Ready(general)) => Body::General(general),
                    Ok(Prepared::Scripted(script)) => Body::Scripted(Scripted::new(team, raw, form, script)),
                    Err(error) => return Err(team.blame(collective, form, error)),
                },
            }
        };
        let state = UnsafeCell::new(State { body, measurement: None, panicked: false });
        Ok(Some(Request { state, under_way: AtomicBool::new(false), collective, form, cookie, team: team.clone() }))
    }

    /// Takes a pointer, because another thread may complete and destroy the request before this returns.
    ///
    /// # Safety
    /// The request neither moves nor is destroyed while it is under way.
    pub unsafe fn start(request: *const Request) -> Result<oxcoll_status> {
        // SAFETY: as the caller promises.
        let this = unsafe { &*request };
        if this.under_way.load(Ordering::Acquire) {
            refuse!(OXCOLL_ERR_REQUEST, "a collective was started again while it was under way");
        }
        let mut parked = Parked(request);
        let (_, state) = parked.parts();
        state.measurement = match &mut state.body {
            Body::NothingToMove => return Ok(OXCOLL_OK),
            Body::Scripted(scripted) => scripted.begin(&this.team),
            Body::General(general) => general.begin(&this.team),
        };
        if parked.advance() == Turn::Ended {
            return parked.finish().map(|()| OXCOLL_OK);
        }
        this.under_way.store(true, Ordering::Relaxed);
        // SAFETY: the host keeps the world, if not the request, while it is in here.
        let world = unsafe { &*Arc::as_ptr(&this.team.world) };
        world.pending.park(world, parked);
        Ok(OXCOLL_PENDING)
    }
}

impl Parked {
    fn parts(&mut self) -> (&Request, &mut State) {
        // SAFETY: the request lives while it is under way, and this is the one right to its state.
        unsafe { (&*self.0, &mut *(*self.0).state.get()) }
    }

    fn advance(&mut self) -> Turn {
        let (request, state) = self.parts();
        let turn = catch_unwind(AssertUnwindSafe(|| match &mut state.body {
            Body::NothingToMove => Turn::Ended,
            Body::Scripted(scripted) => scripted.advance(&request.team),
            Body::General(general) => general.advance(&request.team, request.form),
        }));
        state.panicked = turn.is_err();
        turn.unwrap_or(Turn::Ended)
    }

    /// Ends the call, on one of the host's threads. The request may then be restarted or destroyed.
    fn finish(mut self) -> Result<()> {
        let (request, state) = self.parts();
        let outcome = match &mut state.body {
            Body::NothingToMove => Ok(()),
            Body::Scripted(scripted) => scripted.finish(),
            Body::General(general) => general.finish(&request.team),
        };
        request.team.world.record(state.measurement.take());
        let outcome = if state.panicked { Err(Error::panicked()) } else { outcome };
        let outcome = outcome.map_err(|error| request.team.blame(request.collective, request.form, error));
        request.under_way.store(false, Ordering::Release);
        outcome
    }

    fn cookie(&mut self) -> *mut c_void {
        self.parts().0.cookie
    }
}
