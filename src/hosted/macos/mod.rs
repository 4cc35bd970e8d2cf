//! macOS: `thread_suspend`, `thread_get_state` and `thread_resume`. No signal is sent.

mod image;
mod kernel;
mod libraries;
mod system;
mod threads;

pub(super) use image::Layout;
pub(super) use system::{
    System, become_profiler_thread, keep_pages_small, keeping_errno, name_own_thread,
};
pub(super) use threads::{
    SessionState, Thread, ThreadFinder, clock_quantum, copy_own_stack, open_thread, own_cpu_time,
    place,
};

use super::settings::Settings;
pub(super) use super::suspend::images::{LibraryFinder, library_path};
pub(super) use super::suspend::sampling::{
    Chooser, ThreadState, check_health, check_thread, choose_signal,
};
pub(super) use super::unix::{
    OutputFile, Pages, claim_file, process_cpu_time, without_interference, write_to_stderr,
};
use super::{Error, unix};
use crate::{Registers, StackReader, format};

pub(super) const SYSTEM: format::System = format::System::MacOs;

pub(super) fn install(settings: &Settings) -> Result<(), Error> {
    unix::install(settings)?;
    kernel::bind_now();
    threads::prepare();
    libraries::install();
    Ok(())
}

/// Frame pointers lead through a signal's frame, to the caller of what was interrupted.
pub(super) fn interrupted_by_signal(_: usize, _: usize, _: &impl StackReader) -> Option<Registers> {
    None
}
