//! The process's CPU time, memory and files.

use core::ptr::{self, NonNull};
use std::boxed::Box;
use std::fs::File;
use std::io;
use std::path::Path;

use super::{KeptFile, file, read_clock, stderr};
use crate::hosted::platform::Process;

/// Linux or macOS.
pub trait Unix {
    /// Advice to the kernel about each new mapping.
    const ADVICE: core::ffi::c_int;
}

// SAFETY: an anonymous mapping is zero and aligned to a page.
unsafe impl<T: Unix> Process for T {
    fn process_cpu_time(&self) -> u64 {
        read_clock(libc::CLOCK_PROCESS_CPUTIME_ID).unwrap_or(0)
    }

    fn map(&self, len: usize) -> Option<NonNull<u8>> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: asks for a new mapping, anywhere.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, access, kind, -1, 0) };
        if start == libc::MAP_FAILED {
            return None;
        }
        // SAFETY: nothing else knows of the mapping yet.
        unsafe { libc::madvise(start, len, T::ADVICE) };
        NonNull::new(start.cast())
    }

    unsafe fn unmap(&self, start: NonNull<u8>, len: usize) {
        // SAFETY: the caller vouches for the range.
        unsafe { libc::munmap(start.as_ptr().cast(), len) };
    }

    fn write_to_stderr(&self, bytes: &[u8]) {
        stderr::write_to_stderr(bytes);
    }

    fn claim_file(&self, file: &File) -> bool {
        file::claim_file(file)
    }

    fn keep_file(&self, file: File, path: &Path) -> Box<dyn io::Write + Send> {
        Box::new(KeptFile::for_appending(file, path))
    }

    fn open_stream(&self, path: &Path) -> io::Result<Box<dyn io::Write + Send>> {
        file::open_stream(path)
    }
}
