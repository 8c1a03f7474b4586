//! The host's table of callbacks, behind Rust's types.

use std::ffi::{CStr, c_void};

use oxcoll_dte::{Class, Combiner, Contents, Description, TypeSource};
use oxcoll_fallback::wire::{HostRequest, PointToPoint};

use crate::abi::*;
use crate::error::{Result, refuse};

const LEAST_MAX_TAG: i32 = 32767;

#[derive(Clone)]
pub struct Host {
    table: oxcoll_host,
    pub name: String,
}

// SAFETY: a host that lets several threads in says so, and its callbacks then take several threads too.
unsafe impl Send for Host {}
// SAFETY: as above.
unsafe impl Sync for Host {}

/// Calls a callback, and gives `None` if the host has none.
macro_rules! callback {
    ($host:expr, $name:ident $(, $argument:expr)*) => {
        // SAFETY: the maker of the `Host` vouched for its callbacks, and the caller does for the pointers.
        $host.table.$name.map(|function| unsafe { function($host.table.context $(, $argument)*) })
    };
}

/// Whether the host will say when a type is freed.
pub enum Watch {
    Watched,
    Unwatched,
    Uncommitted,
}

impl Host {
    /// # Safety
    /// The callbacks behave as `oxcoll.h` says, until the world is destroyed.
    pub unsafe fn new(table: &oxcoll_host) -> Result<Host> {
        let oxcoll_host { api_version, rank, size, max_tag, .. } = *table;
        if api_version != OXCOLL_API_VERSION {
            refuse!(OXCOLL_ERR_ARG, "the host asks for API version {api_version}, and this is {OXCOLL_API_VERSION}");
        }
        if !(0..size).contains(&rank) || max_tag < LEAST_MAX_TAG {
            refuse!(OXCOLL_ERR_ARG, "the host says rank {rank} of {size}, with tags up to {max_tag}");
        }
        if table.isend.is_none() || table.irecv.is_none() || table.test.is_none() || table.type_describe.is_none() {
            refuse!(OXCOLL_ERR_ARG, "the host lacks one of isend, irecv, test and type_describe");
        }
        // SAFETY: a name is a C string.
        let name = (!table.name.is_null()).then(|| unsafe { CStr::from_ptr(table.name) }.to_string_lossy());
        Ok(Host { table: *table, name: name.unwrap_or_default().into_owned() })
    }

    pub fn rank(&self) -> usize {
        self.table.rank as usize
    }

    pub fn size(&self) -> usize {
        self.table.size as usize
    }

    /// Whether an `OXCOLL_HOST_*` bit is set.
    #[inline]
    pub fn has(&self, flag: u32) -> bool {
        self.table.flags & flag != 0
    }

    #[inline]
    pub fn progress(&self) {
        callback!(self, progress);
    }

    pub fn complete(&self, cookie: *mut c_void, status: oxcoll_status) {
        callback!(self, complete, cookie, status);
    }

    pub fn watch(&self, datatype: usize) -> Watch {
        match callback!(self, type_watch, datatype).unwrap_or(0) {
            0 => Watch::Watched,
            1.. => Watch::Unwatched,
            _ => Watch::Uncommitted,
        }
    }

    /// # Safety
    /// `buffer` holds `count` items, and `packed` has room for them.
    pub unsafe fn pack(&self, datatype: usize, buffer: *const u8, count: usize, packed: *mut u8) -> Result<()> {
        match callback!(self, pack, datatype, buffer.cast(), count as i64, packed.cast()) {
            Some(0) => Ok(()),
            _ => refuse!(OXCOLL_ERR_TYPE, "the host could not pack a datatype that has no descriptor"),
        }
    }

    /// # Safety
    /// `packed` holds `count` items, and `buffer` has room for them.
    pub unsafe fn unpack(&self, datatype: usize, buffer: *mut u8, count: usize, packed: *const u8) -> Result<()> {
        match callback!(self, unpack, datatype, buffer.cast(), count as i64, packed.cast()) {
            Some(0) => Ok(()),
            _ => refuse!(OXCOLL_ERR_TYPE, "the host could not unpack a datatype that has no descriptor"),
        }
    }

