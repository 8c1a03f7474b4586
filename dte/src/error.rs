//! Why a type has no descriptor, and the limits behind that.

/// The most constructors nested in one another.
pub(crate) const MAX_NESTING: usize = 4096;
/// The most levels of the normal form, which bounds the recursion of the kernels.
pub(crate) const MAX_LEVELS: usize = 256;
/// The most types that the host is asked to describe for one translation.
pub(crate) const MAX_TYPES: usize = 1 << 21;
/// The most memory that the lists of one translation take.
pub(crate) const MAX_MEMORY: usize = 1 << 30;

/// Why a type has no descriptor. Unless the handle is invalid, the host can still pack it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Untranslatable {
    #[error("the host cannot describe the datatype")]
    InvalidHandle,
    #[error("the datatype has a part without a constructor tree")]
    Opaque,
    #[error("the datatype's constructor has {0}")]
    Malformed(&'static str),
    #[error("the datatype's size or bounds do not fit in 64 bits")]
    Overflow,
    #[error("the host gives the datatype {host} bytes, and its constructor {constructor}")]
    SizeMismatch { host: i64, constructor: usize },
    #[error("the datatype nests more than {MAX_NESTING} constructors, or more than {MAX_LEVELS} that do not collapse")]
    TooDeep,
    #[error("the datatype is built from more than {MAX_TYPES} types")]
    TooManyTypes,
    #[error("the datatype's descriptor needs more than {} MiB, or more than is free", MAX_MEMORY >> 20)]
    TooLarge,
}

pub(crate) type Result<T> = std::result::Result<T, Untranslatable>;

/// Arithmetic is done in 128 bits, and comes back through here.
#[inline]
pub(crate) fn narrow(value: i128) -> Result<i64> {
    i64::try_from(value).map_err(|_| Untranslatable::Overflow)
}

/// The memory that a translation may still take.
pub(crate) struct Budget(usize);

impl Budget {
    pub fn new() -> Budget {
        Budget(MAX_MEMORY)
    }

    pub fn spend(&mut self, bytes: usize) -> Result<()> {
        self.0 = self.0.checked_sub(bytes).ok_or(Untranslatable::TooLarge)?;
        Ok(())
    }

    /// An empty vector with room for `capacity` entries.
    pub fn allocate<T>(&mut self, capacity: usize) -> Result<Vec<T>> {
        self.spend(capacity.saturating_mul(size_of::<T>()))?;
        let mut entries = Vec::new();
        entries.try_reserve_exact(capacity).map_err(|_| Untranslatable::TooLarge)?;
        Ok(entries)
    }
}
