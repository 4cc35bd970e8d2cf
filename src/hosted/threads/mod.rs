//! The profiler thread: finding, naming and retiring threads, and having a source sample them.

mod job;
mod registry;
mod schedule;
mod search;
mod snapshot;

pub use job::Job;
pub use schedule::{Schedule, ScheduleControl};
