//! Decides how a call runs, once for each kind of call, and remembers it.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicPtr, Ordering};

use oxcoll_coll::select::{Decision, Path, Reason, ReasonCode};
use oxcoll_coll::{Choice, OpKind, Query, Root};
use oxcoll_config::{Fallback, Form, SingleCopy};
use oxcoll_fallback::shm::Copies;

use crate::abi::OXCOLL_HOST_NO_PROGRESS_HOOK;
use crate::arguments::Arguments;
use crate::report::{RowKey, SizeClass};
use crate::slot::slot_of;
use crate::stderr::say;
use crate::team::Team;

const SLOT_BITS: u32 = 5;

/// What a decision depends on, but for the team and the exact size: the collective, form, operation, element and size
/// class, a byte each. There are only so many, which bounds the plans that a world keeps.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Kind(u64);

/// How calls of one kind run. The world keeps it for good.
pub struct Plan {
    kind: Kind,
    bytes: RangeInclusive<usize>,
    pub route: Route,
    pub reason: Reason,
    /// Why a forced algorithm does not apply.
    pub unmet: Option<String>,
    /// Where the report counts it; `None` without a report.
    pub row: Option<usize>,
    pub paths: Paths,
}

/// Which transports a call's messages take.
pub struct Paths {
    /// Whether peers on this node are reached through shared memory.
    pub shared_memory: bool,
    /// Whether the others are reached through the adapter.
    pub adapter: bool,
    pub min_block: usize,
    pub copies: Copies,
}

impl Paths {
    /// For messages that must meet even if the ranks' plans differ.
    pub const SOFTWARE: Paths = Paths { shared_memory: true, adapter: false, min_block: 0, copies: Copies::Two };
}

#[derive(Clone, Copy)]
pub enum Route {
    Run(Choice),
    Host,
    /// `OXCOLL_FALLBACK=error` forbids the algorithm that would stand in for the forced one.
    Refuse,
}

/// A team's ranks, nodes, and whether it is an intercommunicator and consecutive.
type TeamKind = (usize, usize, bool, bool);

/// All plans of a world.
#[derive(Default)]
pub struct Plans {
    #[expect(clippy::vec_box, reason = "teams point to the plans")]
    known: HashMap<(TeamKind, Kind), Vec<Box<Plan>>>,
    told: HashSet<String>,
}

impl Plans {
    /// Whether `message` is new.
    pub fn is_news(&mut self, message: &str) -> bool {
        self.told.insert(message.to_owned())
    }
}

/// The plans that a team has used lately.
#[derive(Default)]
pub struct RecentPlans([AtomicPtr<Plan>; 1 << SLOT_BITS]);

impl Plan {
    #[inline(always)]
    pub fn of<'t>(team: &'t Team, form: Form, arguments: &Arguments) -> &'t Plan {
        let call = &arguments.call;
        let bytes = shared_bytes(team, arguments);
        let (op, element) = match call.op.map(|op| OpKind::of(op).representative()) {
            None => (0, (call.root == Root::Absent) as u8),
            Some(OpKind::UserCommutative) => (1, 0),
            Some(OpKind::UserOrdered) => (2, 0),
            Some(OpKind::Builtin(op, element)) => (3 + op as u8, element as u8),
        };
        let codes = [call.collective as u8, form as u8, op, element, SizeClass::of(bytes).0, 0, 0, 0];
        let kind = Kind(u64::from_le_bytes(codes));
        let slot = &team.plans.0[slot_of(kind.0, SLOT_BITS)];
        // SAFETY: a slot points to a plan of the team's world, which never drops one.
        let recent = unsafe { slot.load(Ordering::Acquire).as_ref() };
        recent.filter(|plan| plan.kind == kind && plan.covers(bytes)).unwrap_or_else(|| {
            let plan = Plan::look_up(team, form, arguments, kind);
            slot.store(plan.cast_mut(), Ordering::Release);
            // SAFETY: as above.
            unsafe { &*plan }
        })
    }

    #[inline(always)]
    fn covers(&self, bytes: Option<usize>) -> bool {
        bytes.is_none_or(|bytes| *self.bytes.start() <= bytes && bytes <= *self.bytes.end())
    }

    #[inline(never)]
    fn look_up(team: &Team, form: Form, arguments: &Arguments, kind: Kind) -> *const Plan {
        let world = &team.world;
        assert!(!world.settings.injects("panic", world.host.rank()), "OXCOLL_INJECT asks for a panic");
        let query = query(team, form, arguments);
        let mut plans = world.plans.enter();
        let known = plans.known.entry(((query.ranks, query.nodes, query.inter, query.consecutive), kind)).or_default();
        if let Some(plan) = known.iter().find(|plan| plan.covers(query.bytes)) {
            return &raw const **plan;
        }
        let decision = decide(team, &query, arguments.call.root);
        known.push(Box::new(Plan::new(team, &query, kind, &decision)));
        let plan = &raw const *known[known.len() - 1];
        announce(team, &query, &decision, &mut plans);
        plan
    }

    fn new(team: &Team, query: &Query, kind: Kind, decision: &Decision) -> Plan {
        let world = &team.world;
        let route = match decision.choice {
            None => Route::Host,
            Some(_) if decision.unmet.is_some() && world.settings.fallback == Fallback::Error => Route::Refuse,
            Some(choice) => Route::Run(choice),
        };
        let adapter = decision.path == Path::Offload;
        let row = || RowKey::new(query.collective, query.form, query.ranks, query.bytes, decision);
        Plan {
            kind,
            bytes: decision.valid_for.clone(),
            route,
            reason: decision.reason.clone(),
            unmet: decision.unmet.clone(),
            row: world.tally.as_ref().map(|tally| tally.row(row())),
            paths: Paths {
                shared_memory: !(adapter && decision.adapter_inside_node),
                adapter,
                min_block: decision.min_block,
                copies: if world.settings.single_copy == SingleCopy::On { Copies::One } else { Copies::Two },
            },
        }
    }
}

