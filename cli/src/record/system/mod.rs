//! Signals, processes, files and the terminal, under the same names on each system.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::{Job, Signals, files, guard, process, terminal};
#[cfg(windows)]
pub use windows::{Job, Signals, files, guard, process, terminal};
