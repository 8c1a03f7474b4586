//! Membership of a multicast group. librdmacm tells the fabric; attaching a queue pair alone would deliver nothing.

use std::net::Ipv4Addr;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use super::context::device_name;
use super::library::Rdmacm;
use super::sys::*;
use super::{Error, QueuePair, Ready, Result, checked, created};

/// An identifier without an event channel, so that its calls return when they are done.
struct Identifier {
    library: &'static Rdmacm,
    raw: NonNull<rdma_cm_id>,
}

impl Identifier {
    fn bound_to(address: Ipv4Addr) -> Result<Identifier> {
        let (library, mut raw) = (Rdmacm::get().map_err(Error)?, null_mut());
        // SAFETY: the library fills in `raw`, and only reads the address.
        unsafe {
            checked("rdma_create_id", (library.rdma_create_id)(null_mut(), &mut raw, null_mut(), RDMA_PS_UDP))?;
            let identifier = Identifier { library, raw: created("rdma_create_id", raw)? };
            checked("rdma_bind_addr", (library.rdma_bind_addr)(raw, &socket_address(address)))?;
            Ok(identifier)
        }
    }

    fn is_on(&self, device: &str, port: u8) -> bool {
        // SAFETY: the identifier is alive, and so is its context where it has one.
        unsafe {
            let identifier = self.raw.as_ref();
            identifier.port_num == port
                && identifier.verbs.as_ref().is_some_and(|context| device_name(context.device) == device)
        }
    }

    fn join(&self, group: Ipv4Addr) -> Result<rdma_cm_event> {
        let raw = self.raw.as_ptr();
        // SAFETY: the identifier is alive, and keeps the event of its last call.
        let event = unsafe {
            let join = self.library.rdma_join_multicast;
            checked("rdma_join_multicast", join(raw, &socket_address(group), null_mut()))?;
            (*raw).event.as_ref().copied()
        };
        event.filter(|event| event.event == RDMA_CM_EVENT_MULTICAST_JOIN).ok_or(Error("the join was refused".into()))
    }
}

impl Drop for Identifier {
    fn drop(&mut self) {
        // SAFETY: the identifier is ours. Its group is left with it.
        unsafe { (self.library.rdma_destroy_id)(self.raw.as_ptr()) };
    }
}

fn socket_address(address: Ipv4Addr) -> libc::sockaddr_in {
    let sin_addr = libc::in_addr { s_addr: address.to_bits().to_be() };
    libc::sockaddr_in { sin_family: libc::AF_INET as _, sin_port: 0, sin_addr, sin_zero: [0; 8] }
}

fn local_addresses() -> Vec<Ipv4Addr> {
    let (mut first, mut addresses) = (null_mut(), Vec::new());
    // SAFETY: the list is walked only if it was made, and before it is freed. The family says what an address is.
    unsafe {
        if libc::getifaddrs(&mut first) == 0 {
            for interface in std::iter::successors(first.as_ref(), |interface| interface.ifa_next.as_ref()) {
                if interface.ifa_addr.as_ref().is_some_and(|address| i32::from(address.sa_family) == libc::AF_INET) {
                    let address = interface.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned();
                    addresses.push(Ipv4Addr::from_bits(u32::from_be(address.sin_addr.s_addr)));
                }
            }
            libc::freeifaddrs(first);
        }
    }
    addresses
}

pub struct Group {
    pair: Arc<QueuePair<Ready>>,
    joined: rdma_cm_event,
    route: NonNull<ibv_ah>,
    _identifier: Identifier,
}

// SAFETY: both libraries are thread-safe.
unsafe impl Send for Group {}

impl Group {
    /// The key of every group that librdmacm joins in the UDP port space.
    pub const KEY: u32 = 0x0123_4567;

    pub fn join(pair: &Arc<QueuePair<Ready>>, port: u8, address: Ipv4Addr) -> Result<Group> {
        let domain = pair.domain();
        let (library, device) = (domain.library(), domain.context.name());
        Rdmacm::get().map_err(Error)?;
        let identifier = (local_addresses().into_iter())
            .filter_map(|local| Identifier::bound_to(local).ok())
            .find(|identifier| identifier.is_on(&device, port))
            .ok_or_else(|| Error(format!("{device}:{port} has no IPv4 address")))?;
        let mut joined = identifier.join(address)?;
        // SAFETY: the domain and the queue pair are alive, and the group keeps them so.
        unsafe {
            let route = created("ibv_create_ah", (library.ibv_create_ah)(domain.raw.as_ptr(), &mut joined.ah_attr))?;
            let group = Group { pair: pair.clone(), joined, route, _identifier: identifier };
            let ibv_ah_attr { dgid, dlid, .. } = joined.ah_attr;
            checked("ibv_attach_mcast", (library.ibv_attach_mcast)(pair.raw(), &dgid, dlid))?;
            Ok(group)
        }
    }

    /// The group must outlive the sends that name it.
    pub fn destination(&self) -> Destination {
        Destination { ud: Datagram { route: self.route.as_ptr(), queue_pair: self.joined.qp_num, key: Self::KEY } }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let (library, ibv_ah_attr { dgid, dlid, .. }) = (self.pair.domain().library(), self.joined.ah_attr);
        // SAFETY: the queue pair is alive, and the route is ours. Detaching what was never attached does nothing.
        unsafe {
            (library.ibv_detach_mcast)(self.pair.raw(), &dgid, dlid);
            (library.ibv_destroy_ah)(self.route.as_ptr());
        }
    }
}
