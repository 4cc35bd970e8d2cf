//! The text of each command.

mod calls;
pub mod diff;
mod diff_counts;
pub mod diff_json;
pub mod events;
pub mod header;
pub mod info;
mod programs;
pub mod report;
mod rows;
pub mod snapshots;
pub mod source;
pub mod top;
