//! Translates whatever a host might describe. No input may panic, and a type that translates must be consistent: its
//! runs lie inside its true bounds, and its kernels move just the bytes that its runs name.
#![no_main]

use libfuzzer_sys::arbitrary::{Result, Unstructured};
use libfuzzer_sys::fuzz_target;
use oxcoll_dte::{Class, Combiner, Contents, Datatype, Description, TypeSource, Untranslatable, View, translate};

const MOST_TYPES: usize = 10;
const WINDOW: usize = 2048;

struct Entry {
    combiner: Combiner,
    class: Class,
    /// Size, lb, extent, true lb and true extent.
    bounds: [i64; 5],
    integers: Vec<i32>,
    wide: Vec<i64>,
    is_large: bool,
    types: Vec<usize>,
}

struct Host(Vec<Entry>);

impl TypeSource for Host {
    type Description<'s> = &'s Entry;

    fn describe(&self, handle: usize) -> Option<&Entry> {
        self.0.get(handle)
    }
}

impl Description for &Entry {
    fn contents(&self) -> Contents<'_> {
        let Entry { combiner, class, bounds: [size, lb, extent, true_lb, true_extent], .. } = **self;
        let (integers, types) = (&self.integers[..], &self.types[..]);
        let (addresses, large_counts) =
            if self.is_large { (&[][..], &self.wide[..]) } else { (&self.wide[..], &[][..]) };
        Contents { combiner, class, size, lb, extent, true_lb, true_extent, integers, addresses, large_counts, types }
    }
}

/// Mostly small, sometimes near a power of two, sometimes anything.
fn number(input: &mut Unstructured) -> Result<i64> {
    Ok(match input.arbitrary::<u8>()? {
        tiny @ ..160 => tiny as i64 % 10 - 1,
        small @ 160..224 => (small as i64 - 170) * 4,
        224..248 => (1i64 << input.int_in_range(0..=63)?).wrapping_add(input.int_in_range(-2..=2)?),
        248..252 => (-1i64 << input.int_in_range(0..=63)?).wrapping_add(input.int_in_range(-2..=2)?),
        _ => input.arbitrary()?,
    })
}

fn list<T>(input: &mut Unstructured, most: usize, item: impl Fn(&mut Unstructured) -> Result<T>) -> Result<Vec<T>> {
    (0..input.int_in_range(0..=most)?).map(|_| item(input)).collect()
}

fn entry(input: &mut Unstructured, handle: usize) -> Result<Entry> {
    Ok(Entry {
        combiner: Combiner::from_code(input.int_in_range(0..=13)?).unwrap(),
        class: Class::from_code(input.int_in_range(0..=13)?).unwrap(),
        bounds: [number(input)?, number(input)?, number(input)?, number(input)?, number(input)?],
        integers: list(input, 40, |input| Ok(number(input)? as i32))?,
        wide: list(input, 40, number)?,
        is_large: input.arbitrary()?,
        types: list(input, 6, |input| input.int_in_range(0..=handle.saturating_sub(1)))?,
    })
}

fn check(datatype: &Datatype, input: &mut Unstructured) -> Result<()> {
    let count = input.int_in_range(1..=40)?;
    let Some(bytes) = datatype.size().checked_mul(count).filter(|&bytes| bytes > 0) else { return Ok(()) };
    let offset = input.int_in_range(0..=bytes - 1)?;
    // SAFETY: a window is copied only at an address where `memory` covers its runs.
    let window = |address, count| unsafe { View::new(address, datatype, count) };
    let piece = |address| window(address, count).slice(offset, WINDOW.min(bytes - offset));

    let item = window(std::ptr::null_mut(), 1);
    let start = offset % item.len();
    let (low, high) = (datatype.true_lb(), datatype.true_lb() + datatype.true_extent());
    for (at, len) in item.slice(start, WINDOW.min(item.len() - start)).runs() {
        assert!(low <= at as i64 && at as i64 + len as i64 <= high, "{datatype:?}");
    }

    let runs = piece(std::ptr::null_mut()).runs();
    let places: Vec<i64> = runs.flat_map(|(at, len)| (0..len).map(move |i| at.wrapping_add(i) as i64)).collect();
    assert_eq!(places.len(), WINDOW.min(bytes - offset));
    let (&lowest, &highest) = (places.iter().min().unwrap(), places.iter().max().unwrap());
    let Some(reach @ ..0x10000) = highest.checked_sub(lowest) else { return Ok(()) };
    let mut memory: Vec<u8> = (0..=reach).map(|i| (i % 251) as u8).collect();
    let mut packed = vec![0; places.len()];
    piece(memory.as_mut_ptr().wrapping_sub(lowest as usize)).pack(&mut packed);
    assert!(places.iter().map(|at| ((at - lowest) % 251) as u8).eq(packed.iter().copied()), "{datatype:?}");

    let (mut unpacked, mut expected) = (vec![0xFF; memory.len()], vec![0xFF; memory.len()]);
    piece(unpacked.as_mut_ptr().wrapping_sub(lowest as usize)).unpack(&packed);
    places.iter().zip(packed).for_each(|(at, byte)| expected[(at - lowest) as usize] = byte);
    assert!(unpacked == expected, "{datatype:?}");
    Ok(())
}

fn run(input: &mut Unstructured) -> Result<()> {
    let mut host = Host(Vec::new());
    while host.0.len() < MOST_TYPES && !input.is_empty() {
        let handle = host.0.len();
        host.0.push(entry(input, handle)?);
        let mut translated = translate(&host, handle);
        // The right size is too hard to guess, and without it nothing would nest.
        if let Err(Untranslatable::SizeMismatch { constructor, .. }) = translated {
            host.0[handle].bounds[0] = constructor as i64;
            translated = translate(&host, handle);
        }
        match translated {
            Ok(datatype) => check(&datatype, input)?,
            Err(_) => drop(host.0.pop()),
        }
    }
    Ok(())
}

fuzz_target!(|bytes: &[u8]| {
    // An error only says that the input ran out.
    let _ = run(&mut Unstructured::new(bytes));
});
