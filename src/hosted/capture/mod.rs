//! The hosted sample path: all that is done while a thread is stopped is to copy it.

mod notes;
mod pool;
mod published;
mod recorder;
mod slots;
mod stopped;
mod table;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use notes::Note;
pub use pool::{Buffer, PoolSize};
pub use published::Published;
pub use recorder::Recorder;
pub use slots::Slot;
pub use stopped::{Capture, InterpretedFrames, Interrupted, OwnWalker, StackCopy};
pub use table::Table;

/// Nothing that the profiler's locks guard is left unusable by a panic.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
