//! An open device, and a protection domain on it.

use std::ffi::CStr;
use std::ptr::NonNull;
use std::sync::Arc;

use super::sys::*;
use super::{Error, Ibverbs, Result, checked, created};

pub struct Context {
    pub(super) library: &'static Ibverbs,
    pub(super) raw: NonNull<ibv_context>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Context {}
// SAFETY: as above.
unsafe impl Sync for Context {}

/// # Safety
/// `device` is one of the library's, and is alive.
pub(super) unsafe fn device_name(device: *const ibv_device) -> String {
    // SAFETY: the library terminates the name.
    unsafe { CStr::from_ptr((*device).name.as_ptr()) }.to_string_lossy().into_owned()
}

impl Context {
    pub fn open(library: &'static Ibverbs, name: &str) -> Result<Context> {
        // SAFETY: the list holds `count` devices until it is freed, and an open device outlives it.
        unsafe {
            let mut count = 0;
            let list = created("ibv_get_device_list", (library.ibv_get_device_list)(&mut count))?;
            let devices = std::slice::from_raw_parts(list.as_ptr(), count as usize);
            let opened = match devices.iter().find(|&&device| device_name(device) == name) {
                None => Err(Error("libibverbs has no provider for it, or /dev/infiniband is not accessible".into())),
                Some(&device) if (*device).transport_type != IBV_TRANSPORT_IB => {
                    Err(Error("it is neither InfiniBand nor RoCE".into()))
                }
                Some(&device) => created("ibv_open_device", (library.ibv_open_device)(device)),
            };
            (library.ibv_free_device_list)(list.as_ptr());
            Ok(Context { library, raw: opened? })
        }
    }

    pub fn name(&self) -> String {
        // SAFETY: an open context keeps its device.
        unsafe { device_name(self.raw.as_ref().device) }
    }

    pub fn attributes(&self) -> Result<ibv_device_attr> {
        let mut attributes = ibv_device_attr::default();
        // SAFETY: the context is open, and the struct has the library's layout.
        checked("ibv_query_device", unsafe { (self.library.ibv_query_device)(self.raw.as_ptr(), &mut attributes) })?;
        Ok(attributes)
    }

    pub fn port(&self, port: u8) -> Result<ibv_port_attr> {
        let mut attributes = ibv_port_attr::default();
        // SAFETY: the context is open, and the struct has the library's layout.
        checked("ibv_query_port", unsafe { (self.library.ibv_query_port)(self.raw.as_ptr(), port, &mut attributes) })?;
        Ok(attributes)
    }

    /// `None` for an empty entry of the table.
    pub fn gid(&self, port: u8, index: u8) -> Option<u128> {
        let mut gid = [0; 2];
        // SAFETY: the context is open, and a GID is 16 bytes.
        let status = unsafe { (self.library.ibv_query_gid)(self.raw.as_ptr(), port, index.into(), &mut gid) };
        (status == 0 && gid[1] != 0).then(|| u128::from(u64::from_be(gid[0])) << 64 | u128::from(u64::from_be(gid[1])))
    }

    pub fn partition_key(&self, port: u8, index: u16) -> Option<u16> {
        let mut key = 0;
        // SAFETY: the context is open.
        let status = unsafe { (self.library.ibv_query_pkey)(self.raw.as_ptr(), port, index.into(), &mut key) };
        (status == 0).then_some(u16::from_be(key))
    }

    /// Whether reliable connections can send, receive and read memory that is paged in on demand.
    pub fn pages_on_demand(&self) -> bool {
        const NEEDED: u32 = IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_READ;
        let (context, mut found) = (self.raw.as_ptr(), ibv_device_attr_ex::default());
        // SAFETY: this is the header's inline `ibv_query_device_ex`. An `abi_compat` of all ones says that the
        // extension lies in front of the context, and its size says which of its members exist.
        unsafe {
            let extension = context.cast::<ContextExtension>().wrapping_sub(1);
            (*context).abi_compat as usize == usize::MAX
                && (*extension).size >= size_of::<ContextExtension>() + size_of::<ibv_context>()
                && (*extension).query_device_ex.is_some_and(|query| {
                    query(context, std::ptr::null(), &mut found, size_of::<ibv_device_attr_ex>()) == 0
                })
                && found.odp_general & IBV_ODP_SUPPORT != 0
                && found.odp_reliable & NEEDED == NEEDED
        }
    }

    /// Whether the kernel gives a forked child its own copy of registered pages.
    pub fn survives_fork(&self) -> bool {
        // SAFETY: the function takes no arguments and changes nothing.
        self.library.ibv_is_fork_initialized.is_some_and(|status| unsafe { status() } == IBV_FORK_UNNEEDED)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: everything made from the context has kept it alive, so none of that is left.
        unsafe { (self.library.ibv_close_device)(self.raw.as_ptr()) };
    }
}

/// Keys work only on queue pairs of their own domain, so only the job's ranks can use ours.
pub struct Domain {
    pub(super) raw: NonNull<ibv_pd>,
    pub context: Context,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Domain {}
// SAFETY: as above.
unsafe impl Sync for Domain {}

impl Domain {
    pub fn new(context: Context) -> Result<Arc<Domain>> {
        // SAFETY: the context is open.
        let raw = created("ibv_alloc_pd", unsafe { (context.library.ibv_alloc_pd)(context.raw.as_ptr()) })?;
        Ok(Arc::new(Domain { raw, context }))
    }

    pub(super) fn library(&self) -> &'static Ibverbs {
        self.context.library
    }
}

impl Drop for Domain {
    fn drop(&mut self) {
        // SAFETY: everything made from the domain has kept it alive, so none of that is left.
        unsafe { (self.library().ibv_dealloc_pd)(self.raw.as_ptr()) };
    }
}
