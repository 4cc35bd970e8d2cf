//! The library that catches a QEMU which is started by its full path, where nothing else is preloaded.
//!
//! It is loaded into every process of a command, so it has no thread or handler, and needs no other
//! library: it takes the program's own C library, of whatever version. It is for glibc's loader alone.

#![cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
#![cfg_attr(panic = "abort", no_std)]
#![no_builtins]

mod qemu;
mod roots;

use core::ffi::{c_int, c_long};
use core::hint::black_box;
use core::mem::MaybeUninit;

use qemu::Texts;

const READLINKAT: c_long = if cfg!(target_arch = "x86_64") { 267 } else { 78 };

// A program may have no C library, and before glibc 2.34 it may have no `dlsym`.
core::arch::global_asm!(
    ".weak __errno_location, calloc, dlsym, environ, execv, getenv, syscall, unsetenv"
);

unsafe extern "C" {
    fn __errno_location() -> *mut c_int;
    fn syscall(number: c_long, ...) -> c_long;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn(c_int, Texts) = on_load;

/// # Safety
/// These are the program's arguments, and no other thread runs yet.
unsafe extern "C" fn on_load(count: c_int, arguments: Texts) {
    if !exists(syscall as *const ()) {
        return;
    }
    roots::prepare();
    let mut room: MaybeUninit<[u8; 4096]> = MaybeUninit::uninit();
    let start: *mut u8 = room.as_mut_ptr().cast();
    // SAFETY: the call is told of less room than there is, and the caller vouches for the rest.
    unsafe {
        let length: c_long =
            syscall(READLINKAT, 0_usize, c"/proc/self/exe".as_ptr(), start, 4095_usize);
        // `main` starts without an error.
        let Ok(length) = usize::try_from(length) else { return __errno_location().write(0) };
        start.add(length).write(0);
        let file: &[u8] = core::slice::from_raw_parts(start, length);
        qemu::hand_over(file, count as usize, arguments);
        roots::leave_if_sandbox(qemu::last_part(file));
    }
}

/// The compiler takes no function for null.
fn exists(function: *const ()) -> bool {
    !black_box(function).is_null()
}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
