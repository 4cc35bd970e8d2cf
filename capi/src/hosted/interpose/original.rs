//! Finding the C library's function behind one of ours.

use core::ffi::{CStr, c_void};
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

pub struct Original {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Original {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicPtr::new(ptr::null_mut()) }
    }

    /// Null if the C library lacks it.
    pub fn address(&self) -> *mut c_void {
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
