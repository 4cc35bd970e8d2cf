//! Hearing of an exit, of a `fork`, and of the end of the thread that started the profiler.
//!
//! Nothing is done before a `fork`, so it never waits. The profiler's threads take no lock that a
//! child needs but the allocator's, which looks after itself, and the child forgets all others.

use core::ffi::c_void;
use core::ptr;
use core::time::Duration;
use std::io;
use std::sync::OnceLock;

use super::{fatal, file, file_of, stderr};
use crate::hosted::error::Error;
use crate::hosted::os::HOOKS;

/// How long an ending program waits for its profile, should the writer be stuck.
const TIMEOUT: Duration = Duration::from_secs(10);

struct Installed {
    forget_in_child: unsafe fn(),
    /// Its destructor runs when a thread ends that has given it a value.
    key: libc::pthread_key_t,
}

static INSTALLED: OnceLock<Installed> = OnceLock::new();

extern "C" fn at_exit() {
    HOOKS.get().inspect(|hooks| (hooks.complete)(TIMEOUT, false));
}

unsafe extern "C" fn in_child() {
    if let Some((installed, hooks)) = INSTALLED.get().zip(HOOKS.get()) {
        file::close_in_child();
        // SAFETY: this is a forked child, before it has started a thread.
        unsafe {
            (installed.forget_in_child)();
            (hooks.forked)();
        }
    }
}

unsafe extern "C" fn at_end_of_thread(_: *mut c_void) {
    HOOKS.get().inspect(|hooks| (hooks.starter_ended)());
}

/// `forget_in_child` drops what the system's own code keeps of a parent's profiler.
pub fn install(flush_on_signals: bool, forget_in_child: unsafe fn()) -> Result<(), Error> {
    if INSTALLED.get().is_none() {
        stay_loaded();
        stderr::remember();
        let mut key = 0;
        // SAFETY: `key` is valid to write, and the three are plain functions that stay loaded.
        let errors = unsafe {
            [
                libc::pthread_key_create(&mut key, Some(at_end_of_thread)),
                libc::pthread_atfork(None, None, Some(in_child)),
                if libc::atexit(at_exit) == 0 { 0 } else { libc::ENOMEM },
            ]
        };
        if let Some(error) = errors.into_iter().find(|&error| error != 0) {
            let source = io::Error::from_raw_os_error(error);
            return Err(Error::System { operation: "set the hooks for exit and fork", source });
        }
        INSTALLED.get_or_init(|| Installed { forget_in_child, key });
    }
    if let Some(installed) = INSTALLED.get() {
        // SAFETY: it is a key, and its value is never read through.
        unsafe { libc::pthread_setspecific(installed.key, ptr::dangling()) };
    }
    if flush_on_signals { fatal::install() } else { Ok(()) }
}

/// In a shared library, a `dlclose` would take the code away from under the threads and hooks.
fn stay_loaded() {
    let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
    // SAFETY: the address is this library's, and its name has a terminator.
    unsafe {
        if file_of(stay_loaded as *const _)
            .is_some_and(|own| libc::dlopen(own.as_ptr(), flags).is_null())
        {
            // This is the program itself, which must not find our error later.
            libc::dlerror();
        }
    }
}
