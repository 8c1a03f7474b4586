//! Each operation as a function of two items. The loops of `kernel` are generic over these.

use std::marker::PhantomData;

use crate::number::{Number, Real};

pub(crate) trait Rule {
    /// Plain bytes without padding, of which any pattern is valid.
    type Item: Copy;
    fn apply(left: Self::Item, right: Self::Item) -> Self::Item;
}

macro_rules! rules {
    ($($name:ident<$($parameter:ident: $bound:path),*> on $item:ty = |$left:ident, $right:ident| $result:expr;)*) => {$(
        pub(crate) struct $name<$($parameter),*>(PhantomData<($($parameter,)*)>);

        impl<$($parameter: $bound),*> Rule for $name<$($parameter),*> {
            type Item = $item;

            #[inline(always)]
            fn apply($left: $item, $right: $item) -> $item {
                $result
            }
        }
    )*};
}

rules! {
    Sum<T: Number> on T = |left, right| left.plus(right);
    Prod<T: Number> on T = |left, right| left.times(right);
    ComplexProd<T: Real> on [T; 2] = |left, right| T::complex_times(left, right);
    Min<T: Number> on T = |left, right| left.least(right);
    Max<T: Number> on T = |left, right| left.greatest(right);
    Land<T: Number> on T = |left, right| truth(left.is_true() & right.is_true());
    Lor<T: Number> on T = |left, right| truth(left.is_true() | right.is_true());
    Lxor<T: Number> on T = |left, right| truth(left.is_true() ^ right.is_true());
    Band<> on u8 = |left, right| left & right;
    Bor<> on u8 = |left, right| left | right;
    Bxor<> on u8 = |left, right| left ^ right;
    Minloc<V: Number, I: Number> on Pair<V, I> = |left, right| located(left, right, V::least, V::is_below);
    Maxloc<V: Number, I: Number> on Pair<V, I> = |left, right| located(left, right, V::greatest, is_above);
}

#[inline(always)]
fn truth<T: Number>(is_true: bool) -> T {
    if is_true { T::ONE } else { T::ZERO }
}

/// A pair as it is packed.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Pair<V: Copy, I: Copy> {
    value: V,
    index: I,
}

#[inline(always)]
fn is_above<V: Number>(value: V, other: V) -> bool {
    other.is_below(value)
}

/// The better value with its index. A NaN beats any number, and a tie goes to the lower index.
#[inline(always)]
fn located<V: Number, I: Number>(
    left: Pair<V, I>,
    right: Pair<V, I>,
    better: impl Fn(V, V) -> V,
    is_better: impl Fn(V, V) -> bool,
) -> Pair<V, I> {
    let beats = |value: V, other: V| is_better(value, other) | (value.is_nan() & !other.is_nan());
    // Which side wins is as good as random, so a branch would often be mispredicted.
    let index =
        std::hint::select_unpredictable(beats(right.value, left.value), right.index, left.index.least(right.index));
    let index = std::hint::select_unpredictable(beats(left.value, right.value), left.index, index);
    Pair { value: better(left.value, right.value), index }
}
