//! The processes that started together: their settings, their transports, and all that their teams share.

use std::sync::{Arc, Weak};

use oxcoll_coll::select::{Reason, Selector};
use oxcoll_coll::{Exclusive, Threading};
use oxcoll_config::Settings;
use oxcoll_fallback::shm::SharedMemory;
use oxcoll_fallback::wire::Wire;
use oxcoll_offload::Verbs;

use crate::arguments::Arguments;
use crate::error::Result;
use crate::gpu::Gpus;
use crate::host::Host;
use crate::plan::{Plan, Plans};
use crate::replay::Scripts;
use crate::report::{self, Measurement, Tally};
use crate::request::Pending;
use crate::setup::{self, Meeting, Placement};
use crate::types::Types;
use crate::waiting::Patience;

pub struct World {
    /// This very world, for the helper thread.
    pub shared: Weak<World>,
    pub host: Host,
    pub settings: Settings,
    pub selector: Selector,
    pub placement: Placement,
    pub patience: Patience,
    pub threading: Threading,
    /// Why the host gets every call, if it does.
    pub disabled: Option<Reason>,
    /// Then that is what the user asked for, and no fallback.
    pub disabled_everywhere: bool,
    /// Whether `OXCOLL_INJECT` denies this rank its temporary memory.
    pub is_starved: bool,
    pub shared_memory: Option<SharedMemory>,
    pub no_shared_memory: Option<Reason>,
    pub wire: Arc<Wire>,
    pub verbs: Option<Verbs>,
    pub gpus: Option<Gpus>,
    pub types: Types,
    pub plans: Exclusive<Plans>,
    /// `None` where each call has to be looked at.
    pub scripts: Option<Scripts>,
    pub pending: Pending,
    /// `None` without a report.
    pub tally: Option<Tally>,
}

impl World {
    pub fn create(host: Host) -> Result<Arc<World>> {
        setup::run(host).map(|world| Arc::new_cyclic(|shared| World { shared: shared.clone(), ..world }))
    }

    pub fn close(&self) -> Result<()> {
        if let Some(helper) = &self.pending.helper {
            helper.stop();
        }
        if let Some(scripts) = &self.scripts {
            scripts.tally_all(self);
        }
        let meeting = Meeting::new(&self.host, &self.wire);
        report::publish(self, &meeting)?;
        // A connection may be closed only when no peer needs it any more.
        if self.verbs.is_some() { meeting.barrier() } else { Ok(()) }
    }

    /// Fills the time after a poll that moved nothing, and counts it.
    #[inline]
    pub fn idle(&self, polls_before: u32, needs_host: bool) -> u32 {
        let idle_polls = polls_before.wrapping_add(1);
        if !self.pending.is_idle() {
            self.pending.progress(self);
        }
        if needs_host || self.patience.is_hosts_turn(idle_polls) {
            self.host.progress();
        }
        self.patience.rest(idle_polls);
        idle_polls
    }

    /// Idles each time that it is called, and always says to keep trying.
    #[inline(always)]
    pub fn waiter(&self) -> impl FnMut() -> bool {
        let mut idle_polls = 0;
        move || {
            idle_polls = self.idle(idle_polls, false);
            true
        }
    }

    /// Counts a call, if there is a report, and perhaps starts to time it.
    #[inline(always)]
    pub fn measure(&self, plan: &Plan, arguments: &Arguments) -> Option<Measurement> {
        let (row, tally) = (plan.row?, self.tally.as_ref()?);
        tally.begin(row, arguments.counted_bytes(), plan.paths.adapter)
    }

    #[inline(always)]
    pub fn record(&self, measurement: Option<Measurement>) {
        if let Some((measurement, tally)) = measurement.zip(self.tally.as_ref()) {
            tally.end(measurement, self.verbs.as_ref());
        }
    }
}