/// The ranks of an intercommunicator that take no part in a rooted call do not know its size.
#[inline(always)]
fn shared_bytes(team: &Team, arguments: &Arguments) -> Option<usize> {
    arguments.bytes.filter(|_| !(team.shape.is_inter() && arguments.call.collective.is_rooted()))
}

fn query(team: &Team, form: Form, arguments: &Arguments) -> Query {
    Query {
        collective: arguments.call.collective,
        form,
        inter: team.shape.is_inter(),
        ranks: team.ranks(),
        nodes: team.shape.nodes(),
        consecutive: team.shape.consecutive(),
        bytes: shared_bytes(team, arguments),
        unit: arguments.call.op.filter(|op| op.as_builtin().is_some()).map_or(1, |op| op.unit()),
        op: arguments.call.op.map(OpKind::of),
    }
}

/// The selector's decision, with what only the plugin knows.
fn decide(team: &Team, query: &Query, root: Root) -> Decision {
    let world = &team.world;
    let mut decision = world.selector.decide(query);
    if decision.path == Path::Host {
        return decision;
    }
    let between_nodes = query.nodes > 1 && decision.path != Path::Offload;
    let inside_node = world.no_shared_memory.as_ref().filter(|_| !decision.adapter_inside_node);
    let is_alone = query.ranks == 1 && !query.collective.is_neighbor();
    let needs_host = !is_alone && (between_nodes || inside_node.is_some());
    let stalls = needs_host && query.form != Form::Blocking && world.host.has(OXCOLL_HOST_NO_PROGRESS_HOOK);
    let obstacle = if query.collective.is_reduction() && query.op.is_none() && root != Root::Absent {
        Some(Reason::new(ReasonCode::UnsupportedOperation, ""))
    } else if stalls {
        Some(Reason::new(ReasonCode::NeedsHostProgress, ""))
    } else {
        world.gpus.as_ref().and_then(|gpus| gpus.declines(query.collective))
    };
    if let Some(reason) = obstacle {
        (decision.path, decision.choice, decision.reason) = (Path::Host, None, reason);
        (decision.chosen_by, decision.unmet) = (None, None);
    } else if let Some(reason) = inside_node.filter(|_| decision.reason.is(ReasonCode::SingleNode)) {
        decision.reason = reason.clone();
    }
    decision
}

/// Tells of a new decision at once, so that a job which is killed has still told.
fn announce(team: &Team, query: &Query, decision: &Decision, plans: &mut Plans) {
    if !team.speaks() {
        return;
    }
    let call = || team.name_call(query.collective, query.form);
    if let Some(unmet) = decision.unmet.as_ref().filter(|_| team.world.settings.fallback == Fallback::Print) {
        let message = format!("{}: {unmet}", call());
        if plans.is_news(&message) {
            say(message);
        }
    }
    if log::log_enabled!(log::Level::Info) {
        let algorithm = decision.choice.map_or(String::new(), |choice| format!(" {choice}"));
        let message = format!("{}: {}{algorithm} ({})", call(), decision.path.name(), decision.reason);
        if plans.is_news(&message) {
            log::info!("{message}{}", query.bytes.map_or(String::new(), |bytes| format!(", first at {bytes} bytes")));
        }
    }
}
