//! Memory straight from the system: zero, aligned, and resident only once it is touched.

use crate::hosted::{Error, os};

pub(in crate::hosted) struct Pages {
    start: *mut u8,
    len: usize,
}

// SAFETY: this only owns the mapping; whoever uses the pointer answers for the accesses.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub(in crate::hosted) fn new(len: usize) -> Result<Self, Error> {
        let (access, kind) = (
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE,
        );
        // SAFETY: asks for a new mapping, anywhere.
        let start = unsafe { libc::mmap(core::ptr::null_mut(), len, access, kind, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(Error::last("get memory for the profiler"));
        }
        let pages = Self { start: start.cast(), len };
        os::keep_pages_small(&pages);
        Ok(pages)
    }

    pub(in crate::hosted) fn start(&self) -> *mut u8 {
        self.start
    }

    pub(in crate::hosted) fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { libc::munmap(self.start.cast(), self.len) };
    }
}
