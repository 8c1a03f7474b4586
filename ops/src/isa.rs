//! The choice of instruction set, made at run time.

use std::sync::LazyLock;

/// An instruction set that this processor has: only [`Isa::available`] makes one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Isa {
    /// What every processor of the architecture has: SSE2 on x86-64, NEON on aarch64.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// From the narrowest to the widest.
    pub fn available() -> impl Iterator<Item = Isa> {
        #[cfg(target_arch = "x86_64")]
        let wider = {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("f16c");
            let avx512 = avx2 && has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
            [avx2.then_some(Isa::Avx2), avx512.then_some(Isa::Avx512)].into_iter().flatten()
        };
        #[cfg(not(target_arch = "x86_64"))]
        let wider = std::iter::empty();
        std::iter::once(Isa::Baseline).chain(wider)
    }

    #[inline]
    pub fn widest() -> Isa {
        static WIDEST: LazyLock<Isa> = LazyLock::new(|| Isa::available().last().unwrap_or(Isa::Baseline));
        *WIDEST
    }
}
