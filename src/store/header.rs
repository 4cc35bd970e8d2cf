//! The start of a profiler's memory: what all CPUs share.

use super::layout::TAG_WORDS;
use super::queue::QueueState;
use super::threads::ThreadTable;
use crate::word::{Overlay, SplitU64, Word, const_fn};
use crate::{Config, Loss};

#[repr(C)]
pub(crate) struct Header {
    tag: [Word; TAG_WORDS],
    /// The one word that every `record` reads first; see `profiler::run_state`.
    pub(crate) run_state: Word,
    pub(crate) settings: Settings,
    /// How far `init` has got.
    pub(crate) setup: Word,

    /// A `format::State`, while the profiler is stopped.
    pub(crate) stopped_by: Word,
    /// Set when the profiler stops by itself, until somebody has been told.
    pub(crate) finished: Word,
    pub(crate) interruptions: Word,
    pub(crate) rate: Word,
    pub(crate) limit: Word,
    /// One more than the samples left before the limit, or 0 without a limit.
    pub(crate) remaining: Word,
    pub(crate) phase: Word,
    pub(crate) generation: Word,
    pub(crate) names_given: Word,
    /// A `Task` that wakes the profiler thread, if there is one.
    pub(crate) waker_entry: Word,
    pub(crate) waker_argument: Word,
    pub(crate) threads: ThreadTable,

    pub(crate) ticks: Word,
    pub(crate) active_micros: SplitU64,
    pub(crate) events: QueueState,
    pub(crate) names: QueueState,

    /// Held by whoever takes or discards data. Reading it needs no lock.
    pub(crate) consumer_lock: Word,
    pub(crate) dumps: Word,
    pub(crate) drain: Progress,
    /// Losses that the consumer has moved here from the stores, by stream.
    pub(crate) consumed_losses: [[Word; Loss::COUNT]; 2],
    /// An odd number that changes before sampling goes on after a pause or a stop, or at a new rate.
    /// It is 0 in the memory image of a profiler that marks no gaps.
    pub(crate) gaps: Word,
}

impl Header {
    pub(crate) const NO_GAPS_YET: usize = 1;

    /// Has each CPU's next sample say that it follows a gap.
    #[inline]
    pub(crate) fn note_gap(&self) {
        self.gaps.add(2);
    }
}

// SAFETY: `repr(C)`, and so is every field, down to words.
unsafe impl Overlay for Header {}

/// What `init` writes once.
#[repr(C)]
pub(crate) struct Settings {
    pub(crate) cpus: Word,
    pub(crate) cpu_stores: Word,
    pub(crate) layout_version: Word,
    pub(crate) word_bytes: Word,
    pub(crate) pages: Word,
    pub(crate) architecture: Word,
    pub(crate) system: Word,
    pub(crate) taken_by: Word,
    pub(crate) clock: Word,
    pub(crate) rate: Word,
    pub(crate) clock_hz: SplitU64,
    pub(crate) depth: Word,
    pub(crate) process: Word,
    pub(crate) anchor: Word,
    pub(crate) landmark: Word,
    pub(crate) counted: Word,
    pub(crate) allocation_interval: Word,
    pub(crate) seed: Word,
    pub(crate) build_id_len: Word,
    /// Four bytes to a word.
    pub(crate) build_id: [Word; Config::MAX_BUILD_ID / 4],
}

/// How far a dump has got. That of the drain lasts from one call to the next.
#[repr(C)]
pub(crate) struct Progress {
    /// The dump id plus one, or 0 before the first line.
    pub(crate) id: Word,
    pub(crate) sequence: Word,
    /// The sequence numbers at which the summary and the names are next repeated.
    pub(crate) summary_due: Word,
    pub(crate) repeat_due: Word,
    /// Positions in the name queue: of the first not yet repeated, and the first not yet written.
    pub(crate) repeated: Word,
    pub(crate) names: Word,
    /// The position of the first event that has not been written.
    pub(crate) events: Word,
    pub(crate) next_store: Word,
    pub(crate) kept: [Word; 2],
    pub(crate) overwritten: [Word; 2],
}

impl Progress {
    const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                id: Word::new(0),
                sequence: Word::new(0),
                summary_due: Word::new(0),
                repeat_due: Word::new(0),
                repeated: Word::new(0),
                names: Word::new(0),
                events: Word::new(0),
                next_store: Word::new(0),
                kept: [Word::new(0), Word::new(0)],
                overwritten: [Word::new(0), Word::new(0)],
            }
        }
    }

    /// Makes the next line begin a new dump.
    #[inline]
    pub(crate) fn reset(&self) {
        self.id.set(0);
        for (kept, overwritten) in self.kept.iter().zip(&self.overwritten) {
            kept.set(0);
            overwritten.set(0);
        }
    }
}
