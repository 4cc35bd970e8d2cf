//! Windows gives Ctrl-C to every process of a console, and has no other signal to pass on.

use std::io;
use std::process::Command;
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

    pub fn bequeath(&self, _: &mut Command) {}

    pub fn must_end_command(&self) -> bool {
        false
    }

    /// Whether Ctrl-C was pressed.
    pub fn asked_to_stop(&self) -> bool {
        self.asked_to_stop.load(SeqCst)
    }

    pub fn continuations(&self) -> u32 {
        0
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
    use std::process::{ExitCode, ExitStatus};
    use std::time::Duration;

    /// Any may be.
    pub fn is_alive(_: u32) -> bool {
        true
    }

    pub fn family(process: u32) -> Vec<u32> {
        vec![process]
    }

    pub fn end_family(_: u32, _: impl FnMut()) {}

    pub fn wait_for_end(_: u32, _: impl Iterator<Item = ()>, longest: Duration) {
        std::thread::sleep(longest.min(Duration::from_millis(10)));
    }

    pub fn cpu_time_of_children() -> Option<Duration> {
        None
    }

    /// An `ExitCode` has only eight of its 32 bits.
    pub fn end_like(status: ExitStatus) -> ExitCode {
        std::process::exit(status.code().unwrap_or(1))
    }
}

/// A file has the permissions of its folder.
pub mod files {
    use std::fs::{File, Metadata};
    use std::io;
    use std::os::windows::fs::OpenOptionsExt;
    use std::path::Path;

    pub fn create_like(path: &Path, _: &Path) -> io::Result<File> {
        File::create_new(path)
    }

    pub fn restrict(_: &Path, _: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn is_disk(_: &Metadata) -> bool {
        false
    }

    /// A file that goes when this process does.
    pub fn create_transient(path: &Path) -> io::Result<File> {
        const DELETE_ON_CLOSE: u32 = 0x0400_0000;
        File::options().write(true).create_new(true).custom_flags(DELETE_ON_CLOSE).open(path)
    }
}

/// Nothing is done here for a process that is killed.
pub mod guard {
    use std::path::Path;
    use std::process::Command;

    use anyhow::Result;
    use socket2::Socket;

    pub struct Guard;

    impl Guard {
        pub fn of_command(_: &mut Command) -> Result<Self> {
            Ok(Self)
        }

        pub fn of_folder(_: &Path) -> Result<Self> {
            Ok(Self)
        }

        pub fn of_socket(_: &Socket, _: &[u8]) -> Result<Self> {
            Ok(Self)
        }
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
