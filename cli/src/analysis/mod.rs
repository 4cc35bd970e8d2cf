//! Filters, groups, tables, diffs and warnings: data in, data out.

mod activity;
pub mod advice;
pub mod appearance;
pub mod assembly;
pub mod build;
pub mod built_first;
pub mod calls;
pub mod code_owner;
pub mod diff;
pub mod events;
pub mod filter;
pub mod flame;
pub mod flat;
pub mod group;
mod missed_ticks;
mod pattern;
pub mod plumbing;
pub mod report;
pub mod rows;
pub mod short_names;
pub mod snapshots;
pub mod source;
pub mod spots;
pub mod times;
mod tree;
pub mod warnings;
