//! Arming each thread as it starts, also one that is started with every signal blocked.
//!
//! Libraries such as liblzma do that to keep the program's signals off their workers.

use core::ffi::{c_int, c_void};
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::SeqCst;

use tickprof::hosted::__preload::{samples_new_threads, sampling_signal, thread_started};

use super::original::stand_in;
use crate::hosted::setup::STARTED_BY_PRELOAD;

/// Cancellation and `pthread_exit` unwind through it.
type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// The routine and argument of each thread that is starting. Not on the heap: freeing them would
/// give a thread that never allocates a heap of its own.
static STARTING: [Start; 256] = [const { Start::new() }; 256];

struct Start {
    /// Null while the entry is free.
    routine: AtomicPtr<c_void>,
    argument: AtomicPtr<c_void>,
}

impl Start {
    const fn new() -> Self {
        Self { routine: AtomicPtr::new(ptr::null_mut()), argument: AtomicPtr::new(ptr::null_mut()) }
    }

    fn claim(&self, routine: Routine, argument: *mut c_void) -> bool {
        let routine = routine as *mut c_void;
        let claimed = self.routine.compare_exchange(ptr::null_mut(), routine, SeqCst, SeqCst);
        claimed.inspect(|_| self.argument.store(argument, SeqCst)).is_ok()
    }

    fn take(&self) -> (*mut c_void, *mut c_void) {
        let argument = self.argument.load(SeqCst);
        (self.routine.swap(ptr::null_mut(), SeqCst), argument)
    }
}

#[inline(never)]
extern "C" fn begin() {
    if let Some(signal) = sampling_signal().filter(|_| STARTED_BY_PRELOAD.load(SeqCst)) {
        // SAFETY: zero is an empty set, and it is valid to write.
        unsafe {
            let mut own: libc::sigset_t = core::mem::zeroed();
            libc::sigaddset(&mut own, signal);
            libc::pthread_sigmask(libc::SIG_UNBLOCK, &own, ptr::null_mut());
        }
    }
    thread_started();
}

/// It ends in a jump to the routine, and so is in no stack.
unsafe extern "C-unwind" fn run(index: *mut c_void) -> *mut c_void {
    let (routine, argument) = STARTING[index.addr() % STARTING.len()].take();
    begin();
    // SAFETY: this is the call that the program asked for.
    unsafe { core::mem::transmute::<*mut c_void, Routine>(routine)(argument) }
}

stand_in! {
    fn pthread_create(thread: *mut c_void, attributes: *const c_void, routine: Routine,
                      argument: *mut c_void) -> c_int, else libc::ENOSYS, |create| {
        let claim = || STARTING.iter().position(|start| start.claim(routine, argument));
        let Some(index) = samples_new_threads().then(claim).flatten() else {
            return create(thread, attributes, routine, argument);
        };
        let error = create(thread, attributes, run, ptr::without_provenance_mut(index));
        if error != 0 {
            STARTING[index].take();
        }
        error
    };
}
