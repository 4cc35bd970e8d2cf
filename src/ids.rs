//! Small types that keep threads, times and names apart.

use core::num::NonZeroUsize;

/// Whatever number the system knows a thread by: an index, an id or an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct ThreadId(pub usize);

impl From<usize> for ThreadId {
    #[inline]
    fn from(id: usize) -> Self {
        Self(id)
    }
}

/// A reading of a monotonic clock, in nanoseconds since any fixed moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct Nanos(pub u64);

/// Text that [`Profiler::name`](crate::Profiler::name) has stored, for labels and phases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Name(pub(crate) NonZeroUsize);

impl Name {
    /// The name as a number that is never zero, to keep in an atomic or pass through C.
    #[inline]
    pub const fn to_raw(self) -> usize {
        self.0.get()
    }

    /// The reverse of [`to_raw`](Self::to_raw); zero gives `None`.
    #[inline]
    pub const fn from_raw(raw: usize) -> Option<Self> {
        match NonZeroUsize::new(raw) {
            Some(id) => Some(Self(id)),
            None => None,
        }
    }
}

/// A state of the program, such as "collecting garbage", and what becomes of samples taken in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Phase {
    name: Name,
    dropped: bool,
}

impl Phase {
    /// Samples in this phase are kept, and carry its name.
    pub const fn flagged(name: Name) -> Self {
        Self { name, dropped: false }
    }

    /// Samples in this phase are dropped and counted, and their stacks are not walked.
    pub const fn dropped(name: Name) -> Self {
        Self { name, dropped: true }
    }

    /// The phase as a number that is never zero, to keep in an atomic or pass through C.
    #[inline]
    pub const fn to_raw(self) -> usize {
        self.name.to_raw() << 1 | self.dropped as usize
    }

    /// The reverse of [`to_raw`](Self::to_raw); zero gives `None`.
    #[inline]
    pub const fn from_raw(raw: usize) -> Option<Self> {
        match Name::from_raw(raw >> 1) {
            Some(name) => Some(Self { name, dropped: raw & 1 != 0 }),
            None => None,
        }
    }

    #[inline]
    pub(crate) fn name(self) -> Name {
        self.name
    }

    #[inline]
    pub(crate) fn is_dropped(self) -> bool {
        self.dropped
    }
}
