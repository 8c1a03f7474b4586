//! Turns a host's call into a `Call`: which arguments count on this rank, and what `MPI_IN_PLACE` stands for.

mod held;
mod reader;
mod stage;
mod user_op;

pub use held::Held;
use oxcoll_coll::{Blocks, Call, Root, Shape};
use oxcoll_config::Collective::{self, *};
use oxcoll_dte::View;
use reader::Side::{Recv, Send};
pub use reader::datatype_at;
use reader::{Reader, Side};
use stage::Original;

use crate::abi::*;
use crate::error::{Error, Result, refuse};
use crate::team::Team;

pub struct Arguments {
    pub call: Call<'static>,
    /// The size that all ranks share, as `Query::bytes` has it.
    pub bytes: Option<usize>,
}

#[inline(always)]
pub fn collective_of(raw: &oxcoll_call) -> Result<Collective> {
    let known = Collective::ALL.get(raw.collective as usize).copied();
    known.ok_or_else(|| Error::new(OXCOLL_ERR_ARG, format_args!("there is no collective {}", raw.collective)))
}

impl Arguments {
    /// A reduction whose `call.op` is `None`, and whose size is not 0, has an operation that is the host's to answer.
    ///
    /// # Safety
    /// The call's arrays and buffers are what MPI says they are. The result is used only while the team and the buffers
    /// live, and `held` stays in place and is not cleared.
    #[inline(always)]
    pub unsafe fn read(team: &Team, collective: Collective, raw: &oxcoll_call, held: &mut Held) -> Result<Arguments> {
        // SAFETY: as the caller promises.
        let reader = &mut unsafe { Reader::new(&team.world, raw, held) };
        let shape = &team.shape;
        let root = if collective.is_rooted() { root(shape, raw.root)? } else { Root::Rank(0) };
        let call = Call { collective, send: Blocks::NONE, recv: Blocks::NONE, in_place: false, root, op: None };
        let mut read = Arguments { call, bytes: None };
        match collective {
            Barrier => read.bytes = Some(0),
            _ if root == Root::Absent => {}
            Bcast => read.bcast(reader, shape)?,
            Reduce | Allreduce | Scan | Exscan => read.reduction(reader, shape)?,
            ReduceScatter | ReduceScatterBlock => read.reduce_scatter(reader, shape)?,
            Gather | Gatherv | Allgather | Allgatherv => read.gather(reader, shape)?,
            Scatter | Scatterv => read.scatter(reader, shape)?,
            Alltoall | Alltoallv | Alltoallw => read.alltoall(reader, shape)?,
            _ => read.neighbor(reader, shape)?,
        }
        if raw.send.address == raw.recv.address {
            read.separate_aliases(reader, team)?;
        }
        Ok(read)
    }

