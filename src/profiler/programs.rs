//! Numbering user programs and threads by their names, cheaply enough for every sample.

use crate::format::{self, Body, Digits, list};
use crate::random::{fold, scramble};
use crate::word::Word;
use crate::{Profiler, ThreadId};

/// Where in a queue of names each was last found. An entry is only a hint, and is checked.
#[cfg(not(all(loom, test)))]
static HINTS: [Word; 64] = [const { Word::new(0) }; 64];
#[cfg(all(loom, test))]
static HINTS: [Word; 0] = [];

impl Profiler {
    /// The number of the user program called `name`, for [`Sample::user`](crate::Sample::user). The
    /// command finds the program's file by that name, which ends at its first zero byte, if any.
    ///
    /// One name always gives one number, and is stored once. So the timer's handler can call this
    /// for each sample, and nothing needs to be told of a `fork` or an `exec`.
    #[inline]
    pub fn program(&self, name: impl AsRef<[u8]>) -> usize {
        self.program_named(name.as_ref())
    }

    /// The same for the threads called `name`, for [`Sample::thread`](crate::Sample::thread): a handler
    /// that can read the running task's name needs nothing else to give time for each.
    #[inline]
    pub fn thread(&self, name: impl AsRef<[u8]>) -> ThreadId {
        let (name, id) = numbered(name.as_ref());
        if self.ready().is_ok() && !self.has_named(format::Thread::KIND, id) {
            let _ = self.define(&format::Thread { id: id as u64, name: list(name) });
        }
        ThreadId(id)
    }

    #[inline(never)]
    fn program_named(&self, name: &[u8]) -> usize {
        let (name, program) = numbered(name);
        if self.ready().is_ok() && !self.has_named(format::Module::KIND, program) {
            let module =
                format::Module { program: program as u64, path: list(name), ..Default::default() };
            // A full queue counts what it refuses, and the command warns of that.
            let _ = self.define(&module);
        }
        program
    }

    /// Whether the names hold a module or a thread, by its `kind`, that has this number.
    fn has_named(&self, kind: u8, number: usize) -> bool {
        let (names, state) = (self.names(), &self.header().names);
        let Some(hint) = HINTS.get(number % 64) else { return false };
        let (start, end) = (state.start(), state.end());
        let is_in_queue = hint.get().wrapping_sub(start) < end.wrapping_sub(start);
        for from in [if is_in_queue { hint.get() } else { end }, start] {
            let mut reader = names.reader(from, end);
            while let Some(its_kind) = reader.peek() {
                // A thread has no generation.
                let numbers_seen = usize::from(kind == format::Thread::KIND);
                let mut found = NumberField { numbers_seen, shift: 0, value: 0 };
                if its_kind == kind && reader.copy(&mut found) && found.value == number {
                    hint.set(reader.at);
                    return true;
                }
                if from != start {
                    break;
                }
                reader.advance();
            }
        }
        false
    }
}

/// `name` up to its first zero byte, and its number. That is above any process id, so that a kernel
/// can number others itself.
#[inline]
fn numbered(name: &[u8]) -> (&[u8], usize) {
    let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
    let hash = name.iter().fold(0, |hash, &byte| fold(hash, byte.into()));
    (name, (scramble(hash) >> 2 | 1 << 29) as usize)
}

/// Picks the number out of a record: that after its kind, length and generation.
struct NumberField {
    numbers_seen: usize,
    shift: u32,
    value: usize,
}

impl Digits for NumberField {
    #[inline]
    fn push(&mut self, digit: u8) {
        if self.numbers_seen == 3 {
            self.value |= usize::from(digit & 31).wrapping_shl(self.shift);
            self.shift = self.shift.wrapping_add(5);
        }
        self.numbers_seen = self.numbers_seen.wrapping_add(usize::from(digit & 32 == 0));
    }
}
