//! The built-in operations.

/// A predefined MPI operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(u8)]
pub enum Op {
    Sum,
    Prod,
    Min,
    Max,
    Land,
    Lor,
    Lxor,
    Band,
    Bor,
    Bxor,
    Minloc,
    Maxloc,
}

impl Op {
    /// In order of declaration, so that `ALL[op as usize] == op`.
    pub const ALL: [Op; 12] = {
        use Op::*;
        [Sum, Prod, Min, Max, Land, Lor, Lxor, Band, Bor, Bxor, Minloc, Maxloc]
    };

    /// MPI's name, in lower case and without the prefix.
    pub fn name(self) -> &'static str {
        ["sum", "prod", "min", "max", "land", "lor", "lxor", "band", "bor", "bxor", "minloc", "maxloc"][self as usize]
    }
}
