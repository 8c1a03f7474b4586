//! Walks a host's constructor tree.

mod arguments;

use std::collections::HashMap;

use crate::datatype::Datatype;
use crate::element::Class;
use crate::error::{Budget, MAX_NESTING, MAX_TYPES, Result, Untranslatable};

/// The constructor that made a type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    Named,
    Dup,
    Contiguous,
    Vector,
    Hvector,
    Indexed,
    Hindexed,
    IndexedBlock,
    HindexedBlock,
    Struct,
    Subarray,
    Darray,
    Resized,
    /// A type without a constructor tree.
    Opaque,
}

impl Combiner {
    /// The combiner of an `OXCOLL_COMBINER_*` number.
    pub fn from_code(code: u32) -> Option<Combiner> {
        use Combiner::*;
        const BY_CODE: [Combiner; 14] = [
            Named,
            Dup,
            Contiguous,
            Vector,
            Hvector,
            Indexed,
            Hindexed,
            IndexedBlock,
            HindexedBlock,
            Struct,
            Subarray,
            Darray,
            Resized,
            Opaque,
        ];
        BY_CODE.get(code as usize).copied()
    }
}

/// One level of a datatype, as `MPI_Type_get_contents` and the host's queries of size and bounds give it.
///
/// Orders and distributions are the numbers of `oxcoll.h`, not the host's.
#[derive(Clone, Copy, Debug)]
pub struct Contents<'a> {
    pub combiner: Combiner,
    /// Read only for a named type.
    pub class: Class,
    pub size: i64,
    pub lb: i64,
    pub extent: i64,
    pub true_lb: i64,
    pub true_extent: i64,
    pub integers: &'a [i32],
    pub addresses: &'a [i64],
    /// Empty unless a large-count constructor made the type.
    pub large_counts: &'a [i64],
    pub types: &'a [usize],
}

/// The host, as far as it knows datatypes.
pub trait TypeSource {
    /// The inner handles stay valid until this is dropped.
    type Description<'s>: Description
    where
        Self: 's;

    /// `None` for a null or invalid handle.
    fn describe(&self, handle: usize) -> Option<Self::Description<'_>>;
}

pub trait Description {
    fn contents(&self) -> Contents<'_>;
}

/// A type whose inner types are being translated.
struct Pending {
    handle: usize,
    /// Its place in `Held`.
    description: usize,
    /// The places in `Translation::done` of its inner types so far.
    inner: Vec<u32>,
}

/// Every description, kept to the end: a freed handle could come back as another type, and be taken for the first.
struct Held<D>(Vec<D>);

impl<D> Drop for Held<D> {
    /// Inner types go before the descriptions that own their handles.
    fn drop(&mut self) {
        while self.0.pop().is_some() {}
    }
}

/// Builds the descriptor of a host's type. A type that is used several times is translated once.
pub fn translate(source: &impl TypeSource, handle: usize) -> Result<Datatype> {
    let mut budget = Budget::new();
    let mut held = Held(Vec::new());
    let mut done: Vec<Datatype> = Vec::new();
    let mut places: HashMap<usize, u32> = HashMap::new();
    // The walk keeps its own stack, so that no depth can overflow the thread's.
    let mut stack: Vec<Pending> = Vec::new();
    let mut next = handle;
    loop {
        if stack.len() > MAX_NESTING {
            return Err(Untranslatable::TooDeep);
        }
        if held.0.len() == MAX_TYPES {
            return Err(Untranslatable::TooManyTypes);
        }
        let unknown = if stack.is_empty() { Untranslatable::InvalidHandle } else { Untranslatable::Opaque };
        stack.push(Pending { handle: next, description: held.0.len(), inner: Vec::new() });
        held.0.push(source.describe(next).ok_or(unknown)?);

        next = 'finish: loop {
            let pending = stack.last_mut().expect("the walk ends with its outermost type");
            let contents = held.0[pending.description].contents();
            let mut previous = None;
            for &handle in &contents.types[pending.inner.len()..] {
                // Long structs repeat their members, and this spares them the hashing.
                let known = previous.filter(|&(known, _)| known == handle).map(|(_, place)| place);
                let Some(place) = known.or_else(|| places.get(&handle).copied()) else { break 'finish handle };
                pending.inner.push(place);
                previous = Some((handle, place));
            }
            let inner = pending.inner.iter().map(|&place| &done[place as usize]);
            let datatype = build(&contents, inner, &mut budget)?;
            let handle = pending.handle;
            stack.pop();
            if stack.is_empty() {
                return Ok(datatype);
            }
            places.insert(handle, done.len() as u32);
            done.push(datatype);
        };
    }
}

fn build<'a>(
    contents: &Contents,
    inner: impl ExactSizeIterator<Item = &'a Datatype>,
    budget: &mut Budget,
) -> Result<Datatype> {
    let datatype = arguments::construct(contents, inner, budget)?;
    if datatype.size() as i64 != contents.size {
        return Err(Untranslatable::SizeMismatch { host: contents.size, constructor: datatype.size() });
    }
    datatype.with_host_bounds(contents.lb, contents.extent, contents.true_lb, contents.true_extent)
}
