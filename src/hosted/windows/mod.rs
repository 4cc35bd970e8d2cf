//! Windows: a high-resolution timer, and `SuspendThread`, `GetThreadContext` and `ResumeThread`.

mod clocks;
mod exit;
mod file;
mod finder;
mod image;
mod libraries;
mod memory;
mod ntdll;
mod system;
mod thread;

pub(super) use clocks::{clock_quantum, process_cpu_time};
pub(super) use file::{OutputFile, claim_file, write_to_stderr};
pub(super) use finder::ThreadFinder;
pub(super) use image::Layout;
pub(super) use memory::{Pages, copy_own_stack};
pub(super) use ntdll::place;
pub(super) use system::{System, become_profiler_thread, keeping_errno, name_own_thread};
pub(super) use thread::{Thread, open_thread, own_cpu_time};

use super::Error;
use super::settings::Settings;
pub(super) use super::suspend::images::{LibraryFinder, library_path};
pub(super) use super::suspend::sampling::{
    Chooser, ThreadState, check_health, check_thread, choose_signal,
};
use crate::{Registers, StackReader, format};

pub(super) const SYSTEM: format::System = format::System::Windows;

pub(super) struct SessionState;

impl SessionState {
    pub(super) fn new() -> Result<Self, Error> {
        Ok(Self)
    }
}

/// Sets the hooks that a session needs. They stay, and do nothing without one.
pub(super) fn install(settings: &Settings) -> Result<(), Error> {
    libraries::install()?;
    ntdll::prepare();
    clocks::prepare();
    system::prepare()?;
    finder::notice_end_of_this_thread();
    if settings.flush_on_signals { exit::complete_on_faults() } else { Ok(()) }
}

/// There is no `fork` to keep out.
pub(super) fn without_interference<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// The unwind tables themselves lead through an exception's dispatch.
pub(super) fn interrupted_by_signal(_: usize, _: usize, _: &impl StackReader) -> Option<Registers> {
    None
}
