//! The `tickprof` command as a library, for its tests and fuzzers. Not a stable interface.
//!
//! ```text
//! bytes ─ input ─▶ dumps ─ symbols ─▶ profile ─ filter, group ─▶ views or export ─ print ─▶
//! ```

#![doc(hidden)]

mod commands;
mod export;
mod input;
mod print;
mod profile;
pub mod symbols;
mod views;

pub use commands::{exercise, main};

/// Tables that remember their order, so that the same input always gives the same output.
type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
type Set<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
