//! Queue pairs, whose states are types, with their work requests and completions.

use std::ffi::CStr;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use super::sys::*;
use super::{Domain, Error, Result, checked, created};

pub struct CompletionQueue {
    raw: NonNull<ibv_cq>,
    domain: Arc<Domain>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for CompletionQueue {}
// SAFETY: as above.
unsafe impl Sync for CompletionQueue {}

pub type Completion = ibv_wc;

impl CompletionQueue {
    pub fn new(domain: &Arc<Domain>, entries: usize) -> Result<Arc<Self>> {
        let (create, context) = (domain.library().ibv_create_cq, domain.context.raw.as_ptr());
        // SAFETY: the context is open.
        let raw = created("ibv_create_cq", unsafe { create(context, entries as i32, null_mut(), null_mut(), 0) })?;
        Ok(Arc::new(CompletionQueue { raw, domain: domain.clone() }))
    }

    /// Hands `each` the completions that have come, up to the first that has failed.
    #[inline]
    pub fn drain(&self, mut each: impl FnMut(&Completion)) -> Result<()> {
        const AT_ONCE: usize = 16;
        loop {
            let mut completions = [MaybeUninit::<Completion>::uninit(); AT_ONCE];
            // SAFETY: every provider has `poll_cq`, and there is room for as many as it is asked for.
            let count = unsafe {
                let poll = self.domain.context.raw.as_ref().poll_cq.unwrap_unchecked();
                poll(self.raw.as_ptr(), AT_ONCE as i32, completions.as_mut_ptr().cast())
            };
            let Ok(count) = usize::try_from(count) else { return Err(Error(format!("ibv_poll_cq gave {count}"))) };
            for completion in &completions[..count] {
                // SAFETY: the provider has filled it in.
                let completion = unsafe { completion.assume_init_ref() };
                if completion.status != IBV_WC_SUCCESS {
                    return Err(self.failure(completion));
                }
                each(completion);
            }
            if count < AT_ONCE {
                return Ok(());
            }
        }
    }

    #[cold]
    fn failure(&self, completion: &Completion) -> Error {
        let Completion { status, vendor_err, .. } = *completion;
        // SAFETY: the library has a static string for every number.
        let name = unsafe { CStr::from_ptr((self.domain.library().ibv_wc_status_str)(status)) }.to_string_lossy();
        let hint = if status == IBV_WC_WR_FLUSH_ERR { "; the queue pair is in the error state" } else { "" };
        Error(format!("completion status {status} ({name}), vendor code {vendor_err:#x}{hint}"))
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        // SAFETY: its queue pairs have kept it alive, so none is left.
        unsafe { (self.domain.library().ibv_destroy_cq)(self.raw.as_ptr()) };
    }
}

/// Has a port, and no peer yet.
pub struct Init;
/// Sends and receives.
pub struct Ready;

pub struct QueuePair<State> {
    handle: Handle,
    /// The longest send that the queue takes without a registered buffer.
    pub max_inline: usize,
    state: PhantomData<State>,
}

struct Handle {
    raw: NonNull<ibv_qp>,
    completions: Arc<CompletionQueue>,
}

// SAFETY: libibverbs is thread-safe.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: the queue pair is ours, and its groups have kept it alive.
        unsafe { (self.completions.domain.library().ibv_destroy_qp)(self.raw.as_ptr()) };
    }
}

/// What a reliable queue pair must know to reach its peer.
#[derive(Clone, Copy)]
pub struct Path {
    pub route: ibv_ah_attr,
    pub mtu: i32,
    pub reads: u8,
    pub timeout: u8,
    pub retries: u8,
    pub first_packet: u32,
    pub peer_first_packet: u32,
}

impl<State> QueuePair<State> {
    pub fn number(&self) -> u32 {
        // SAFETY: the queue pair is alive.
        unsafe { self.handle.raw.as_ref().qp_num }
    }

