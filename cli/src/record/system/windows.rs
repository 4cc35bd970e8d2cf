//! Windows gives Ctrl-C to every process of a console, and has no other signal to pass on.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use signal_hook::consts::SIGINT;

#[derive(Clone)]
pub struct Signals {
    asked_to_stop: Arc<AtomicBool>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let asked_to_stop = Arc::default();
        signal_hook::flag::register(SIGINT, Arc::clone(&asked_to_stop))?;
        Ok(Self { asked_to_stop })
    }

    /// Ctrl-C is never left ignored here.
    pub fn stop_on_any_interrupt(&self) -> io::Result<()> {
        Ok(())
    }

    /// Whether Ctrl-C was pressed.
    pub fn asked_to_stop(&self) -> bool {
        self.asked_to_stop.load(SeqCst)
    }

    pub fn pass_on_to(&self, _: Option<u32>) {}

    pub fn begin_saving(&self) {}
}

/// A console has no job control.
pub struct Job;

impl Job {
    pub fn new() -> Self {
        Self
    }

    pub fn follow(&mut self, _: u32) {}

    pub fn end(&mut self, _: bool) {}
}

/// Only the command itself is known here, through its handle.
pub mod process {
    use std::process::{Command, ExitCode, ExitStatus};
    use std::time::Duration;

    pub fn end_with_this_thread(_: &mut Command) {}

    /// Any may be.
    pub fn is_alive(_: u32) -> bool {
        true
    }

    pub fn family(_: u32) -> Vec<u32> {
        Vec::new()
    }

    pub fn ask_to_end(_: u32) {}

    pub fn kill(_: u32) {}

    pub fn cpu_time_of_children() -> Option<Duration> {
        None
    }

    /// An `ExitCode` has only eight of its 32 bits.
    pub fn end_like(status: ExitStatus) -> ExitCode {
        std::process::exit(status.code().unwrap_or(1))
    }
}

pub mod terminal {
    pub fn takes_a_title() -> bool {
        false
    }

    pub fn line_end() -> &'static str {
        "\n"
    }
}
