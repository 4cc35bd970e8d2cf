//! A profiler's memory: one run of atomic words with no pointers in it, all zero before `init`.
//!
//! ```text
//! header, lane states | event queue | name queue | lane 0's blocks | lane 1's blocks | …
//! ```
//!
//! A lane is the store of one CPU, for time or for allocations. Every page starts with a tag, so
//! that the pages can be found and put in order in an image of physical memory.

mod counted;
mod header;
mod lane;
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

pub(crate) use counted::link_tables;
pub(crate) use header::{Header, Progress};
pub(crate) use lane::{Lane, Tally};
#[cfg(feature = "decode")]
pub(crate) use layout::{LAYOUT_VERSION, TAG_WORDS, tag};
pub(crate) use layout::{Layout, PAGE};
pub(crate) use queue::Queue;
pub(crate) use reader::{Cursor, Reading};
pub(crate) use record::describe;
pub(crate) use threads::{Interest, ThreadChange};

/// What is being sampled. Each has its own lanes and its own counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stream {
    Time,
    Allocations,
}