    fn modify(&self, qp_state: i32, attributes: ibv_qp_attr, mask: i32) -> Result<()> {
        let mut attributes = ibv_qp_attr { qp_state, ..attributes };
        let modify = self.handle.completions.domain.library().ibv_modify_qp;
        // SAFETY: the queue pair is alive, and the struct has the library's layout.
        checked("ibv_modify_qp", unsafe { modify(self.handle.raw.as_ptr(), &mut attributes, mask | IBV_QP_STATE) })
    }
}

impl QueuePair<Init> {
    /// A queue pair of type `kind`. It takes as much of `cap.max_inline_data` as the device allows.
    fn create(completions: &Arc<CompletionQueue>, kind: i32, mut cap: ibv_qp_cap) -> Result<Self> {
        let (domain, queue) = (&completions.domain, completions.raw.as_ptr());
        loop {
            let mut wanted = ibv_qp_init_attr { send_cq: queue, recv_cq: queue, cap, qp_type: kind, ..<_>::default() };
            // SAFETY: the domain and the completion queue are alive.
            let raw = unsafe { (domain.library().ibv_create_qp)(domain.raw.as_ptr(), &mut wanted) };
            match created("ibv_create_qp", raw) {
                Ok(raw) => {
                    let handle = Handle { raw, completions: completions.clone() };
                    let max_inline = wanted.cap.max_inline_data as usize;
                    return Ok(QueuePair { handle, max_inline, state: PhantomData });
                }
                // No query gives the inline limit.
                Err(_) if cap.max_inline_data > 0 => cap.max_inline_data = (cap.max_inline_data / 2) & !15,
                Err(error) => return Err(error),
            }
        }
    }

    pub fn reliable(
        completions: &Arc<CompletionQueue>,
        cap: ibv_qp_cap,
        (port_num, pkey_index): (u8, u16),
        qp_access_flags: i32,
    ) -> Result<Self> {
        let pair = Self::create(completions, IBV_QPT_RC, cap)?;
        let attributes = ibv_qp_attr { port_num, pkey_index, qp_access_flags, ..<_>::default() };
        pair.modify(IBV_QPS_INIT, attributes, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS)?;
        Ok(pair)
    }

    pub fn connect(self, peer: u32, path: &Path) -> Result<QueuePair<Ready>> {
        const ABOUT_HALF_A_MILLISECOND: u8 = 12;
        const FOR_EVER: u8 = 7;
        let attributes = ibv_qp_attr {
            ah_attr: path.route,
            path_mtu: path.mtu,
            dest_qp_num: peer,
            rq_psn: path.peer_first_packet,
            sq_psn: path.first_packet,
            max_dest_rd_atomic: path.reads,
            max_rd_atomic: path.reads,
            min_rnr_timer: ABOUT_HALF_A_MILLISECOND,
            rnr_retry: FOR_EVER,
            timeout: path.timeout,
            retry_cnt: path.retries,
            ..<_>::default()
        };
        let route = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        self.modify(IBV_QPS_RTR, attributes, route | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)?;
        let patience = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        self.modify(IBV_QPS_RTS, attributes, patience | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)?;
        Ok(self.into_ready())
    }

    fn into_ready(self) -> QueuePair<Ready> {
        QueuePair { handle: self.handle, max_inline: self.max_inline, state: PhantomData }
    }
}

impl QueuePair<Ready> {
    pub fn datagram(
        completions: &Arc<CompletionQueue>,
        cap: ibv_qp_cap,
        (port_num, pkey_index): (u8, u16),
        qkey: u32,
    ) -> Result<Self> {
        let pair = QueuePair::create(completions, IBV_QPT_UD, cap)?;
        let attributes = ibv_qp_attr { port_num, pkey_index, qkey, ..<_>::default() };
        pair.modify(IBV_QPS_INIT, attributes, IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY)?;
        pair.modify(IBV_QPS_RTR, attributes, 0)?;
        pair.modify(IBV_QPS_RTS, attributes, IBV_QP_SQ_PSN)?;
        Ok(pair.into_ready())
    }

    pub(super) fn raw(&self) -> *mut ibv_qp {
        self.handle.raw.as_ptr()
    }

