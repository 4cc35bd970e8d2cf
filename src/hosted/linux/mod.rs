//! Linux: futexes, thread-directed signals and per-thread CPU timers.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod cpu_clock;
mod handler;
mod libraries;
mod procfs;
mod stack;
mod system;
mod thread;
mod timer;
mod wall_clock;

use core::sync::atomic::AtomicBool;

pub(super) use arch::interrupted_by_signal;
pub(super) use cpu_clock::check_thread;
pub(super) use handler::{check_health, choose_signal};
pub(super) use libraries::{LibraryFinder, library_path};
pub(super) use procfs::ThreadFinder;
pub(super) use stack::copy_own_stack;
pub(super) use system::{System, keep_pages_small, keeping_errno, name_own_thread};
pub(super) use thread::{ThreadState, cpu_time as own_cpu_time};

use super::session::Session;
use super::settings::Settings;
pub(super) use super::unix::{
    OutputFile, Pages, claim_file, process_cpu_time, without_interference, write_to_stderr,
};
use super::{Clock, Error, unix};
use crate::sampler::thread::Tick;
use crate::{Nanos, format};

pub(super) const SYSTEM: format::System = format::System::Linux;

pub(super) struct SessionState {
    /// The kernel's tick, which is when CPU timers fire.
    jiffy_nanos: u64,
    /// Some thread has run long enough without blocking to be signalled directly.
    has_candidates: AtomicBool,
}

impl SessionState {
    pub(super) fn new() -> Result<Self, Error> {
        libraries::check_loader_after_fork()?;
        let mut tick = unix::timespec(0);
        // SAFETY: `tick` is valid to write.
        if unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut tick) } != 0 {
            return Err(Error::last("read the kernel's tick length"));
        }
        Ok(Self {
            jiffy_nanos: (tick.tv_nsec as u64).max(1_000_000),
            has_candidates: AtomicBool::new(false),
        })
    }
}

pub(super) fn install(settings: &Settings) -> Result<(), Error> {
    stack::prepare();
    handler::install(settings.signal)?;
    unix::install(settings)
}

/// Chooses who is due at each tick. It lives on the profiler thread.
#[allow(clippy::large_enum_variant, reason = "there is one, on a thread that does not allocate")]
pub(super) enum Chooser {
    Cpu(cpu_clock::Chooser),
    Wall(wall_clock::Chooser),
}

impl Chooser {
    pub(super) fn new(session: &'static Session) -> Self {
        system::ask_for_prompt_wakeups();
        procfs::use_own_descriptors();
        match session.settings.clock {
            Clock::Cpu => Self::Cpu(cpu_clock::Chooser::new(session)),
            Clock::Wall => Self::Wall(wall_clock::Chooser::new(session)),
        }
    }

    /// Sampling has started or resumed.
    pub(super) fn wake(&mut self, now: Nanos) {
        match self {
            Self::Cpu(chooser) => chooser.set_timers(),
            Self::Wall(chooser) => chooser.wake(now),
        }
    }

    pub(super) fn ask(&mut self, tick: Tick) {
        match self {
            Self::Cpu(chooser) => chooser.ask(tick),
            Self::Wall(chooser) => chooser.ask(tick),
        }
    }

    pub(super) fn rest(&mut self) {
        if let Self::Cpu(chooser) = self {
            chooser.set_timers();
        }
    }
}
