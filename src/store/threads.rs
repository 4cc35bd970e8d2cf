//! The threads that have been paused, hidden or chosen.

use crate::footprint::IS_MICROCONTROLLER;
use crate::word::{Word, retry_briefly};
use crate::{Error, ThreadId};

const USUAL_CAPACITY: usize = if cfg!(loom) { 2 } else { 128 };
const SMALL_CAPACITY: usize = if cfg!(loom) { 2 } else { 8 };
const CAPACITY: usize = if IS_MICROCONTROLLER { SMALL_CAPACITY } else { USUAL_CAPACITY };
/// How much shorter the table is on a microcontroller.
pub(super) const SPARED_WORDS: usize = 2 * (USUAL_CAPACITY - SMALL_CAPACITY);

// An entry's state; zero means that the entry is free.
const HIDDEN: usize = 1;
const CHOSEN: usize = 1 << 1;
const ONE_PAUSE: usize = 1 << 2;

#[repr(C)]
pub(crate) struct ThreadTable {
    /// Held while the table is changed. Looking a thread up needs no lock.
    lock: Word,
    /// No entry from here on has ever been used.
    len: Word,
    chosen: Word,
    entries: [[Word; 2]; CAPACITY],
}

/// How much of a thread is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum ThreadFilter {
    /// It is hidden, or others have been chosen.
    Nothing,
    /// It is paused: its frame boundaries and snapshots.
    Frames,
    Everything,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ThreadChange {
    Pause,
    Resume,
    Hide(bool),
    Choose(bool),
    Forget,
}

impl ThreadTable {
    fn find(&self, thread: ThreadId) -> Option<&[Word; 2]> {
        let mut used = self.entries.iter().take(self.len.get());
        used.find(|[state, id]| state.acquire() != 0 && id.get() == thread.0)
    }

    pub(crate) fn filter(&self, thread: Option<ThreadId>) -> ThreadFilter {
        let state = thread.and_then(|thread| self.find(thread)).map_or(0, |[state, _]| state.get());
        if state & HIDDEN != 0 || (state & CHOSEN == 0 && self.chosen.get() > 0) {
            ThreadFilter::Nothing
        } else if state >= ONE_PAUSE {
            ThreadFilter::Frames
        } else {
            ThreadFilter::Everything
        }
    }

    pub(crate) fn change(&self, thread: ThreadId, change: ThreadChange) -> Result<(), Error> {
        let _changing = retry_briefly(|| self.lock.try_lock()).ok_or(Error::Busy)?;
        let known = self.find(thread);
        let old = known.map_or(0, |[state, _]| state.get());
        let with = |bit: usize, on: bool| if on { old | bit } else { old & !bit };
        let new = match change {
            ThreadChange::Pause => old.checked_add(ONE_PAUSE).unwrap_or(old),
            ThreadChange::Resume => old.checked_sub(ONE_PAUSE).ok_or(Error::NotPaused)?,
            ThreadChange::Hide(on) => with(HIDDEN, on),
            ThreadChange::Choose(on) => with(CHOSEN, on),
            ThreadChange::Forget => 0,
        };
        if new == old {
            return Ok(());
        }
        let [state, id] = known.or_else(|| self.free_entry()).ok_or(Error::TooManyThreads)?;
        id.set(thread.0);
        state.publish(new);
        self.chosen.add_unshared(((new & CHOSEN) / CHOSEN).wrapping_sub((old & CHOSEN) / CHOSEN));
        Ok(())
    }

    fn free_entry(&self) -> Option<&[Word; 2]> {
        let (index, entry) =
            self.entries.iter().enumerate().find(|(_, [state, _])| state.get() == 0)?;
        self.len.set(self.len.get().max(index + 1));
        Some(entry)
    }
}
