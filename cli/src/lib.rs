//! The `tickprof` command as a library, for its tests and fuzzers. Not a stable interface.

#![doc(hidden)]

pub mod symbols;
