//! The text of each command.

pub mod diff;
pub mod events;
pub mod header;
pub mod info;
mod neighbours;
pub mod report;
mod rows;
pub mod snapshots;
mod source;