    /// Whether all ranks know that there is nothing to move. Some of them may never have reached oxcoll.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.bytes == Some(0) && self.call.collective != Barrier
    }

    /// The shared size, or else the larger of this rank's two buffers.
    #[inline(always)]
    pub fn counted_bytes(&self) -> usize {
        self.bytes.unwrap_or_else(|| total_len(self.call.send).max(total_len(self.call.recv)))
    }

    #[inline(always)]
    fn is_root(&self, shape: &Shape) -> bool {
        if shape.is_inter() { self.call.root == Root::Here } else { self.call.root == Root::Rank(shape.rank()) }
    }

    /// Sets `in_place`. Where it is not allowed, reading the side refuses it.
    #[inline(always)]
    fn takes_in_place(&mut self, reader: &Reader, shape: &Shape, side: Side) -> bool {
        self.call.in_place = reader.is_in_place(side) && !shape.is_inter();
        self.call.in_place
    }

    #[inline(always)]
    fn bcast(&mut self, reader: &mut Reader, shape: &Shape) -> Result<()> {
        let buffer = reader.only_buffer(!self.is_root(shape))?;
        (self.call.send, self.call.recv) = (Blocks::single(buffer), Blocks::single(buffer));
        self.bytes = Some(buffer.len());
        Ok(())
    }

    #[inline(always)]
    fn reduction(&mut self, reader: &mut Reader, shape: &Shape) -> Result<()> {
        let collective = self.call.collective;
        if shape.is_inter() && matches!(collective, Scan | Exscan) {
            refuse!(OXCOLL_ERR_COMM, "it is not defined on an intercommunicator");
        }
        let count = reader::count(reader.raw.recv.count)?;
        self.bytes = Some(0);
        if count == 0 {
            return Ok(());
        }
        let datatype = reader.datatype(reader.raw.recv.datatype)?;
        self.call.op = reader.reduction(datatype)?;
        let has_result = collective != Reduce || self.is_root(shape);
        let in_place = has_result && self.takes_in_place(reader, shape, Send);
        let gets_result = has_result && (collective != Exscan || shape.rank() > 0);
        if gets_result || in_place {
            let result = Blocks::single(reader.items(Recv, datatype, count)?);
            self.call.recv = if gets_result { result } else { Blocks::NONE };
            self.call.send = if in_place { result } else { Blocks::NONE };
        }
        if !in_place && self.call.root != Root::Here {
            self.call.send = Blocks::single(reader.items(Send, datatype, count)?);
        }
        self.bytes = Some(count * datatype.size);
        Ok(())
    }

    #[inline(always)]
    fn reduce_scatter(&mut self, reader: &mut Reader, shape: &Shape) -> Result<()> {
        let (given, ranks, even) = (&reader.raw.recv, shape.size(), self.call.collective == ReduceScatterBlock);
        let own = if even { reader::count(given.count)? } else { reader.count_at(given, shape.rank())? };
        let total = match even {
            true => own.saturating_mul(ranks),
            false => (0..ranks).try_fold(0, |sum, rank| reader.count_at(given, rank).map(|n| n.saturating_add(sum)))?,
        };
        self.bytes = Some(0);
        if total == 0 {
            return Ok(());
        }
        let datatype = reader.datatype(given.datatype)?;
        self.call.op = reader.reduction(datatype)?;
        let in_place = self.takes_in_place(reader, shape, Send);
        let all = reader.items(if in_place { Recv } else { Send }, datatype, total)?;
        let result = if in_place { all.slice(0, own * datatype.size) } else { reader.items(Recv, datatype, own)? };
        let mut end = 0;
        self.call.send = match even {
            true => Blocks::Even { all, each: result.len() },
            false => reader.list(Send, ranks, |reader, rank| {
                let len = reader.count_at(given, rank)? * datatype.size;
                end += len;
                Ok(all.slice(end - len, len))
            })?,
        };
        (self.call.recv, self.bytes) = (Blocks::single(result), Some(all.len()));
        Ok(())
    }

    #[inline(always)]
    fn gather(&mut self, reader: &mut Reader, shape: &Shape) -> Result<()> {
        let collective = self.call.collective;
        let gathers = !collective.is_rooted() || self.is_root(shape);
        if gathers {
            self.call.recv = blocks(reader, collective, Recv, peers(shape))?;
        }
        if gathers && self.takes_in_place(reader, shape, Send) {
            self.call.send = Blocks::single(self.call.recv.at(shape.rank()));
        } else if self.call.root != Root::Here {
            self.call.send = reader.single(Send)?;
        }
        self.bytes = match collective {
            _ if shape.is_inter() => None,
            Gatherv => None,
            Allgatherv => Some(total_len(self.call.recv)),
            _ => Some(if gathers { self.call.recv } else { self.call.send }.at(0).len()),
        };
        Ok(())
    }

    #[inline(always)]
    fn scatter(&mut self, reader: &mut Reader, shape: &Shape) -> Result<()> {
        let (collective, scatters) = (self.call.collective, self.is_root(shape));
        if scatters {
            self.call.send = blocks(reader, collective, Send, peers(shape))?;
        }
        if scatters && self.takes_in_place(reader, shape, Recv) {
            self.call.recv = Blocks::single(self.call.send.at(shape.rank()));
        } else if self.call.root != Root::Here {
            self.call.recv = reader.single(Recv)?;
        }
        let known = if scatters { self.call.send } else { self.call.recv };
        self.bytes = (collective == Scatter && !shape.is_inter()).then(|| known.at(0).len());
        Ok(())
    }

    #[inline(always)]
    fn alltoall(&mut self, reader: &mut Reader, shape: &Shape) -> Result<()> {
        let collective = self.call.collective;
        self.call.recv = blocks(reader, collective, Recv, peers(shape))?;
        let in_place = self.takes_in_place(reader, shape, Send);
        self.call.send = if in_place { self.call.recv } else { blocks(reader, collective, Send, peers(shape))? };
        self.bytes = (collective == Alltoall && !shape.is_inter()).then(|| self.call.recv.at(0).len());
        Ok(())
    }

    #[inline(always)]
    fn neighbor(&mut self, reader: &mut Reader, shape: &Shape) -> Result<()> {
        let Some(neighbors) = shape.neighbors() else {
            refuse!(OXCOLL_ERR_TOPOLOGY, "the communicator has no topology");
        };
        let collective = self.call.collective;
        self.call.recv = blocks(reader, collective, Recv, neighbors.sources.len())?;
        self.call.send = match collective {
            NeighborAllgather | NeighborAllgatherv => reader.even(Send, neighbors.destinations.len().min(1))?,
            _ => blocks(reader, collective, Send, neighbors.destinations.len())?,
        };
        Ok(())
    }

    /// Both buffers have one address. That is right for `MPI_BOTTOM`, and where types or displacements keep the two
    /// apart. Otherwise it is wrong, yet works on some hosts, and then has to work here.
    #[inline(never)]
    fn separate_aliases(&mut self, reader: &mut Reader, team: &Team) -> Result<()> {
        let (collective, raw) = (self.call.collective, reader.raw);
        let (Blocks::Even { all, each }, Blocks::Even { all: results, .. }) = (self.call.send, self.call.recv) else {
            return self.separate_listed_aliases(reader, team);
        };
        let same_type = collective.is_reduction() || raw.send.datatype == raw.recv.datatype;
        if collective == Bcast || self.call.in_place || all.is_empty() || results.is_empty() || !same_type {
            return Ok(());
        }
        let refused_by_all = collective == Reduce || collective == Allreduce && raw.recv.count > 1;
        if !raw.send.address.is_null() && (refused_by_all || team.world.host.has(OXCOLL_HOST_REFUSES_ALIASES)) {
            refuse!(OXCOLL_ERR_BUFFER, "the send buffer is the receive buffer; use MPI_IN_PLACE");
        }
        self.call.send = Blocks::Even { all: reader.stage(Original::Aliased(all), all.len()), each };
        Ok(())
    }

    /// The same for the v and w forms, where a send block starts at the same byte as the receive block of its index.
    fn separate_listed_aliases(&mut self, reader: &mut Reader, team: &Team) -> Result<()> {
        let (send, recv, raw) = (self.call.send, self.call.recv, reader.raw);
        let block = |blocks, index| match blocks {
            Blocks::Even { all, .. } => all,
            Blocks::Listed(views) => views.get(index).copied().unwrap_or(View::EMPTY),
        };
        let count = |blocks| if let Blocks::Listed(views) = blocks { views.len() } else { 0 };
        let start = |view: View| view.runs().next().map(|(address, _)| address);
        let collide = |index| start(block(send, index)).is_some_and(|at| Some(at) == start(block(recv, index)));
        if self.call.in_place || !(0..count(send).max(count(recv))).any(collide) {
            return Ok(());
        }
        let same_counts = self.call.collective.is_reduction() || raw.send.counts == raw.recv.counts;
        if same_counts && team.world.host.has(OXCOLL_HOST_REFUSES_ALIASES) {
            refuse!(OXCOLL_ERR_BUFFER, "the send buffer is the receive buffer; use MPI_IN_PLACE");
        }
        let copy = |reader: &mut Reader, view: View<'static>| reader.stage(Original::Aliased(view), view.len());
        self.call.send = match send {
            Blocks::Even { all, each } => Blocks::Even { all: copy(reader, all), each },
            Blocks::Listed(views) => {
                // The new list takes the old one's memory.
                let views = views.to_vec();
                reader.list(Send, views.len(), |reader, index| Ok(copy(reader, views[index])))?
            }
        };
        Ok(())
    }
}

