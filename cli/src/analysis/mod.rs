//! Filters, groups, tables, diffs and warnings: data in, data out.

mod activity;
pub mod advice;
pub mod appearance;
pub mod build;
pub mod calls;
pub mod diff;
pub mod events;
pub mod filter;
pub mod flame;
pub mod flat;
pub mod group;
pub mod left_out;
mod missed_ticks;
pub mod origin;
mod pattern;
pub mod plumbing;
pub mod report;
pub mod rows;
pub mod short_names;
pub mod snapshots;
pub mod source;
mod tree;
pub mod warnings;
