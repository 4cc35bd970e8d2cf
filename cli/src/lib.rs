//! The `tickprof` command as a library, for its tests and fuzzers. Not a stable interface.
//!
//! Each layer imports only from those below it:
//!
//! ```text
//! commands   flags and dispatch: the only place that knows clap
//! record     running a program or an emulator
//! render     tables, JSON and exports, from what analysis returns
//! analysis   filters, groups, tables, diffs and warnings: data in, data out
//! symbols    binaries, names and repaired stacks
//! input      logs, dumps and memory images
//! model      dumps, stacks and profiles
//! ```

#![doc(hidden)]

mod analysis;
mod commands;
mod input;
mod model;
mod record;
mod render;
pub mod symbols;

pub use commands::{exercise, main};
pub use model::warning::Warning;

/// Tables that remember their order, so that the same input always gives the same output.
type Map<K, V> = indexmap::IndexMap<K, V, foldhash::fast::RandomState>;
type Set<T> = indexmap::IndexSet<T, foldhash::fast::RandomState>;
