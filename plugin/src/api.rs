//! The functions of `oxcoll.h`. Nothing unwinds out of them.
//!
//! Every function trusts its pointers: handles come from this library, and buffers are what MPI says they are.
#![allow(non_camel_case_types, clippy::missing_safety_doc)]

use std::ffi::{c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use oxcoll_config::Form;

use crate::abi::*;
use crate::error::{Error, Result};
use crate::host::{Host, array};
use crate::request::Request;
use crate::team::Team;
use crate::world::World;
use crate::{blocking, decline};

/// The processes that started together, and the transports between them.
pub struct oxcoll_world(Arc<World>);

/// A communicator.
pub struct oxcoll_team(Arc<Team>);

/// A nonblocking or persistent collective.
pub struct oxcoll_request(Request);

#[inline]
fn guard(body: impl FnOnce() -> Result<oxcoll_status>) -> oxcoll_status {
    match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(status)) => status,
        Ok(Err(error)) => error.announce(),
        Err(_) => Error::panicked().announce(),
    }
}

fn hand_out<T>(value: T, handle: &mut *mut T) -> Result<oxcoll_status> {
    *handle = Box::into_raw(Box::new(value));
    Ok(OXCOLL_OK)
}

/// The library's version, such as "0.1.0".
#[unsafe(no_mangle)]
pub extern "C" fn oxcoll_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Reads the settings and agrees on transports. All ranks call it together. After an error, which it has printed and
/// which all ranks get, the host should end the job.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_world_create(host: &oxcoll_host, world: &mut *mut oxcoll_world) -> oxcoll_status {
    // SAFETY: the caller vouches for its callbacks.
    guard(|| hand_out(oxcoll_world(World::create(unsafe { Host::new(host) }?)?), world))
}

/// Writes the report and closes the transports. All ranks call it together, while point-to-point still works. Teams
/// and requests may be destroyed afterwards.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_world_destroy(world: *mut oxcoll_world) -> oxcoll_status {
    if world.is_null() {
        return OXCOLL_OK;
    }
    // SAFETY: `hand_out` made this box, and the caller gives it back once.
    guard(|| unsafe { Box::from_raw(world) }.0.close().map(|()| OXCOLL_OK))
}

/// Makes a team. It is local and sends nothing, so a communicator's first collective can do it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_team_create(
    world: &oxcoll_world,
    info: &oxcoll_team_info,
    team: &mut *mut oxcoll_team,
) -> oxcoll_status {
    guard(|| {
        // SAFETY: the caller passes arrays of these lengths.
        let (local, remote) = unsafe { (array(info.members, info.size), array(info.remote_members, info.remote_size)) };
        hand_out(oxcoll_team(Team::create(&world.0, info, local, remote)?), team)
    })
}

/// Gives a team its topology, before its first neighbour call. A Cartesian one lists the lower and the upper
/// neighbour of each dimension in turn. A neighbour may be `OXCOLL_PROC_NULL`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_team_set_neighbors(
    team: &oxcoll_team,
    cartesian: i32,
    sources: *const i32,
    source_count: i32,
    destinations: *const i32,
    destination_count: i32,
) -> oxcoll_status {
    // SAFETY: the caller passes arrays of these lengths.
    let (sources, destinations) = unsafe { (array(sources, source_count), array(destinations, destination_count)) };
    guard(|| team.0.set_neighbors(sources, destinations, cartesian != 0).map(|()| OXCOLL_OK))
}

/// Frees a team. Its requests keep what they need.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_team_destroy(team: *mut oxcoll_team) {
    // SAFETY: `hand_out` made this box, and the caller gives it back once.
    unsafe { destroy(team) }
}

/// Translates a datatype now, rather than in its first collective. Optional; it never fails.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_type_commit(world: &oxcoll_world, datatype: usize) {
    guard(|| {
        // The collective that uses a bad type reports it.
        let _ = world.0.types.find(&world.0.host, datatype);
        Ok(OXCOLL_OK)
    });
}

/// Forgets a derived datatype's handle. Requests that use the type keep its descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_type_free(world: &oxcoll_world, datatype: usize) {
    guard(|| {
        world.0.types.forget(datatype);
        Ok(OXCOLL_OK)
    });
}

/// Runs a blocking collective. Gives `OXCOLL_OK`, `OXCOLL_DECLINED` or an error, which it has printed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_run(team: &oxcoll_team, call: &oxcoll_call) -> oxcoll_status {
    // SAFETY: the caller vouches for the call's buffers.
    guard(|| unsafe { blocking::run(&team.0, call) })
}

/// Prepares a nonblocking or persistent collective, in the same order on all ranks. Gives `OXCOLL_OK`,
/// `OXCOLL_DECLINED` or an error. The call's arrays are copied; its handles stay valid until the request is destroyed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_request_create(
    team: &oxcoll_team,
    call: &oxcoll_call,
    persistent: i32,
    cookie: *mut c_void,
    request: &mut *mut oxcoll_request,
) -> oxcoll_status {
    let form = if persistent == 0 { Form::Nonblocking } else { Form::Persistent };
    // SAFETY: the caller vouches for the call's buffers, for as long as the request is under way.
    guard(|| match unsafe { Request::new(&team.0, call, form, cookie) }? {
        Some(created) => hand_out(oxcoll_request(created), request),
        None => Ok(OXCOLL_DECLINED),
    })
}

/// Starts a request. After `OXCOLL_PENDING`, `oxcoll_host.complete` gets its cookie: with threads, perhaps before this
/// returns. Any other status says that it has ended already, and no callback follows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_request_start(request: *const oxcoll_request) -> oxcoll_status {
    // SAFETY: the request stays in its box, and the caller does not destroy it while it is under way.
    guard(|| unsafe { Request::start(&raw const (*request).0) })
}

/// Frees a request that is not under way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_request_destroy(request: *mut oxcoll_request) {
    // SAFETY: `hand_out` made this box, and the caller gives it back once.
    unsafe { destroy(request) }
}

/// Follows every `OXCOLL_DECLINED`, once the host's own function has returned. Until then, this thread's blocking
/// calls inside a declined blocking call are declined too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_host_returned(team: &oxcoll_team) {
    guard(|| {
        decline::host_returned(&team.0.world);
        Ok(OXCOLL_OK)
    });
}

/// Advances the pending requests once, and gives how many of them ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_progress(world: &oxcoll_world) -> i32 {
    if world.0.pending.is_idle() {
        return 0;
    }
    guard(|| Ok(world.0.pending.progress(&world.0) as i32)).max(0)
}

/// What a host's own wait loop does after `idle_polls` fruitless calls of `oxcoll_progress` in a row: it spins or
/// yields as `OXCOLL_WAIT` says.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn oxcoll_idle(world: &oxcoll_world, idle_polls: u32) {
    world.0.patience.rest(idle_polls);
}

/// # Safety
/// `handle` is null, or came from `hand_out` and is not used again.
unsafe fn destroy<T>(handle: *mut T) {
    guard(|| {
        if !handle.is_null() {
            // SAFETY: as the caller promises.
            drop(unsafe { Box::from_raw(handle) });
        }
        Ok(OXCOLL_OK)
    });
}