#[inline(always)]
fn root(shape: &Shape, root: i32) -> Result<Root> {
    match root {
        _ if (root as usize) < peers(shape) => Ok(Root::Rank(root as usize)),
        OXCOLL_ROOT if shape.is_inter() => Ok(Root::Here),
        OXCOLL_PROC_NULL if shape.is_inter() => Ok(Root::Absent),
        _ => refuse!(OXCOLL_ERR_ROOT, "the root is none of the ranks 0 to {}", peers(shape) - 1),
    }
}

/// How many ranks a buffer has blocks for.
#[inline(always)]
fn peers(shape: &Shape) -> usize {
    if shape.is_inter() { shape.remote_size() } else { shape.size() }
}

/// Whether each block has a datatype of its own.
#[inline(always)]
pub fn is_typed(collective: Collective) -> bool {
    matches!(collective, Alltoallw | NeighborAlltoallw)
}

#[inline(always)]
fn blocks(reader: &mut Reader, collective: Collective, side: Side, count: usize) -> Result<Blocks<'static>> {
    match collective {
        _ if is_typed(collective) => reader.listed(side, count, true),
        Gatherv | Scatterv | Allgatherv | Alltoallv | NeighborAllgatherv | NeighborAlltoallv => {
            reader.listed(side, count, false)
        }
        _ => reader.even(side, count),
    }
}

fn total_len(blocks: Blocks<'_>) -> usize {
    match blocks {
        Blocks::Even { all, .. } => all.len(),
        Blocks::Listed(views) => views.iter().map(|view| view.len()).sum(),
    }
}
