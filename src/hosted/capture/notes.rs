//! What the profiler thread tells the collector, besides samples.

use std::string::String;
use std::sync::Mutex;
use std::vec::Vec;

use super::lock;
use crate::hosted::internals::{Fallback, SourceKind};
use crate::{Nanos, ThreadId};

#[derive(Debug)]
pub enum Note {
    Source(SourceKind, Fallback),
    Name(ThreadId, String),
    /// The thread has spent this many more nanoseconds at the stack that is held for it.
    Waited(ThreadId, u64),
    /// Nanoseconds that no sample stands for.
    Unsampled(Option<ThreadId>, u64),
    /// What the program's time without a sample would grow by, if its dump ended now.
    Unsettled(u64),
    /// The thread did not answer a snapshot.
    Silent(ThreadId),
    Ended(ThreadId),
}

/// Notes in the order of their times.
#[derive(Default)]
pub struct Notes(Mutex<Vec<(Nanos, Note)>>);

impl Notes {
    /// The note is dropped if there is no memory for it.
    pub(super) fn push(&self, now: Nanos, note: Note) {
        let mut notes = lock(&self.0);
        if notes.try_reserve(1).is_ok() {
            notes.push((now, note));
        }
    }

    /// Moves those up to `time` into `taken`.
    pub fn take_until(&self, time: Nanos, taken: &mut Vec<(Nanos, Note)>) {
        let mut notes = lock(&self.0);
        let count = notes.partition_point(|note| note.0 <= time);
        if taken.try_reserve(count).is_ok() {
            taken.extend(notes.drain(..count));
        }
    }
}
