//! The verbs transport: one lazily made connection for each peer.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker, ready};

use oxcoll_coll::{Exclusive, Fault, Incoming, Outcome, Outgoing, Tag, Threading, Transport};
use oxcoll_config::Settings;
use oxcoll_dte::View;

use crate::adapter::Adapter;
use crate::collectives::Kept;
use crate::connection::{Connection, connect};
use crate::memory::{Access, Chain, Persistent};
use crate::{DeviceInfo, Unusable, ibv};

/// Bytes of messages, sent and received, since the adapter was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Those that the adapter itself gathered from the program's memory, scattered to it, or added.
    pub by_adapter: u64,
    /// Those that the CPU took through a ring or a bounce buffer.
    pub packed_by_cpu: u64,
    /// Those of pairs that could not connect, and use the host's point-to-point.
    pub by_host: u64,
}

enum Peer {
    Unused,
    Meeting(Pin<Box<dyn Future<Output = ibv::Result<Box<Connection>>> + Send>>),
    Connected(Box<Connection>),
    OnHost,
}

/// This process's adapter, and its connections to the other ranks of a world.
///
/// Drop it only when every rank has finished its last message: what is still on the wire then is lost.
pub struct Verbs {
    peers: Box<[Exclusive<Peer>]>,
    pub(crate) adapter: Arc<Adapter>,
    pub(crate) kept: Kept,
    threading: Threading,
    by_adapter: AtomicU64,
    packed_by_cpu: AtomicU64,
    by_host: AtomicU64,
}

impl Verbs {
    /// Opens the port that the settings pick. It talks to no other rank, and prints nothing.
    ///
    /// Connections are made over `host`, with tags of `Tag::SET_UP_TEAM`, and a pair that cannot connect moves to it.
    pub fn open(
        settings: &Settings,
        rank: usize,
        size: usize,
        host: Arc<dyn Transport>,
        threading: &Threading,
    ) -> Result<Verbs, Unusable> {
        Ok(Verbs {
            adapter: Arc::new(Adapter::open(settings, rank, host)?),
            peers: (0..size).map(|_| Exclusive::new(Peer::Unused, threading)).collect(),
            kept: Kept::default(),
            threading: threading.clone(),
            by_adapter: AtomicU64::new(0),
            packed_by_cpu: AtomicU64::new(0),
            by_host: AtomicU64::new(0),
        })
    }

    /// The port and its limits, on one line.
    pub fn describe(&self) -> String {
        self.adapter.port.info.to_string()
    }

    pub fn traffic(&self) -> Traffic {
        let totals = [&self.by_adapter, &self.packed_by_cpu, &self.by_host];
        let [by_adapter, packed_by_cpu, by_host] = totals.map(|total| total.load(Ordering::Relaxed));
        Traffic { by_adapter, packed_by_cpu, by_host }
    }

    /// The transport for a call that packs blocks shorter than `min_block`.
    #[inline]
    pub fn for_call<'a>(&'a self, min_block: usize, persistent: Option<&'a Persistent>) -> CallTransport<'a> {
        CallTransport { verbs: self, min_block, persistent }
    }

    #[inline]
    pub(crate) fn count(&self, by_adapter: bool, bytes: usize) {
        self.add(if by_adapter { &self.by_adapter } else { &self.packed_by_cpu }, bytes);
    }

    #[inline]
    fn add(&self, total: &AtomicU64, bytes: usize) {
        if self.threading.is_shared() {
            total.fetch_add(bytes as u64, Ordering::Relaxed);
        } else {
            total.store(total.load(Ordering::Relaxed) + bytes as u64, Ordering::Relaxed);
        }
    }

    /// Runs `work` on the connection to `peer`, once there is one. `None` if the pair is on the host.
    #[inline]
    pub(crate) fn connection<R>(&self, peer: usize, work: impl FnOnce(&mut Connection) -> R) -> Poll<Option<R>> {
        // Never waited for: its holder may be inside the host, or in a user's operation.
        let Some(mut state) = self.peers[peer].try_enter() else { return Poll::Pending };
        if matches!(*state, Peer::Unused | Peer::Meeting(_)) {
            ready!(self.meet(peer, &mut state));
        }
        Poll::Ready(if let Peer::Connected(connection) = &mut *state { Some(work(connection)) } else { None })
    }

