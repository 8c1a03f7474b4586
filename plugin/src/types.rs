//! The descriptors of the host's datatypes, by handle.

use std::collections::hash_map::Entry;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Arc, OnceLock};

use oxcoll_coll::{Exclusive, Threading};
use oxcoll_dte::{Combiner, Datatype, Description, Element, TypeSource, translate};
use rustc_hash::FxHashMap;

use crate::abi::OXCOLL_ERR_TYPE;
use crate::check::Signature;
use crate::error::{Result, refuse};
use crate::host::{Host, Watch};
use crate::slot::slot_of;

const SLOT_BITS: u32 = 8;
/// No predefined type has more bytes.
const LARGEST_PREDEFINED: usize = 64;

pub struct Type {
    pub handle: usize,
    /// `None` where the host has to pack it.
    pub layout: Option<Datatype>,
    /// What a built-in operation works on, if the type holds just one kind.
    pub element: Option<Element>,
    pub size: usize,
    pub extent: i64,
    pub true_lb: i64,
    pub true_extent: i64,
    pub predefined: bool,
    /// Worked out only for `OXCOLL_CHECK`.
    pub signature: OnceLock<Option<Signature>>,
}

impl Type {
    fn translate(host: &Host, handle: usize) -> Result<Type> {
        let (layout, untranslated) = match translate(host, handle) {
            Ok(layout) => (Some(layout), None),
            Err(why) => (None, Some(why)),
        };
        // Describing a type copies its arrays, so a large one is not described again.
        if let Some(layout) = layout.as_ref().filter(|layout| layout.size() > LARGEST_PREDEFINED) {
            let (size, extent, true_lb, true_extent) =
                (layout.size(), layout.extent(), layout.true_lb(), layout.true_extent());
            let (element, layout) = (layout.element(), Some(layout.clone()));
            return Ok(Type {
                handle,
                layout,
                element,
                size,
                extent,
                true_lb,
                true_extent,
                predefined: false,
                signature: OnceLock::new(),
            });
        }
        let Some(description) = host.describe(handle) else {
            refuse!(OXCOLL_ERR_TYPE, "a datatype is null or not valid");
        };
        let contents = description.contents();
        if let Some(why) = untranslated {
            log::debug!("the host packs a datatype of {} bytes: {why}", contents.size);
        }
        Ok(Type {
            handle,
            element: layout.as_ref().and_then(Datatype::element),
            layout,
            size: contents.size as usize,
            extent: contents.extent,
            true_lb: contents.true_lb,
            true_extent: contents.true_extent,
            predefined: contents.combiner == Combiner::Named,
            signature: OnceLock::new(),
        })
    }
}

pub struct Types {
    /// Predefined types, which are found without a lock or a reference count.
    slots: [AtomicPtr<Type>; 1 << SLOT_BITS],
    table: Exclusive<FxHashMap<usize, Arc<Type>>>,
}

impl Types {
    pub fn new(threading: &Threading) -> Types {
        Types {
            slots: std::array::from_fn(|_| AtomicPtr::default()),
            table: Exclusive::new(FxHashMap::default(), threading),
        }
    }

    #[inline]
    fn slot(&self, handle: usize) -> &AtomicPtr<Type> {
        &self.slots[slot_of(handle as u64, SLOT_BITS)]
    }

    /// The type, if it is a predefined one that has been used lately.
    #[inline]
    pub fn at_hand(&self, handle: usize) -> Option<&Type> {
        // SAFETY: a slot points to a predefined type, which `table` keeps for good.
        unsafe { self.slot(handle).load(Ordering::Acquire).as_ref() }.filter(|found| found.handle == handle)
    }

    /// The type, translated on its first use.
    pub fn find(&self, host: &Host, handle: usize) -> Result<Arc<Type>> {
        let known = self.table.enter().get(&handle).cloned();
        let found = match known {
            Some(found) => found,
            None => self.learn(host, handle)?,
        };
        if found.predefined {
            self.slot(handle).store(Arc::as_ptr(&found).cast_mut(), Ordering::Release);
        }
        Ok(found)
    }

    #[cold]
    fn learn(&self, host: &Host, handle: usize) -> Result<Arc<Type>> {
        let learnt = Arc::new(Type::translate(host, handle)?);
        match if learnt.predefined { Watch::Watched } else { host.watch(handle) } {
            Watch::Uncommitted => refuse!(OXCOLL_ERR_TYPE, "a datatype has not been committed"),
            Watch::Unwatched => Ok(learnt),
            // Another thread may have been quicker.
            Watch::Watched => Ok(self.table.enter().entry(handle).or_insert(learnt).clone()),
        }
    }

    /// A predefined type keeps its handle for good.
    pub fn forget(&self, handle: usize) {
        if let Entry::Occupied(known) = self.table.enter().entry(handle)
            && !known.get().predefined
        {
            known.remove();
        }
    }
}
