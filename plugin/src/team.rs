//! A communicator: who its members are, and what it remembers between calls. It owns nothing that is shared.

use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use oxcoll_coll::select::{Reason, ReasonCode};
use oxcoll_coll::{Exclusive, Place, Shape};
use oxcoll_config::{Collective, Form};

use crate::abi::*;
use crate::arguments::Held;
use crate::error::{Error, Result, refuse};
use crate::plan::RecentPlans;
use crate::request::Sequences;
use crate::world::World;

/// In `Team::node_ranks`: shared memory does not reach this member.
pub const ELSEWHERE: u32 = u32::MAX;

static TEAMS_MADE: AtomicU64 = AtomicU64::new(0);

pub struct Team {
    pub world: Arc<World>,
    pub id: u32,
    /// Unlike the id, it is never used again in this process. From 1.
    pub serial: u64,
    pub shape: Shape,
    /// Each member's rank in the world, the local group first.
    pub world_ranks: Box<[u32]>,
    /// Each member's rank in this node's shared memory.
    pub node_ranks: Box<[u32]>,
    /// Why the host gets every call, if it does.
    pub declined: Option<Reason>,
    pub plans: RecentPlans,
    /// Kept between blocking calls, so that a warm one allocates nothing.
    pub held: Exclusive<Held>,
    pub sequences: Exclusive<Sequences>,
    cookie: usize,
}

impl Team {
    pub fn create(world: &Arc<World>, info: &oxcoll_team_info, local: &[i32], remote: &[i32]) -> Result<Arc<Team>> {
        let rank = info.rank as usize;
        if local.get(rank) != Some(&(world.host.rank() as i32)) || remote.len() != info.remote_size as usize {
            refuse!(OXCOLL_ERR_COMM, "a team's rank {} is not this process, or its members are missing", info.rank);
        }
        let members = || local.iter().chain(remote).map(|&member| member as u32);
        let foreign = members().any(|member| member as usize >= world.host.size());
        let world_ranks: Box<[u32]> = members().map(|member| if foreign { 0 } else { member }).collect();
        let places = world_ranks.iter().map(|&member| world.placement.places[member as usize]);
        let shape = if remote.is_empty() {
            Shape::intra(rank, places.collect())
        } else {
            let nodes = places.map(|place: Place| place.node).collect::<HashSet<_>>().len();
            Shape::inter(rank, local.len(), remote.len(), local[0] < remote[0], nodes)
        };
        let node_rank = |&member| world.shared_memory.as_ref().and(world.placement.node_rank(member));
        Ok(Arc::new(Team {
            world: world.clone(),
            id: info.id,
            serial: TEAMS_MADE.fetch_add(1, Ordering::Relaxed) + 1,
            shape,
            node_ranks: world_ranks.iter().map(|member| node_rank(member).unwrap_or(ELSEWHERE)).collect(),
            world_ranks,
            declined: world.disabled.clone().or_else(|| foreign.then(|| Reason::new(ReasonCode::ForeignProcess, ""))),
            plans: RecentPlans::default(),
            held: Exclusive::new(Held::default(), &world.threading),
            sequences: Exclusive::new(Sequences::default(), &world.threading),
            cookie: info.cookie.expose_provenance(),
        }))
    }

    pub fn set_neighbors(&self, sources: &[i32], destinations: &[i32], cartesian: bool) -> Result<()> {
        let ranks = |listed: &[i32]| -> Result<Vec<Option<usize>>> {
            let rank = |&rank: &i32| match rank {
                OXCOLL_PROC_NULL => Ok(None),
                _ if (rank as usize) < self.shape.size() => Ok(Some(rank as usize)),
                _ => refuse!(OXCOLL_ERR_TOPOLOGY, "neighbour {rank} is no rank of its communicator"),
            };
            listed.iter().map(rank).collect()
        };
        self.shape.set_neighbors(&ranks(sources)?, &ranks(destinations)?, cartesian);
        Ok(())
    }

    /// The ranks of both groups.
    pub fn ranks(&self) -> usize {
        self.world_ranks.len()
    }

    pub fn cookie(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.cookie)
    }

    /// Whether this rank is the one that prints what all members know.
    pub fn speaks(&self) -> bool {
        self.shape.rank() == 0
            && self.world_ranks.get(self.shape.size()).is_none_or(|&other| self.world_ranks[0] < other)
    }

    /// Names a call for a message: "rank 3: nonblocking bcast on a communicator of 4".
    pub fn name_call(&self, collective: Collective, form: Form) -> String {
        format!("rank {}: {form} {collective} on a communicator of {}", self.world.host.rank(), self.ranks())
    }

    #[cold]
    pub fn blame(&self, collective: Collective, form: Form, error: Error) -> Error {
        error.within(self.name_call(collective, form))
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        if let Some(verbs) = &self.world.verbs {
            verbs.forget_team(self.id);
        }
    }
}
