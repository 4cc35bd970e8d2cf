pub mod files;
pub mod guard;
mod job;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(not(target_os = "linux"), path = "other.rs")]
mod native;
pub mod process;
mod signals;
pub mod terminal;

pub use job::Job;
pub use signals::Signals;
