//! The names of MPI's collectives and of their three forms.

use std::fmt;

macro_rules! collectives {
    ($($variant:ident $name:literal,)*) => {
        /// One of MPI's 22 collectives. The numbers are those of `oxcoll.h`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[repr(u8)]
        pub enum Collective { $($variant,)* }

        impl Collective {
            pub const ALL: [Collective; 22] = [$(Collective::$variant,)*];

            /// The name in settings, tuning files and the report.
            pub const fn name(self) -> &'static str {
                match self { $(Collective::$variant => $name,)* }
            }
        }
    };
}

collectives! {
    Barrier "barrier",
    Bcast "bcast",
    Gather "gather",
    Gatherv "gatherv",
    Scatter "scatter",
    Scatterv "scatterv",
    Allgather "allgather",
    Allgatherv "allgatherv",
    Alltoall "alltoall",
    Alltoallv "alltoallv",
    Alltoallw "alltoallw",
    Reduce "reduce",
    Allreduce "allreduce",
    ReduceScatter "reduce_scatter",
    ReduceScatterBlock "reduce_scatter_block",
    Scan "scan",
    Exscan "exscan",
    NeighborAllgather "neighbor_allgather",
    NeighborAllgatherv "neighbor_allgatherv",
    NeighborAlltoall "neighbor_alltoall",
    NeighborAlltoallv "neighbor_alltoallv",
    NeighborAlltoallw "neighbor_alltoallw",
}

impl Collective {
    pub const fn is_rooted(self) -> bool {
        use Collective::*;
        matches!(self, Bcast | Gather | Gatherv | Scatter | Scatterv | Reduce)
    }

    pub const fn is_reduction(self) -> bool {
        use Collective::*;
        matches!(self, Reduce | Allreduce | ReduceScatter | ReduceScatterBlock | Scan | Exscan)
    }

    pub const fn is_neighbor(self) -> bool {
        self as u8 >= Collective::NeighborAllgather as u8
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How a collective is called: `MPI_Bcast`, `MPI_Ibcast` or `MPI_Bcast_init`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Form {
    Blocking,
    Nonblocking,
    Persistent,
}

impl Form {
    pub const ALL: [Form; 3] = [Form::Blocking, Form::Nonblocking, Form::Persistent];

    pub const fn name(self) -> &'static str {
        match self {
            Form::Blocking => "blocking",
            Form::Nonblocking => "nonblocking",
            Form::Persistent => "persistent",
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
