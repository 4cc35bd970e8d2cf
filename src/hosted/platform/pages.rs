//! Memory straight from the system.

use core::ptr::NonNull;

use super::Platform;
use crate::hosted::error::Error;

/// Zero, aligned, and resident only once it is touched.
pub struct Pages {
    platform: &'static dyn Platform,
    start: NonNull<u8>,
    len: usize,
}

// SAFETY: this only owns the mapping; whoever uses the pointer answers for the accesses.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub fn new(platform: &'static dyn Platform, len: usize) -> Result<Self, Error> {
        let start = platform.map(len).ok_or_else(|| Error::last("get memory for the profiler"))?;
        Ok(Self { platform, start, len })
    }

    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    pub fn len(&self) -> usize {
        self.len
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe { self.platform.unmap(self.start, self.len) };
    }
}
