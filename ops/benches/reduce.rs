//! The bandwidth of the reductions beside that of a plain streaming loop: `make bench-reduce`.

use std::hint::black_box;
use std::time::Instant;

use oxcoll_dte::{Element, View};
use oxcoll_ops::{Op, Reduction};

/// Bytes of one operand: for the first-level cache, the second, and memory.
const SIZES: [(&str, usize); 3] = [("7.5 KiB", 7680), ("120 KiB", 120 << 10), ("60 MiB", 60 << 20)];
const CASES: [(Op, Element); 20] = [
    (Op::Sum, Element::F64),
    (Op::Sum, Element::F32),
    (Op::Sum, Element::I64),
    (Op::Sum, Element::I32),
    (Op::Sum, Element::I8),
    (Op::Prod, Element::F64),
    (Op::Prod, Element::I32),
    (Op::Max, Element::F64),
    (Op::Min, Element::F32),
    (Op::Max, Element::I32),
    (Op::Min, Element::U64),
    (Op::Land, Element::Logical32),
    (Op::Bxor, Element::Byte),
    (Op::Sum, Element::ComplexF64),
    (Op::Prod, Element::ComplexF64),
    (Op::Maxloc, Element::I32Int),
    (Op::Minloc, Element::F64Int),
    (Op::Sum, Element::F16),
    (Op::Sum, Element::X87),
    (Op::Sum, Element::F128),
];

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([u64; 8]);

fn words(lines: &mut [Line]) -> &mut [u64] {
    // SAFETY: a line is eight words and no padding.
    unsafe { std::slice::from_raw_parts_mut((&raw mut (*lines.as_mut_ptr()).0).cast(), lines.len() * 8) }
}

fn view(words: &mut [u64]) -> View<'_> {
    // SAFETY: the words are borrowed for as long as the view lives.
    unsafe { View::contiguous(words.as_mut_ptr().cast(), size_of_val(words)) }
}

/// The least that any reduction does: two loads and a store. Without `into`, the result replaces `right`.
#[inline(always)]
fn plain_loop(into: Option<&mut [u64]>, left: &[u64], right: &mut [u64]) {
    match into {
        Some(into) => into.iter_mut().zip(left).zip(right).for_each(|((into, left), right)| *into = left & *right),
        None => right.iter_mut().zip(left).for_each(|(right, left)| *right &= left),
    }
}

/// As `-O3 -march=native` would compile it.
fn widest_plain_loop(into: Option<&mut [u64]>, left: &[u64], right: &mut [u64]) {
    macro_rules! where_present {
        ($feature:tt) => {
            #[cfg(target_arch = "x86_64")]
            if std::arch::is_x86_feature_detected!($feature) {
                #[target_feature(enable = $feature)]
                fn compiled(into: Option<&mut [u64]>, left: &[u64], right: &mut [u64]) {
                    plain_loop(into, left, right);
                }
                // SAFETY: the processor has the feature.
                return unsafe { compiled(into, left, right) };
            }
        };
    }
    where_present!("avx512f");
    where_present!("avx2");
    plain_loop(into, left, right);
}

fn seconds_a_pass(passes: usize, mut pass: impl FnMut()) -> f64 {
    let start = Instant::now();
    (0..passes).for_each(|_| pass());
    start.elapsed().as_secs_f64() / passes as f64
}

/// The best times of the reduction and of the plain loop, taken in turn.
fn measure(reduction: Reduction, [into, left, right]: [&mut [u64]; 3], in_place: bool) -> (f64, f64) {
    // Ordinary numbers in every format, since denormal ones are slow on some processors.
    const NEAR_ONE: u64 = 0xbff0_3c00_3f80_3fff;
    let passes = ((2 << 20) / size_of_val(left)).max(1);
    let (mut ours, mut plain) = (f64::MAX, f64::MAX);
    for _ in 0..if passes > 1 { 51 } else { 5 } {
        left.fill(NEAR_ONE);
        right.fill(NEAR_ONE);
        let views = [view(into), view(left), view(right)];
        let target = views[if in_place { 2 } else { 0 }];
        ours = ours.min(seconds_a_pass(passes, || black_box(&reduction).combine(target, views[1], views[2])));
        let pass = || widest_plain_loop((!in_place).then_some(&mut *into), black_box(&*left), black_box(&mut *right));
        plain = plain.min(seconds_a_pass(passes, pass));
    }
    (ours, plain)
}

fn main() {
    let largest = SIZES[SIZES.len() - 1].1;
    let mut buffers = [(); 3].map(|()| vec![Line([1; 8]); largest / size_of::<Line>()]);
    println!("GB/s of results, and that as a share of a plain loop's.");
    for (form, in_place) in [("b = a op b", true), ("c = a op b", false)] {
        println!("\n{form:20}{}", SIZES.map(|(name, _)| format!("{name:>16}")).concat());
        for (op, element) in CASES {
            let Some(reduction) = Reduction::builtin(op, element) else { continue };
            let cells = SIZES.map(|(_, bytes)| {
                let operands = buffers.each_mut().map(|lines| &mut words(lines)[..bytes / 8]);
                let (ours, plain) = measure(reduction, operands, in_place);
                format!("{:10.1} {:4.0}%", bytes as f64 / ours / 1e9, 100.0 * plain / ours)
            });
            println!("{:20}{}", format!("{} {element:?}", op.name()), cells.concat());
        }
    }
}
