//! Noticing that the program installs a seccomp filter.
//!
//! Allocators make both calls while they start, when `dlsym` could call them back. So until this
//! library's own start, the calls go straight to the kernel. Both have a variable number of
//! arguments, which Linux passes as it does fixed ones. They end in a jump, and so are in no stack.

use core::ffi::{c_int, c_long, c_uint};

use super::arch;
use super::original::Original;
use crate::hosted::children::filter::before_installing;

type Prctl = unsafe extern "C" fn(c_int, usize, usize, usize, usize) -> c_int;
type Syscall = unsafe extern "C" fn(c_long, usize, usize, usize, usize, usize, usize) -> c_long;

// SAFETY: the original has that type, with all the arguments that it can take.
static PRCTL: Original<Prctl> = unsafe { Original::new(c"prctl") };
// SAFETY: as above.
static SYSCALL: Original<Syscall> = unsafe { Original::new(c"syscall") };

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn find() {
        PRCTL.get();
        SYSCALL.get();
    }
    find
};

/// Without `rules`, a call only asks what the kernel can do.
fn notice(call: c_long, operation: usize, rules: usize) {
    let installs = match call {
        libc::SYS_prctl => operation as c_int == libc::PR_SET_SECCOMP,
        libc::SYS_seccomp => operation as c_uint == libc::SECCOMP_SET_MODE_FILTER,
        _ => false,
    };
    if installs && rules != 0 {
        before_installing();
    }
}

#[cold]
#[inline(never)]
unsafe fn call_kernel(call: c_long, arguments: [usize; 6]) -> c_long {
    // SAFETY: the program vouches for the call, and the location is the calling thread's own.
    unsafe {
        let result = arch::system_call(call, arguments);
        let error @ -4095..0 = result else { return result };
        *libc::__errno_location() = -error as c_int;
    }
    -1
}

#[cold]
#[inline(never)]
unsafe fn change_namespace(original: Syscall, call: c_long, a: usize, b: usize) -> c_long {
    // SAFETY: the program vouches for the call, which has two arguments at most.
    super::namespaces::alone_if_need_be(|| unsafe { original(call, a, b, 0, 0, 0, 0) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(operation: c_int, b: usize, c: usize, d: usize, e: usize) -> c_int {
    notice(libc::SYS_prctl, operation as usize, c);
    // SAFETY: this is the call that the program asked for.
    unsafe {
        match PRCTL.found() {
            Some(original) => original(operation, b, c, d, e),
            None => call_kernel(libc::SYS_prctl, [operation as usize, b, c, d, e, 0]) as c_int,
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    call: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> c_long {
    notice(call, a, c);
    // SAFETY: this is the call that the program asked for.
    unsafe {
        match SYSCALL.found() {
            Some(original) if call == libc::SYS_unshare || call == libc::SYS_setns => {
                change_namespace(original, call, a, b)
            }
            Some(original) => original(call, a, b, c, d, e, f),
            None => call_kernel(call, [a, b, c, d, e, f]),
        }
    }
}
