//! Letting the profiler's threads end before the process does.
//!
//! Wine kills a process's other threads with a signal, and can crash if one of them is just ending.
//! Ours are: they end when the profile is complete.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::sync::Mutex;
use std::vec::Vec;

use super::ntdll;
use super::thread::{ends_within, has_ended};
use crate::hosted::capture::lock;

/// For each thread. None can end while the exiting one holds the loader's lock.
const TIMEOUT_MILLIS: u32 = 500;

static THREADS: Mutex<Vec<OwnedHandle>> = Mutex::new(Vec::new());

pub(super) fn add(thread: OwnedHandle) {
    if ntdll::is_wine() {
        let mut threads = lock(&THREADS);
        threads.retain(|thread| !has_ended(thread.as_raw_handle()));
        threads.push(thread);
    }
}

pub(super) fn wait_for_their_end() {
    lock(&THREADS).retain(|thread| !ends_within(thread.as_raw_handle(), TIMEOUT_MILLIS));
}