    #[cold]
    fn meet(&self, peer: usize, state: &mut Peer) -> Poll<()> {
        if let Peer::Unused = state {
            let adapter = self.adapter.clone();
            *state = Peer::Meeting(Box::pin(async move { connect(&adapter, peer).await }));
        }
        let Peer::Meeting(handshake) = state else { return Poll::Ready(()) };
        let rank = self.adapter.rank;
        *state = match ready!(handshake.as_mut().poll(&mut Context::from_waker(Waker::noop()))) {
            Ok(connection) => {
                log::debug!("rank {rank} is connected to rank {peer}");
                Peer::Connected(connection)
            }
            Err(error) => {
                log::warn!("rank {rank} cannot connect to rank {peer}, and uses the host's point-to-point: {error}");
                Peer::OnHost
            }
        };
        Poll::Ready(())
    }

    #[cold]
    pub(crate) fn fault(&self, peer: usize, error: ibv::Error) -> Box<Fault> {
        let DeviceInfo { name, port, .. } = &self.adapter.port.info;
        Box::new(Fault::Transport(format!("the connection over {name}:{port} to world rank {peer} failed: {error}")))
    }

    #[inline]
    fn for_any_call(&self) -> CallTransport<'_> {
        self.for_call(self.adapter.port.settings.min_block, None)
    }
}

impl Transport for Verbs {
    fn poll_send(&self, peer: usize, tag: Tag, message: &mut Outgoing<'_>) -> Poll<Outcome> {
        self.for_any_call().poll_send(peer, tag, message)
    }

    fn poll_recv(&self, peer: usize, tag: Tag, message: &mut Incoming<'_>) -> Poll<Outcome> {
        self.for_any_call().poll_recv(peer, tag, message)
    }
}

/// The adapter, with what is particular to one call.
#[derive(Clone, Copy)]
pub struct CallTransport<'a> {
    verbs: &'a Verbs,
    min_block: usize,
    persistent: Option<&'a Persistent>,
}

impl<'a> CallTransport<'a> {
    pub(crate) fn device(self) -> &'a DeviceInfo {
        &self.verbs.adapter.port.info
    }

    #[inline]
    pub(crate) fn count(self, by_adapter: bool, bytes: usize) {
        self.verbs.count(by_adapter, bytes);
    }

    /// `None` where the CPU has to pack.
    pub(crate) fn chain(self, view: View, access: Access) -> Option<Arc<Chain>> {
        let cache = self.verbs.adapter.cache.as_ref().filter(|_| view.mean_run() >= self.min_block)?;
        let build = || Chain::new(view, access, self.min_block, self.device(), cache).map(Arc::new);
        match self.persistent {
            Some(persistent) => persistent.chain(view, access, cache, build),
            None => build(),
        }
    }
}

impl Transport for CallTransport<'_> {
    fn poll_send(&self, peer: usize, tag: Tag, message: &mut Outgoing<'_>) -> Poll<Outcome> {
        match ready!(self.verbs.connection(peer, |connection| connection.poll_send(*self, tag, message))) {
            None => {
                let outcome = ready!(self.verbs.adapter.host.poll_send(peer, tag, message));
                self.verbs.add(&self.verbs.by_host, message.sent);
                Poll::Ready(outcome)
            }
            Some(Ok(false)) => Poll::Pending,
            Some(done) => {
                message.sent = message.data.len();
                Poll::Ready(done.map(drop).map_err(|error| self.verbs.fault(peer, error)))
            }
        }
    }

    fn poll_recv(&self, peer: usize, tag: Tag, message: &mut Incoming<'_>) -> Poll<Outcome> {
        match ready!(self.verbs.connection(peer, |connection| connection.poll_recv(*self, tag, message))) {
            None => {
                let outcome = ready!(self.verbs.adapter.host.poll_recv(peer, tag, message));
                self.verbs.add(&self.verbs.by_host, message.received);
                Poll::Ready(outcome)
            }
            Some(Ok(false)) => Poll::Pending,
            Some(Ok(true)) => Poll::Ready(message.finish()),
            Some(Err(error)) => Poll::Ready(Err(self.verbs.fault(peer, error))),
        }
    }
}
