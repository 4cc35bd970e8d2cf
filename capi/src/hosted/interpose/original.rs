//! Finding the C library's function behind one of ours.

use core::ffi::{CStr, c_void};
use core::marker::PhantomData;
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

/// `F` is the function's type.
pub struct Original<F>(&'static CStr, AtomicPtr<c_void>, PhantomData<F>);

impl<F> Original<F> {
    /// # Safety
    /// `F` is the type of a pointer to the function of that name.
    pub const unsafe fn new(name: &'static CStr) -> Self {
        Self(name, AtomicPtr::new(ptr::null_mut()), PhantomData)
    }

    /// `None` if the C library lacks it.
    pub fn get(&self) -> Option<F> {
        let Self(name, address, _) = self;
        if address.load(Relaxed).is_null() {
            // SAFETY: the names have terminators. The program must not find our error later.
            unsafe {
                let found = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
                // Before glibc 2.36 that gives the oldest version, whose `posix_spawn` runs any text.
                #[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
                let found = {
                    let of = |version: &CStr| {
                        libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr())
                    };
                    let is_old =
                        name.to_bytes().starts_with(b"posix_spawn") && found == of(c"GLIBC_2.2.5");
                    if is_old { of(c"GLIBC_2.15") } else { found }
                };
                address.store(found, Relaxed);
                libc::dlerror();
            }
        }
        self.found()
    }

    /// `None` also if it has not been looked for.
    pub fn found(&self) -> Option<F> {
        let address = self.1.load(Relaxed);
        // SAFETY: `new` was promised that this is its type.
        (!address.is_null()).then(|| unsafe { core::mem::transmute_copy(&address) })
    }
}

/// Defines functions that stand in front of the C library's. In each body, which is `unsafe`, the
/// name before it is the original. Where the C library lacks that, the result is `$missing`.
macro_rules! stand_in {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty, else $missing:expr,
       |$original:ident| $body:expr;)*) => {$(
        #[unsafe(no_mangle)]
        #[allow(unreachable_code, unused_unsafe, reason = "it depends on the body")]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            type Function = unsafe extern "C-unwind" fn($($type),*) -> $result;
            const NAME: &[u8] = concat!(stringify!($name), "\0").as_bytes();
            // SAFETY: the name has one terminator, and the original has the type of its stand-in.
            static ORIGINAL: $crate::hosted::interpose::original::Original<Function> = unsafe {
                let name = core::ffi::CStr::from_bytes_with_nul_unchecked(NAME);
                $crate::hosted::interpose::original::Original::new(name)
            };
            /// `dlsym` is safe neither in a signal handler nor in a child of `vfork`.
            #[used]
            #[unsafe(link_section = ".init_array")]
            static ON_LOAD: extern "C" fn() = {
                extern "C" fn find() {
                    ORIGINAL.get();
                }
                find
            };
            // SAFETY: the caller vouches for the arguments as it would to the original.
            unsafe {
                let Some($original) = ORIGINAL.get() else { return $missing };
                $body
            }
        }
    )*};
}
pub(super) use stand_in;