    pub fn runs_user_operations(&self) -> bool {
        self.table.apply.is_some()
    }

    /// # Safety
    /// Both buffers hold `count` items, and the handles are alive.
    pub unsafe fn apply(&self, op: usize, datatype: usize, input: *const u8, inout: *mut u8, count: usize) {
        callback!(self, apply, op, datatype, input.cast(), inout.cast(), count as i64);
    }

    pub fn runs_subset_collectives(&self) -> bool {
        self.table.subset_collective.is_some()
    }

    /// # Safety
    /// The call's buffers and handles are valid.
    pub unsafe fn subset_collective(&self, team: *mut c_void, ranks: &[i32], call: &oxcoll_call) -> i32 {
        callback!(self, subset_collective, team, ranks.as_ptr(), ranks.len() as i32, call).unwrap_or(-1)
    }
}

fn outcome<T>(code: Option<i32>, value: T) -> std::result::Result<T, i32> {
    if code == Some(0) { Ok(value) } else { Err(code.unwrap_or(-1)) }
}

impl PointToPoint for Host {
    fn max_tag(&self) -> i32 {
        self.table.max_tag
    }

    unsafe fn isend(&self, data: *const [u8], peer: usize, tag: i32) -> std::result::Result<HostRequest, i32> {
        let mut request = 0;
        let code = callback!(self, isend, data.cast(), data.len(), peer as i32, tag, &mut request);
        outcome(code, HostRequest(request))
    }

    unsafe fn irecv(&self, data: *mut [u8], peer: usize, tag: i32) -> std::result::Result<HostRequest, i32> {
        let mut request = 0;
        let code = callback!(self, irecv, data.cast(), data.len(), peer as i32, tag, &mut request);
        outcome(code, HostRequest(request))
    }

    unsafe fn test(&self, request: HostRequest) -> std::result::Result<bool, i32> {
        let mut done = 0;
        let code = callback!(self, test, request.0, &mut done);
        outcome(code, done != 0)
    }
}

pub struct Described<'h> {
    host: &'h Host,
    info: oxcoll_type_info,
}

impl TypeSource for Host {
    type Description<'s> = Described<'s>;

    fn describe(&self, handle: usize) -> Option<Described<'_>> {
        // SAFETY: the struct holds numbers and pointers alone.
        let mut info: oxcoll_type_info = unsafe { std::mem::zeroed() };
        (callback!(self, type_describe, handle, &mut info)? == 0).then(|| Described { host: self, info })
    }
}

impl Description for Described<'_> {
    fn contents(&self) -> Contents<'_> {
        let oxcoll_type_info { size, lb, extent, true_lb, true_extent, .. } = self.info;
        let info = &self.info;
        // SAFETY: the host keeps these arrays until `type_describe_done`.
        unsafe {
            Contents {
                combiner: Combiner::from_code(info.combiner).unwrap_or(Combiner::Opaque),
                class: Class::from_code(info.class_).unwrap_or(Class::Other),
                size,
                lb,
                extent,
                true_lb,
                true_extent,
                integers: array(info.integers, info.integer_count),
                addresses: array(info.addresses, info.address_count),
                large_counts: array(info.large_counts, info.large_count_count),
                types: array(info.types, info.type_count),
            }
        }
    }
}

impl Drop for Described<'_> {
    fn drop(&mut self) {
        let host = self.host;
        callback!(host, type_describe_done, &mut self.info);
    }
}

/// A C array; empty where it is null or its length negative.
///
/// # Safety
/// Otherwise it holds `len` items for `'a`.
pub unsafe fn array<'a, T>(start: *const T, len: impl TryInto<usize>) -> &'a [T] {
    match len.try_into() {
        // SAFETY: as the caller promises.
        Ok(len) if !start.is_null() => unsafe { std::slice::from_raw_parts(start, len) },
        _ => &[],
    }
}