    pub(super) fn domain(&self) -> &Arc<Domain> {
        &self.handle.completions.domain
    }

    /// Stops all work, now and to come: it completes with an error.
    pub fn halt(&self) {
        if let Err(error) = self.modify(IBV_QPS_ERR, ibv_qp_attr::default(), 0) {
            log::warn!("cannot halt a queue pair: {error}");
        }
    }

    /// Posts one request, whose entries name registered memory that is lent to the adapter until it completes.
    #[inline]
    pub fn send(&self, request: ibv_send_wr, entries: &[ibv_sge]) -> Result<()> {
        let (sg_list, num_sge) = (entries.as_ptr(), entries.len() as i32);
        // SAFETY: the request stands alone, and its entries outlive the call.
        unsafe { self.post_sends(&mut ibv_send_wr { next: null_mut(), sg_list, num_sge, ..request }) }
    }

    /// Posts the batch with one ring of the doorbell, and empties it.
    pub fn send_all(&self, batch: &mut Batch<ibv_send_wr>) -> Result<()> {
        let link = |request: &mut ibv_send_wr, next, entries: &[ibv_sge]| {
            (request.next, request.sg_list, request.num_sge) = (next, entries.as_ptr(), entries.len() as i32);
        };
        // SAFETY: the list and its entries lie in the batch.
        batch.post(link, |first| unsafe { self.post_sends(first) })
    }

    /// Posts the batch, and empties it.
    pub fn receive_all(&self, batch: &mut Batch<ibv_recv_wr>) -> Result<()> {
        let link = |request: &mut ibv_recv_wr, next, entries: &[ibv_sge]| {
            (request.next, request.sg_list, request.num_sge) = (next, entries.as_ptr(), entries.len() as i32);
        };
        // SAFETY: every provider has `post_recv`. The list and its entries lie in the batch.
        batch.post(link, |first| unsafe {
            let post = self.domain().context.raw.as_ref().post_recv.unwrap_unchecked();
            checked("ibv_post_recv", post(self.raw(), first, &mut null_mut()))
        })
    }

    /// # Safety
    /// `first` starts a valid list of requests.
    #[inline]
    unsafe fn post_sends(&self, first: *mut ibv_send_wr) -> Result<()> {
        // SAFETY: every provider has `post_send`.
        unsafe {
            let post = self.domain().context.raw.as_ref().post_send.unwrap_unchecked();
            checked("ibv_post_send", post(self.raw(), first, &mut null_mut()))
        }
    }
}

/// Work requests that are posted together. It keeps its memory from one use to the next.
#[derive(Default)]
pub struct Batch<Request> {
    requests: Vec<Request>,
    /// Where each request's entries end.
    ends: Vec<usize>,
    /// The next request takes those that no earlier one has.
    pub entries: Vec<ibv_sge>,
}

// SAFETY: the requests' pointers are into the batch, and used only while it is posted.
unsafe impl<Request> Send for Batch<Request> {}

impl<Request> Batch<Request> {
    pub fn push(&mut self, request: Request) {
        self.requests.push(request);
        self.ends.push(self.entries.len());
    }

    pub fn last_mut(&mut self) -> Option<&mut Request> {
        self.requests.last_mut()
    }

    fn post(
        &mut self,
        link: impl Fn(&mut Request, *mut Request, &[ibv_sge]),
        post: impl FnOnce(*mut Request) -> Result<()>,
    ) -> Result<()> {
        let (first, count) = (self.requests.as_mut_ptr(), self.requests.len());
        let mut start = 0;
        for (index, &end) in self.ends.iter().enumerate() {
            let next = if index + 1 < count { first.wrapping_add(index + 1) } else { null_mut() };
            // SAFETY: there is a request for each end.
            link(unsafe { &mut *first.add(index) }, next, &self.entries[start..end]);
            start = end;
        }
        let posted = if count == 0 { Ok(()) } else { post(first) };
        self.requests.clear();
        self.ends.clear();
        self.entries.clear();
        posted
    }
}
