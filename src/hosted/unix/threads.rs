//! Starting the profiler's threads, and hooks for the ends of the program and of its threads.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use std::boxed::Box;

use super::signals;
use crate::hosted::os::System;
use crate::hosted::session;
use crate::{SysError, Task};

/// Starts a thread that blocks every signal from its first instruction, so that none meant for the
/// program is ever handled on it.
pub(in crate::hosted) fn spawn(task: Task) -> Result<(), SysError> {
    extern "C" fn start(task: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` gave this thread the box.
        let task = *unsafe { Box::from_raw(task.cast::<Task>()) };
        task.run();
        ptr::null_mut()
    }
    let task = Box::into_raw(Box::new(task));
    let mut thread = MaybeUninit::uninit();
    let before = signals::set_mask(&signals::all());
    // SAFETY: `thread` is valid to write, and `start` takes the box.
    let error =
        unsafe { libc::pthread_create(thread.as_mut_ptr(), ptr::null(), start, task.cast()) };
    signals::set_mask(&before);
    if error != 0 {
        // SAFETY: no thread has taken the box.
        drop(unsafe { Box::from_raw(task) });
        return Err(SysError::Other(error));
    }
    // SAFETY: the thread has been created, and nobody else joins or detaches it.
    unsafe { libc::pthread_detach(thread.assume_init()) };
    Ok(())
}

/// There is room for one task, which is all that the profiler has.
pub(in crate::hosted) fn at_exit(task: Task) -> Result<(), SysError> {
    static TASK: AtomicPtr<Task> = AtomicPtr::new(ptr::null_mut());
    extern "C" fn run() {
        // SAFETY: it is null or leaked.
        if let Some(task) = unsafe { TASK.load(SeqCst).as_ref() } {
            task.run();
        }
    }
    TASK.store(Box::into_raw(Box::new(task)), SeqCst);
    // SAFETY: `run` is a plain function.
    if unsafe { libc::atexit(run) } == 0 { Ok(()) } else { Err(SysError::Other(libc::ENOMEM)) }
}

/// While the calling thread lives, so does the program. After that the collector has to watch for
/// the end of the last thread, or the profiler's own would keep the process alive.
pub(super) fn notice_end_of_this_thread() {
    /// The key plus one.
    static KEY: AtomicUsize = AtomicUsize::new(0);
    unsafe extern "C" fn ended(_: *mut c_void) {
        session::with(|session| {
            session.orphaned.store(true, SeqCst);
            session.collector_bell.ring(&System);
        });
    }
    let mut key = KEY.load(SeqCst).wrapping_sub(1) as libc::pthread_key_t;
    // SAFETY: `key` is valid to write, and is then a key. Its value is never read through.
    unsafe {
        if KEY.load(SeqCst) == 0 && libc::pthread_key_create(&mut key, Some(ended)) != 0 {
            return;
        }
        KEY.store(key as usize + 1, SeqCst);
        libc::pthread_setspecific(key, ptr::dangling());
    }
}
