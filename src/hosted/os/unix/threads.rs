//! Starting the profiler's threads.

use core::ffi::c_void;
use core::mem::MaybeUninit;
use core::ptr;
use std::boxed::Box;
use std::io;

use super::signals;

type Work = Box<dyn FnOnce() + Send>;

/// The default follows `ulimit -s`, which can be far too little. A user's writer runs on it too.
const STACK_BYTES: usize = 1 << 20;

/// Starts a thread that blocks every signal from its first instruction, so that none meant for the
/// program is ever handled on it. `overhead` says how much of a stack the C library takes.
pub fn spawn(work: Work, overhead: fn(&libc::pthread_attr_t) -> usize) -> io::Result<()> {
    extern "C" fn start(work: *mut c_void) -> *mut c_void {
        // SAFETY: `spawn` gave this thread the box.
        let work = unsafe { Box::from_raw(work.cast::<Work>()) };
        work();
        ptr::null_mut()
    }
    let work = Box::into_raw(Box::new(work));
    let (mut thread, mut attributes) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let before = signals::set_mask(&signals::all());
    // SAFETY: the attributes are made before they are used. `start` takes the box, and without a
    // thread it is still this call's.
    let error = unsafe {
        let attributes = attributes.as_mut_ptr();
        libc::pthread_attr_init(attributes);
        libc::pthread_attr_setdetachstate(attributes, libc::PTHREAD_CREATE_DETACHED);
        let bytes = (STACK_BYTES + overhead(&*attributes)).next_multiple_of(64 * 1024);
        libc::pthread_attr_setstacksize(attributes, bytes);
        let error = libc::pthread_create(thread.as_mut_ptr(), attributes, start, work.cast());
        libc::pthread_attr_destroy(attributes);
        if error != 0 {
            drop(Box::from_raw(work));
        }
        error
    };
    signals::set_mask(&before);
    if error == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(error)) }
}
