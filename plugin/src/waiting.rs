//! What a rank does with its core while nothing moves.

/// Polls between two calls of the host's progress, which other ranks may be waiting for.
const SPINS_PER_HOST_PROGRESS: u32 = 256;
const YIELDS_PER_HOST_PROGRESS: u32 = 8;
/// Even a rank that should have a core of its own offers it after this many polls: another job may be sharing it.
const SPINS_BEFORE_OFFERING: u32 = 1 << 13;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Patience {
    /// Never gives the core up.
    Spin,
    /// Gives it up now and then in a long wait.
    Mostly,
    /// Gives it up at once: the rank that this one waits for may need it.
    Yield,
}

impl Patience {
    #[inline]
    pub fn rest(self, idle_polls: u32) {
        match self {
            Patience::Yield => std::thread::yield_now(),
            Patience::Mostly if idle_polls >= SPINS_BEFORE_OFFERING && idle_polls.is_multiple_of(64) => {
                std::thread::yield_now()
            }
            _ => std::hint::spin_loop(),
        }
    }

    #[inline]
    pub fn is_hosts_turn(self, idle_polls: u32) -> bool {
        let period = if self == Patience::Yield { YIELDS_PER_HOST_PROGRESS } else { SPINS_PER_HOST_PROGRESS };
        idle_polls & (period - 1) == 0
    }
}
