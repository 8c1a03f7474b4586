//! A nonblocking or persistent call: its arguments and plan, and its algorithm while that is under way.

mod helper;
mod pending;
mod sequence;

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::future::Future;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, Waker};

pub use helper::HostThreadsOnly;
use oxcoll_coll::{Choice, Comm, Root};
use oxcoll_config::Form;
use oxcoll_offload::Persistent;
pub use pending::Pending;
pub use sequence::{Direction, Sequence, Sequences};

use crate::abi::*;
use crate::arguments::{Arguments, Held, collective_of};
use crate::check::Check;
use crate::decline;
use crate::error::{Error, Result, refuse};
use crate::link::CallLink;
use crate::plan::{Paths, Plan, Route};
use crate::report::Measurement;
use crate::team::Team;
use crate::watchdog::Watchdog;

/// Each field may point into those after it, which is also the order in which they are dropped.
struct State {
    algorithm: Option<Pin<Box<dyn Future<Output = ()>>>>,
    /// `None` for a call with nothing to move.
    work: Option<Work>,
    measurement: Option<Measurement>,
    watchdog: Watchdog,
    panicked: bool,
    persistent: Option<Persistent>,
    sequence: Sequence,
    held: Held,
}

struct Work {
    link: CallLink<'static>,
    arguments: Arguments,
    form: Form,
    plan: &'static Plan,
    choice: Choice,
    check: Option<Box<(Check, CallLink<'static>)>>,
}

/// It must not move once it is prepared.
pub struct Request {
    /// The starter's while `under_way` is unset or `start` runs, and otherwise that of whoever holds the `Parked`.
    state: UnsafeCell<State>,
    under_way: AtomicBool,
    cookie: *mut c_void,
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
    #[inline]
    pub fn new(team: &Arc<Team>, cookie: *mut c_void) -> Request {
        let (sequence, held) = (Sequence::BLOCKING, Held::default());
        let state = State {
            algorithm: None,
            work: None,
            measurement: None,
            watchdog: Watchdog::default(),
            panicked: false,
            persistent: None,
            sequence,
            held,
        };
        Request { state: UnsafeCell::new(state), under_way: AtomicBool::new(false), cookie, team: team.clone() }
    }

    /// Reads the call, and says whether oxcoll takes it.
    ///
    /// # Safety
    /// It is called once, with the request in its final place. The call's arrays are what MPI says they are, and so are
    /// its buffers whenever the request is under way.
    pub unsafe fn prepare(&self, raw: &oxcoll_call, form: Form) -> Result<bool> {
        let collective = collective_of(raw)?;
        // SAFETY: nobody else has the request yet, and it keeps the team for as long as its state.
        let (state, team): (&'static mut State, &'static Team) =
            unsafe { (&mut *self.state.get(), &*Arc::as_ptr(&self.team)) };
        let status = if decline::is_foregone(team, form) {
            decline::foregone(team, collective, form)
        } else {
            // SAFETY: the arguments stay in the state, beside what they point into.
            match unsafe { Arguments::read(team, collective, raw, &mut state.held) } {
                Ok(arguments) if arguments.is_empty() => Ok(OXCOLL_OK),
                // SAFETY: the arguments have just been read from `raw`.
                Ok(arguments) => unsafe { state.plan(team, raw, form, arguments) },
                Err(error) => decline::unless_excluded(team, collective, form, error),
            }
        };
        Ok(status.map_err(|error| team.blame(collective, form, error))? == OXCOLL_OK)
    }

