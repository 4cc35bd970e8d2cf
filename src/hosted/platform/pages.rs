//! Memory straight from the system.

use core::ptr;

#[cfg(windows)]
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RELEASE, MEM_RESERVE, PAGE_READWRITE, VirtualAlloc, VirtualFree,
};

use crate::hosted::error::Error;

/// Zero, aligned, and resident only once it is touched.
pub struct Pages(*mut [u8]);

// SAFETY: this only owns the mapping; whoever uses the pointer answers for the accesses.
unsafe impl Send for Pages {}
// SAFETY: as above.
unsafe impl Sync for Pages {}

impl Pages {
    pub fn new(len: usize) -> Result<Self, Error> {
        #[cfg(unix)]
        // SAFETY: asks for a new mapping, anywhere.
        let start = unsafe {
            let kind = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
            libc::mmap(ptr::null_mut(), len, libc::PROT_READ | libc::PROT_WRITE, kind, -1, 0)
        };
        #[cfg(windows)]
        // SAFETY: asks for new memory, anywhere.
        let start =
            unsafe { VirtualAlloc(ptr::null(), len, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE) };
        if [0, usize::MAX].contains(&start.addr()) {
            return Err(Error::last("get memory for the profiler"));
        }
        #[cfg(target_os = "linux")]
        // SAFETY: nothing else knows of the mapping yet. A huge page would make 2 MiB resident for one byte.
        let _ = unsafe { libc::madvise(start, len, libc::MADV_NOHUGEPAGE) };
        Ok(Self(ptr::slice_from_raw_parts_mut(start.cast(), len)))
    }

    pub fn bytes(&self) -> *mut [u8] {
        self.0
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the mapping is this value's own.
        unsafe {
            #[cfg(unix)]
            libc::munmap(self.0.cast(), self.0.len());
            #[cfg(windows)]
            VirtualFree(self.0.cast(), 0, MEM_RELEASE);
        }
    }
}
