//! Surviving `fork`.
//!
//! The child forgets the parent's session, with all of its locks. What is left are locks that are
//! not ours, the loader's and the allocator's: a fork waits until the collector holds neither.

use core::cell::Cell;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use core::time::Duration;
use std::{io, thread};

use super::file;
use crate::hosted::{Error, lifecycle};

const NAP: Duration = Duration::from_micros(50);
/// Each side waits about a second at most, since the other may need a lock that it holds.
const MAX_NAPS: usize = 10_000;

static IS_CHILD: AtomicBool = AtomicBool::new(false);
static FORKING: AtomicUsize = AtomicUsize::new(0);
static COLLECTING: AtomicBool = AtomicBool::new(false);

std::thread_local! {
    static IS_COLLECTING: Cell<bool> = const { Cell::new(false) };
}

#[cfg(target_os = "linux")]
pub(in crate::hosted) fn is_forked_child() -> bool {
    IS_CHILD.load(SeqCst)
}

fn wait_while(condition: impl Fn() -> bool) {
    (0..MAX_NAPS).take_while(|_| condition()).for_each(|_| thread::sleep(NAP));
}

pub(super) fn install() -> Result<(), Error> {
    static INSTALLED: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn before() {
        FORKING.fetch_add(1, SeqCst);
        wait_while(|| COLLECTING.load(SeqCst));
    }
    unsafe extern "C" fn in_parent() {
        FORKING.fetch_sub(1, SeqCst);
    }
    unsafe extern "C" fn in_child() {
        IS_CHILD.store(true, SeqCst);
        FORKING.store(0, SeqCst);
        COLLECTING.store(false, SeqCst);
        file::close_in_child();
        lifecycle::forget_in_child();
    }
    if !INSTALLED.load(SeqCst) {
        // SAFETY: the three are plain functions, and the child's is safe in a signal handler.
        let error = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
        if error != 0 {
            return Err(Error::System {
                operation: "set the fork hooks",
                source: io::Error::from_raw_os_error(error),
            });
        }
        INSTALLED.store(true, SeqCst);
    }
    Ok(())
}

/// Runs work that allocates or asks the loader, while no thread forks. The caller holds the collector.
pub(in crate::hosted) fn without_interference<T>(work: impl FnOnce() -> T) -> T {
    struct Leave;
    impl Drop for Leave {
        fn drop(&mut self) {
            IS_COLLECTING.set(false);
            COLLECTING.store(false, SeqCst);
        }
    }
    if IS_COLLECTING.replace(true) {
        return work();
    }
    let _leave = Leave;
    wait_while(|| {
        COLLECTING.store(true, SeqCst);
        let must_wait = FORKING.load(SeqCst) > 0;
        COLLECTING.store(!must_wait, SeqCst);
        must_wait
    });
    COLLECTING.store(true, SeqCst);
    work()
}
