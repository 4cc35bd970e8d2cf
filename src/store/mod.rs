//! A profiler's memory: one run of atomic words with no pointers in it, all zero before `init`.
//!
//! ```text
//! header, CPU states | event queue | name queue | store 0's blocks | store 1's blocks | …
//! ```
//!
//! Each CPU has a store for samples of time, and may have one for allocations. Every page starts
//! with a tag, so that the pages can be found and put in order in an image of physical memory. A
//! microcontroller's memory is in one piece: it has no pages, and only the first tag.

mod counted;
mod cpu_store;
mod header;
mod layout;
#[cfg(all(loom, test))]
mod models;
mod queue;
mod reader;
mod record;
mod ring;
#[cfg(all(test, not(loom), feature = "decode"))]
mod tests;
mod threads;

pub(crate) use counted::link_counted_ops;
pub(crate) use cpu_store::{Counter, CpuStore};
pub(crate) use header::{Header, Progress, Settings};
#[cfg(any(feature = "decode", all(loom, test)))]
pub(crate) use layout::PAGE;
pub(crate) use layout::{LEAST_WORDS, Layout};
#[cfg(feature = "decode")]
pub(crate) use layout::{PAGED, TAG_WORDS, UNPAGED, tag, widen};
pub(crate) use queue::Queue;
pub(crate) use reader::{Cursor, ReadMode};
pub(crate) use record::describe;
pub(crate) use threads::{ThreadChange, ThreadFilter};

/// What is being sampled. Each has its own stores and its own counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Time,
    Allocations,
}
