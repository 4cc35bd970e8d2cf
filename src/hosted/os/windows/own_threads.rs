//! Letting the profiler's threads end before the process does.
//!
//! Wine kills a process's other threads with a signal, and can crash if one of them is just ending.
//! Ours are: they end when the profile is complete.

use core::time::Duration;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::Mutex;
use std::vec::Vec;

use windows_sys::Win32::Foundation::WAIT_OBJECT_0;
use windows_sys::Win32::System::Threading::WaitForSingleObject;

use super::ntdll;
use crate::hosted::capture::lock;

/// For each thread. None can end while the exiting one holds the loader's lock.
const TIMEOUT: Duration = Duration::from_millis(500);

static THREADS: Mutex<Vec<OwnedHandle>> = Mutex::new(Vec::new());

pub(super) fn add(thread: OwnedHandle) {
    if ntdll::is_wine() {
        let mut threads = lock(&THREADS);
        threads.retain(|thread| !ends_within(thread, Duration::ZERO));
        threads.push(thread);
    }
}

pub(super) fn wait_for_their_end() {
    lock(&THREADS).retain(|thread| !ends_within(thread, TIMEOUT));
}

fn ends_within(thread: &OwnedHandle, timeout: Duration) -> bool {
    let millis = timeout.as_millis() as u32;
    // SAFETY: the handle is open.
    unsafe { WaitForSingleObject(thread.as_raw_handle(), millis) == WAIT_OBJECT_0 }
}
