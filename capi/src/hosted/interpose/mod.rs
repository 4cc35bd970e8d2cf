//! The C library's functions that the shared library stands in front of. A static library has none,
//! since there they would replace the originals for good.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;
mod endings;
#[cfg(target_env = "gnu")]
mod heap;
mod threads;

use core::ffi::{CStr, c_void};
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

/// The function that one of ours stands in front of.
struct Original {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Original {
    const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    /// Null if the C library lacks it.
    fn address(&self) -> *mut c_void {
        if self.address.load(Relaxed).is_null() {
            // SAFETY: the name has a terminator. The program must not find our error later.
            unsafe {
                self.address.store(libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()), Relaxed);
                libc::dlerror();
            }
        }
        self.address.load(Relaxed)
    }
}
