//! Filters, groups, tables, diffs and warnings: data in, data out.

pub mod build;
pub mod diff;
mod emulator;
pub mod events;
pub mod filter;
mod findings;
pub mod flat;
pub mod group;
pub mod left_out;
pub mod missed;
pub mod neighbours;
pub mod pairing;
mod pattern;
pub mod plumbing;
pub mod report;
pub mod rows;
pub mod snapshots;
pub mod source;
mod tree;
pub mod warnings;
