//! A request that runs its algorithm.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Waker};

use oxcoll_coll::{Choice, Comm, Root};
use oxcoll_config::{Collective, Form};
use oxcoll_offload::Persistent;

use super::{Sequence, Sequences, Turn};
use crate::abi::oxcoll_call;
use crate::arguments::{Arguments, Held};
use crate::check::Check;
use crate::decline;
use crate::error::Result;
use crate::link::CallLink;
use crate::plan::{Paths, Plan, Route};
use crate::replay::Script;
use crate::report::Measurement;
use crate::team::Team;
use crate::watchdog::Watchdog;

/// It points into itself, so it stays in its box. Each field may point into those after it, which is also the order in
/// which they are dropped.
pub(super) struct General {
    algorithm: Option<Pin<Box<dyn Future<Output = ()>>>>,
    work: Option<Work>,
    watchdog: Watchdog,
    persistent: Option<Persistent>,
    sequence: Sequence,
    held: Held,
}

struct Work {
    link: CallLink<'static>,
    arguments: Arguments,
    plan: &'static Plan,
    choice: &'static Choice,
    check: Option<Box<(Check, CallLink<'static>)>>,
}

pub(super) enum Prepared {
    Declined,
    NothingToMove,
    /// The call has just got a script.
    Scripted(Arc<Script>),
    Ready(Box<General>),
}

impl General {
    /// # Safety
    /// The call's arrays are what MPI says they are, and so are its buffers whenever the request is under way. The team
    /// outlives the result.
    #[inline(never)]
    pub unsafe fn prepare(team: &Team, collective: Collective, raw: &oxcoll_call, form: Form) -> Result<Prepared> {
        if decline::is_foregone(team, form) {
            return decline::foregone(team, collective, form).map(|_| Prepared::Declined);
        }
        let (watchdog, sequence, held) = (Watchdog::default(), Sequence::BLOCKING, Held::default());
        let mut general = Box::new(General { algorithm: None, work: None, watchdog, persistent: None, sequence, held });
        // SAFETY: what is made from these stays in the box, which the team outlives.
        let (this, team): (&'static mut General, &'static Team) =
            unsafe { (&mut *std::ptr::from_mut(&mut *general), &*(team as *const _)) };
        // SAFETY: the arguments stay beside what they point into.
        let arguments = match unsafe { Arguments::read(team, collective, raw, &mut this.held) } {
            Ok(arguments) if arguments.is_empty() => return Ok(Prepared::NothingToMove),
            Ok(arguments) => arguments,
            Err(error) => return decline::unless_excluded(team, collective, form, error).map(|_| Prepared::Declined),
        };
        let plan = Plan::of(team, form, &arguments);
        let Route::Run(choice) = &plan.route else {
            return decline::planned(team, form, plan, &arguments).map(|_| Prepared::Declined);
        };
        if arguments.call.root == Root::Absent {
            return Ok(Prepared::NothingToMove);
        }
        if let Some(scripts) = &team.world.scripts
            // SAFETY: the arguments have just been read from `raw`.
            && let Some(script) = unsafe { scripts.notice(team, raw, form, (&arguments, &this.held), plan) }
        {
            return Ok(Prepared::Scripted(script));
        }
        let edges = Sequences::counting_edges(&team.shape, &arguments.call);
        this.sequence = team.sequences.enter().next(form, edges.as_deref());
        if form == Form::Persistent && plan.paths.adapter {
            // SAFETY: a persistent request's buffers and types last as long as it does.
            this.persistent = Some(unsafe { Persistent::new(&arguments.call) });
        }
        let link = CallLink::new(team, &plan.paths, &this.sequence, None, this.persistent.as_ref());
        // SAFETY: the arguments have just been read from `raw`.
        let check = team.world.settings.check.then(|| unsafe { Check::new(team, raw, &arguments.call) }).flatten();
        let check =
            check.map(|check| Box::new((check, CallLink::new(team, &Paths::SOFTWARE, &this.sequence, None, None))));
        this.work = Some(Work { link, arguments, plan, choice, check });
        Ok(Prepared::Ready(general))
    }

    pub fn begin(&mut self, team: &Team) -> Option<Measurement> {
        let work = self.work.as_ref()?;
        // SAFETY: the algorithm is dropped before the work, which the team outlives.
        let (work, team): (&'static Work, &'static Team) = unsafe { (&*(work as *const _), &*(team as *const _)) };
        let measurement = team.world.measure(work.plan, &work.arguments);
        self.held.stage_in(&team.world.host).unwrap_or_else(|error| work.link.spoil(error));
        let algorithm = work.choice.boxed(Comm::new(&work.link, &team.shape), &work.arguments.call);
        self.watchdog.idle_polls = 0;
        self.algorithm = Some(match work.check.as_deref() {
            None => algorithm,
            Some((check, link)) => Box::pin(async move {
                match check.run(link).await.and(link.outcome()) {
                    Ok(()) => algorithm.await,
                    Err(error) => work.link.keep(error),
                }
            }),
        });
        measurement
    }

    /// It calls nothing of the host's that the plan does not need.
    pub fn advance(&mut self, team: &Team, form: Form) -> Turn {
        let (Some(algorithm), Some(work)) = (&mut self.algorithm, &self.work) else { return Turn::Ended };
        let poll = || algorithm.as_mut().poll(&mut Context::from_waker(Waker::noop()));
        if self.watchdog.poll(team, work.arguments.call.collective, form, poll).is_ready() {
            return Turn::Ended;
        }
        let moved = work.link.has_moved();
        self.watchdog.idle_polls = if moved { 0 } else { self.watchdog.idle_polls.wrapping_add(1) };
        if moved { Turn::Moved } else { Turn::Idle }
    }

    pub fn finish(&mut self, team: &Team) -> Result<()> {
        self.algorithm = None;
        let staged = self.held.stage_out(&team.world.host);
        self.work.as_ref().map_or(Ok(()), |work| work.link.outcome()).and(staged)
    }
}
