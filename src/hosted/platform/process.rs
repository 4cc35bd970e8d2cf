//! What a process has as a whole: its CPU time, its memory and its files.

use core::ptr::NonNull;
use std::boxed::Box;
use std::fs::File;
use std::io;
use std::path::Path;

/// # Safety
/// `map` gives what it says, since [`Pages`](super::Pages) hands that out as it is.
pub unsafe trait Process {
    fn process_cpu_time(&self) -> u64;

    /// `len` new bytes that are zero, aligned to a page, and resident only once they are touched.
    fn map(&self, len: usize) -> Option<NonNull<u8>>;
    /// # Safety
    /// This is all of what `map` gave, and it is not used again.
    unsafe fn unmap(&self, start: NonNull<u8>, len: usize);

    /// Writes nothing if the program has since put another file in its place. Safe in a signal handler.
    fn write_to_stderr(&self, bytes: &[u8]);
    /// Takes a regular file for this process. False if another one is profiling into it.
    fn claim_file(&self, file: &File) -> bool;
    /// Writes to `file`, which is at `path` and was opened for appending.
    fn keep_file(&self, file: File, path: &Path) -> Box<dyn io::Write + Send>;
    /// Opens a pipe or a device. Where it would wait for a reader, its writes give `WouldBlock`.
    fn open_stream(&self, path: &Path) -> io::Result<Box<dyn io::Write + Send>>;
}
