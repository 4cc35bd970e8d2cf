//! What a session needs of a system, beyond the platform's calls.

use core::ffi::CStr;
use core::fmt::{self, Write as _};
use core::time::Duration;
use std::boxed::Box;
use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use crate::hosted::capture::Recorder;
use crate::hosted::error::Error;
use crate::hosted::internals::SystemKind;
use crate::hosted::modules::LibraryFinder;
use crate::hosted::platform::{Copied, Platform, SampleSource, Source};

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "suspension has no settings"))]
pub struct SourceSettings {
    pub source: Source,
    /// The signal that the user chose.
    pub signal: Option<i32>,
}

/// What a system calls when something happens to the process. All are safe in a signal handler.
pub struct Hooks {
    /// Completes the profile of a process that is about to end, waiting at most this long. It is
    /// told whether the process was interrupted, and does not end by its own choice.
    pub complete: fn(Duration, bool),
    /// The thread that started the profiler has ended, so the profiler's own could become the last.
    pub starter_ended: fn(),
    /// In a forked child, which has none of the profiler's threads.
    #[cfg_attr(windows, allow(dead_code, reason = "Windows has no `fork`"))]
    pub forked: unsafe fn(),
}

/// Set before [`System::install`].
pub static HOOKS: OnceLock<Hooks> = OnceLock::new();

/// A process's files and its last error, which Linux and macOS have in common.
pub trait Process {
    /// Takes a regular file for this process. False if another one is profiling into it.
    fn claim_file(file: &File) -> bool;
    /// Writes to `file`, which is at `path` and was opened for appending.
    fn keep_file(file: File, path: &Path) -> Box<dyn io::Write + Send>;
    /// Opens a pipe or a device. Where it would wait for a reader, its writes give `WouldBlock`.
    fn open_stream(path: &Path) -> io::Result<Box<dyn io::Write + Send>>;

    /// Safe in a signal handler, as are those below.
    fn keeping_errno<T>(work: impl FnOnce() -> T) -> T;
    /// Writes nothing if the program has since put another file in its place.
    fn write_to_stderr(bytes: &[u8]);

    /// Tells the user something, in one line.
    fn say(message: fmt::Arguments<'_>) {
        let mut line = heapless::String::<2048>::new();
        if writeln!(line, "tickprof: {message}").is_err() {
            line.pop();
            let _ = line.push('\n');
        }
        Self::write_to_stderr(line.as_bytes());
    }
}

pub trait System: Platform + Process {
    const KIND: SystemKind;

    type Source: SampleSource;

    /// Has the system call [`HOOKS`] from now on. They do nothing without a profiler.
    fn install(flush_on_signals: bool) -> Result<(), Error>;

    /// Starts a thread that is given none of the program's signals, and keeps up with busy ones.
    fn spawn(name: &'static CStr, work: Box<dyn FnOnce() + Send>) -> io::Result<()>;

    /// Copies the calling thread's stack from `sp` up. Safe in a signal handler.
    ///
    /// # Safety
    /// `sp` is a stack pointer of the calling thread, in a frame that has not returned.
    unsafe fn copy_own_stack(sp: usize, room: &mut [u8]) -> Copied;

    /// Called on the profiler thread, which the source then lives on.
    fn open_source(
        recorder: Arc<Recorder>,
        settings: SourceSettings,
    ) -> Result<Self::Source, Error>;

    fn library_finder() -> Box<dyn LibraryFinder>;

    /// Where none is used, a program can name one for Linux and still run.
    fn parse_signal(_setting: &'static str, _text: &str) -> Result<i32, Error> {
        Ok(0)
    }

    /// The signal that samples come by now, if they do.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux preloads threads"))]
    fn sampling_signal() -> Option<i32> {
        None
    }
}
