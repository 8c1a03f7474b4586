//! What the operations mean on one value.
//!
//! Processors return the payload of the *first* NaN operand, and compilers swap operands freely. So a NaN result is
//! always replaced by one fixed NaN, which makes every operation commute bit for bit.

/// A value that can be added, multiplied, ordered and read as a truth value.
pub(crate) trait Number: Copy {
    const ZERO: Self;
    const ONE: Self;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// A NaN wins, and -0 is less than +0.
    fn least(self, other: Self) -> Self;
    fn greatest(self, other: Self) -> Self;
    /// As C's `<`: false with a NaN, and between zeros.
    fn is_below(self, other: Self) -> bool;
    fn is_nan(self) -> bool;
    fn is_true(self) -> bool;
}

/// A floating-point number.
pub(crate) trait Real: Number {
    /// `[a, b] * [c, d]` by the textbook formula, with no fused multiply-add.
    fn complex_times(left: [Self; 2], right: [Self; 2]) -> [Self; 2];
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            const ZERO: Self = 0;
            const ONE: Self = 1;
            #[inline(always)]
            fn plus(self, other: Self) -> Self { self.wrapping_add(other) }
            #[inline(always)]
            fn times(self, other: Self) -> Self { self.wrapping_mul(other) }
            #[inline(always)]
            fn least(self, other: Self) -> Self { self.min(other) }
            #[inline(always)]
            fn greatest(self, other: Self) -> Self { self.max(other) }
            #[inline(always)]
            fn is_below(self, other: Self) -> bool { self < other }
            #[inline(always)]
            fn is_nan(self) -> bool { false }
            #[inline(always)]
            fn is_true(self) -> bool { self != 0 }
        }
    )*};
}

integers!(i8, i16, i32, i64, i128, u8, u16, u32, u64, u128);

macro_rules! floats {
    ($type:ident, $canonical:ident, $quiet_nan:literal) => {
        #[inline(always)]
        fn $canonical(result: $type, is_nan: bool) -> $type {
            if is_nan { $type::from_bits($quiet_nan) } else { result }
        }

        impl Number for $type {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                let sum = self + other;
                $canonical(sum, sum.is_nan())
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                let product = self * other;
                $canonical(product, product.is_nan())
            }

            // The two selections differ only between zeros, where the sign bits decide.
            #[inline(always)]
            fn least(self, other: Self) -> Self {
                let (one, two) = (if self < other { self } else { other }, if other < self { other } else { self });
                $canonical(Self::from_bits(one.to_bits() | two.to_bits()), self.is_nan() | other.is_nan())
            }

            #[inline(always)]
            fn greatest(self, other: Self) -> Self {
                let (one, two) = (if self > other { self } else { other }, if other > self { other } else { self });
                $canonical(Self::from_bits(one.to_bits() & two.to_bits()), self.is_nan() | other.is_nan())
            }

            #[inline(always)]
            fn is_below(self, other: Self) -> bool {
                self < other
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                $type::is_nan(self)
            }

            #[inline(always)]
            fn is_true(self) -> bool {
                self != 0.0
            }
        }

        impl Real for $type {
            #[inline(always)]
            fn complex_times([a, b]: [Self; 2], [c, d]: [Self; 2]) -> [Self; 2] {
                let (real, imaginary) = (a * c - b * d, a * d + b * c);
                [$canonical(real, real.is_nan()), $canonical(imaginary, imaginary.is_nan())]
            }
        }
    };
}

floats!(f32, canonical_f32, 0x7fc0_0000);
floats!(f64, canonical_f64, 0x7ff8_0000_0000_0000);