    /// Takes a pointer, because another thread may complete and destroy the request before this returns.
    ///
    /// # Safety
    /// The request is prepared, and is not destroyed while it is under way.
    pub unsafe fn start(request: *const Request) -> Result<oxcoll_status> {
        // SAFETY: as the caller promises.
        let this = unsafe { &*request };
        if this.under_way.load(Ordering::Acquire) {
            refuse!(OXCOLL_ERR_REQUEST, "a collective was started again while it was under way");
        }
        // SAFETY: it is not under way, and the team outlives the state. The host keeps the world while it is in here.
        let (state, team): (&'static mut State, &'static Team) =
            unsafe { (&mut *this.state.get(), &*Arc::as_ptr(&this.team)) };
        let (Some(work), world) = (&state.work, &team.world) else { return Ok(OXCOLL_OK) };
        state.measurement = world.measure(work.plan, &work.arguments);
        state.held.stage_in(&world.host)?;
        state.algorithm = Some(work.begin(team));
        state.watchdog.idle_polls = 0;
        let mut parked = Parked(request);
        if parked.advance() == Turn::Ended {
            return parked.finish().map(|()| OXCOLL_OK);
        }
        this.under_way.store(true, Ordering::Relaxed);
        world.pending.park(world, parked);
        Ok(OXCOLL_PENDING)
    }
}

impl State {
    #[inline]
    unsafe fn plan(
        &'static mut self,
        team: &'static Team,
        raw: &oxcoll_call,
        form: Form,
        arguments: Arguments,
    ) -> Result<oxcoll_status> {
        let plan = Plan::of(team, form, &arguments);
        let Route::Run(choice) = plan.route else { return decline::planned(team, form, plan, &arguments) };
        if arguments.call.root == Root::Absent {
            return Ok(OXCOLL_OK);
        }
        self.sequence = team.sequences.enter().next(&team.shape, form, &arguments.call);
        if form == Form::Persistent && plan.paths.adapter {
            // SAFETY: a persistent request's buffers and types last as long as it does.
            self.persistent = Some(unsafe { Persistent::new(&arguments.call) });
        }
        let link = CallLink::new(team, &plan.paths, &self.sequence, None, self.persistent.as_ref());
        // SAFETY: as the caller promises.
        let check = team.world.settings.check.then(|| unsafe { Check::new(team, raw, &arguments.call) }).flatten();
        let check =
            check.map(|check| Box::new((check, CallLink::new(team, &Paths::SOFTWARE, &self.sequence, None, None))));
        self.work = Some(Work { link, arguments, form, plan, choice, check });
        Ok(OXCOLL_OK)
    }
}

impl Work {
    #[inline]
    fn begin(&'static self, team: &'static Team) -> Pin<Box<dyn Future<Output = ()>>> {
        let algorithm = self.choice.boxed(Comm::new(&self.link, &team.shape), &self.arguments.call);
        let Some((check, link)) = self.check.as_deref() else { return algorithm };
        Box::pin(async move {
            match check.run(Comm::new(link, &team.shape)).await.and(link.outcome()) {
                Ok(()) => algorithm.await,
                Err(error) => self.link.keep(error),
            }
        })
    }
}

impl Parked {
    fn parts(&mut self) -> (&Request, &mut State) {
        // SAFETY: the request lives while it is under way, and this is the one right to its state.
        unsafe { (&*self.0, &mut *(*self.0).state.get()) }
    }

    /// Polls the algorithm. It calls nothing of the host's that the plan does not need.
    fn advance(&mut self) -> Turn {
        let (request, state) = self.parts();
        let (Some(algorithm), Some(work)) = (&mut state.algorithm, &state.work) else { return Turn::Ended };
        let poll =
            || catch_unwind(AssertUnwindSafe(|| algorithm.as_mut().poll(&mut Context::from_waker(Waker::noop()))));
        match state.watchdog.poll(&request.team, work.arguments.call.collective, work.form, poll) {
            Ok(Poll::Pending) => {
                let moved = work.link.has_moved();
                state.watchdog.idle_polls = if moved { 0 } else { state.watchdog.idle_polls.wrapping_add(1) };
                if moved { Turn::Moved } else { Turn::Idle }
            }
            ended => {
                state.panicked = ended.is_err();
                Turn::Ended
            }
        }
    }

    /// Ends the call, on one of the host's threads. The request may then be restarted or destroyed.
    fn finish(mut self) -> Result<()> {
        let (request, state) = self.parts();
        let (team, world) = (&request.team, &request.team.world);
        state.algorithm = None;
        let Some(work) = &state.work else { return Ok(()) };
        let staged = state.held.stage_out(&world.host);
        world.record(state.measurement.take());
        let outcome = if state.panicked { Err(Error::panicked()) } else { work.link.outcome() };
        let outcome = outcome.and(staged).map_err(|error| team.blame(work.arguments.call.collective, work.form, error));
        request.under_way.store(false, Ordering::Release);
        outcome
    }

    fn cookie(&mut self) -> *mut c_void {
        self.parts().0.cookie
    }
}
