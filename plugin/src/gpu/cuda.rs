//! The few calls of CUDA's driver that staging needs. The program has loaded the library; oxcoll never does.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr::null_mut;

use libloading::os::unix::{Library, RTLD_LAZY};

use crate::abi::OXCOLL_ERR_OTHER;
use crate::error::{Result, refuse};

const ATTRIBUTE_CONTEXT: c_int = 1;
const ATTRIBUTE_MEMORY_TYPE: c_int = 2;
const MEMORY_TYPE_DEVICE: c_uint = 2;
const HOST_ALLOC_PORTABLE: c_uint = 1;

pub struct Cuda {
    attribute: unsafe extern "C" fn(*mut c_void, c_int, usize) -> c_int,
    push_context: unsafe extern "C" fn(usize) -> c_int,
    pop_context: unsafe extern "C" fn(*mut usize) -> c_int,
    copy: unsafe extern "C" fn(usize, usize, usize, *mut c_void) -> c_int,
    synchronize: unsafe extern "C" fn(*mut c_void) -> c_int,
    allocate_pinned: unsafe extern "C" fn(*mut *mut u8, usize, c_uint) -> c_int,
    free_pinned: unsafe extern "C" fn(*mut u8) -> c_int,
    _library: Library,
}

/// The device memory at some address, and the context to copy it in; 0 for whichever is current.
#[derive(Clone, Copy)]
pub struct Device<'a> {
    cuda: &'a Cuda,
    context: usize,
}

impl Cuda {
    pub fn open(loaded: &std::path::Path) -> std::result::Result<Cuda, libloading::Error> {
        // SAFETY: the library is loaded already, so no code of its runs, and the types are those of `cuda.h`.
        unsafe {
            let library = Library::open(Some(loaded), RTLD_LAZY | libc::RTLD_NOLOAD)?;
            Ok(Cuda {
                attribute: *library.get(b"cuPointerGetAttribute")?,
                push_context: *library.get(b"cuCtxPushCurrent_v2")?,
                pop_context: *library.get(b"cuCtxPopCurrent_v2")?,
                copy: *library.get(b"cuMemcpyAsync")?,
                synchronize: *library.get(b"cuStreamSynchronize")?,
                allocate_pinned: *library.get(b"cuMemHostAlloc")?,
                free_pinned: *library.get(b"cuMemFreeHost")?,
                _library: library,
            })
        }
    }

    /// `None` for memory that the CPU can use.
    pub fn device_at(&self, address: usize) -> Option<Device<'_>> {
        let (mut memory_type, mut context): (c_uint, usize) = (0, 0);
        // SAFETY: each answer has the type of its attribute. An address that CUDA does not know leaves it as it was.
        unsafe {
            (self.attribute)((&raw mut memory_type).cast(), ATTRIBUTE_MEMORY_TYPE, address);
            (memory_type == MEMORY_TYPE_DEVICE)
                .then(|| (self.attribute)((&raw mut context).cast(), ATTRIBUTE_CONTEXT, address))?;
        }
        Some(Device { cuda: self, context })
    }
}

impl Device<'_> {
    fn call(&self, name: &str, call: impl FnOnce(&Cuda) -> c_int) -> Result<()> {
        // SAFETY: the context is the memory's own, and the thread's stack of contexts is left as it was.
        let code = unsafe {
            let pushed = self.context != 0 && (self.cuda.push_context)(self.context) == 0;
            let code = call(self.cuda);
            if pushed {
                (self.cuda.pop_context)(&mut 0);
            }
            code
        };
        if code != 0 {
            refuse!(OXCOLL_ERR_OTHER, "{name} failed with CUDA error {code} while staging device memory");
        }
        Ok(())
    }

    /// Queues a copy on the default stream, behind the program's own work there.
    ///
    /// # Safety
    /// Both ranges are valid, and left alone, until `finish` returns.
    pub unsafe fn copy(&self, to: usize, from: usize, len: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        self.call("cuMemcpyAsync", |cuda| unsafe { (cuda.copy)(to, from, len, null_mut()) })
    }

    pub fn finish(&self) -> Result<()> {
        // SAFETY: null is the default stream.
        self.call("cuStreamSynchronize", |cuda| unsafe { (cuda.synchronize)(null_mut()) })
    }

    /// Runs `work` with the address of `len` bytes of pinned host memory, in which no copy may be left queued, or with
    /// `None` if there is none to be had.
    pub fn with_pinned<T>(&self, len: usize, work: impl FnOnce(Option<usize>) -> Result<T>) -> Result<T> {
        let mut memory = null_mut();
        // SAFETY: `memory` takes the address.
        let allocate = |cuda: &Cuda| unsafe { (cuda.allocate_pinned)(&mut memory, len, HOST_ALLOC_PORTABLE) };
        if self.call("cuMemHostAlloc", allocate).is_err() {
            return work(None);
        }
        let worked = work(Some(memory.expose_provenance()));
        // SAFETY: it was allocated above, and `work` is done with it.
        let freed = self.call("cuMemFreeHost", |cuda| unsafe { (cuda.free_pinned)(memory) });
        worked.and_then(|value| freed.map(|()| value))
    }
}
