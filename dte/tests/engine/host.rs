//! A real MPI inside this process. Each is loaded with its symbols kept local, so that several fit.

use std::ffi::c_int;
use std::process::Command;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};

use crate::mock::Mock;
use crate::recipe::{Constructor, Recipe};

/// Debian's compiler wrappers. Open MPI starts last, because it then makes its symbols global.
pub const COMPILERS: [&str; 2] = ["mpicc.mpich", "mpicc.openmpi"];

/// `(handle, count, memory, packed, bytes)`
pub type Transfer = unsafe extern "C" fn(usize, c_int, *mut u8, *mut u8, c_int);

/// Compiles C source to a shared library, and loads it for good.
pub fn load_c(compiler: &str, source: &str) -> &'static Library {
    let folder = tempfile::tempdir().unwrap();
    let (path, library) = (folder.path().join("source.c"), folder.path().join("library.so"));
    std::fs::write(&path, source).unwrap();
    let flags = ["-O3", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o"];
    let status = Command::new(compiler).args(flags).arg(&library).arg(&path).status();
    assert!(status.unwrap_or_else(|error| panic!("cannot run {compiler}: {error}")).success(), "{compiler} failed");
    // SAFETY: the library was just built from our own source.
    Box::leak(Box::new(unsafe { Library::open(Some(&library), RTLD_NOW | RTLD_LOCAL) }.unwrap()))
}

pub struct Host {
    named: extern "C" fn(usize) -> usize,
    create: unsafe extern "C" fn(usize, *const i32, *const i64, *const usize) -> usize,
    commit: unsafe extern "C" fn(usize),
    free: unsafe extern "C" fn(usize),
    bounds: unsafe extern "C" fn(usize, &mut [i64; 5]),
    stop: extern "C" fn(),
    pub pack: Transfer,
    #[allow(dead_code, reason = "only the benchmark unpacks")]
    pub unpack: Transfer,
}

/// A committed type of the host, and a description of it with the host's bounds at every level.
pub struct HostType<'h> {
    host: &'h Host,
    derived: Vec<usize>,
    pub handle: usize,
    pub mock: Mock,
}

impl Host {
    /// Starts the MPI of `compiler` as a single process. Once for each MPI.
    pub fn start(compiler: &str) -> Host {
        let library = load_c(compiler, include_str!("host.c"));
        // SAFETY: the signatures are those of `host.c`.
        unsafe {
            library.get::<extern "C" fn()>(b"host_start").unwrap()();
            Host {
                named: *library.get(b"host_named").unwrap(),
                create: *library.get(b"host_create").unwrap(),
                commit: *library.get(b"host_commit").unwrap(),
                free: *library.get(b"host_free").unwrap(),
                bounds: *library.get(b"host_bounds").unwrap(),
                stop: *library.get(b"host_stop").unwrap(),
                pack: *library.get(b"host_pack").unwrap(),
                unpack: *library.get(b"host_unpack").unwrap(),
            }
        }
    }

    pub fn make(&self, recipe: &Recipe) -> HostType<'_> {
        self.make_observed(recipe, &mut |call| call())
    }

    /// `make`, with each call of a constructor and of commit going through `observe`.
    pub fn make_observed(&self, recipe: &Recipe, observe: &mut dyn FnMut(&mut dyn FnMut())) -> HostType<'_> {
        let mut made = HostType { host: self, derived: Vec::new(), handle: 0, mock: Mock::default() };
        made.handle = made.add(recipe, observe).0;
        // SAFETY: the handle is live.
        observe(&mut || unsafe { (self.commit)(made.handle) });
        made
    }
}

impl HostType<'_> {
    /// Returns the host's handle and the mock's.
    fn add(&mut self, recipe: &Recipe, observe: &mut dyn FnMut(&mut dyn FnMut())) -> (usize, usize) {
        let (inner, types): (Vec<_>, Vec<_>) = recipe.inner.iter().map(|inner| self.add(inner, observe)).unzip();
        let index = self.mock.push(&recipe.constructor, &types, [0; 5], false);
        let (host, entry) = (self.host, &mut self.mock.entries[index]);
        let mut handle = 0;
        if let Constructor::Named(index) = recipe.constructor {
            handle = (host.named)(index);
        } else {
            let (integers, addresses) = (entry.arguments.integers.as_ptr(), entry.arguments.addresses.as_ptr());
            observe(&mut || {
                // SAFETY: the arrays are as the constructor wants them, and the inner handles are live.
                handle = unsafe { (host.create)(entry.combiner as usize, integers, addresses, inner.as_ptr()) }
            });
            self.derived.push(handle);
        }
        // SAFETY: the handle is live.
        unsafe { (host.bounds)(handle, &mut entry.bounds) };
        (handle, index)
    }

    pub fn translate(&self) -> oxcoll_dte::Datatype {
        oxcoll_dte::translate(&self.mock, self.mock.entries.len() - 1).unwrap()
    }
}

impl Drop for HostType<'_> {
    fn drop(&mut self) {
        // SAFETY: each handle is live, and is freed once.
        self.derived.iter().rev().for_each(|&handle| unsafe { (self.host.free)(handle) });
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        (self.stop)();
    }
}
