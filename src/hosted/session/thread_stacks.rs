//! What the collector knows of each thread: its name, and the stacks that are kept for it.

use std::collections::HashMap;
use std::string::String;
use std::vec::Vec;

use crate::hosted::internals::{self, Core, Stack, Word};
use crate::hosted::platform::has_spare_memory;
use crate::{Nanos, Sample, ThreadId};

/// Where one thread was.
#[derive(Clone, Debug)]
pub struct ThreadStack {
    thread: ThreadId,
    name: String,
    frames: Vec<usize>,
}

impl ThreadStack {
    /// Which thread it is.
    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    /// Its name, which may be empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The PC, then the return addresses. Empty if the thread did not answer within a second.
    pub fn frames(&self) -> &[usize] {
        &self.frames
    }
}

#[derive(Default)]
struct Entry {
    name: String,
    /// On the wall clock: the sample whose stack gets the time for which the thread does not move.
    held: Option<Sample>,
    held_stack: Stack,
}

#[derive(Default)]
pub(super) struct ThreadStacks {
    threads: HashMap<ThreadId, Entry>,
    snapshot: Vec<ThreadStack>,
}

impl ThreadStacks {
    fn entry(&mut self, thread: ThreadId) -> Option<&mut Entry> {
        self.threads.try_reserve(1).ok()?;
        Some(self.threads.entry(thread).or_default())
    }

    pub(super) fn set_name(&mut self, core: Core<'_>, thread: ThreadId, name: &[u8]) {
        if let Some(entry) = self.entry(thread).filter(|entry| entry.name.as_bytes() != name)
            && has_spare_memory()
        {
            entry.name = String::from_utf8_lossy(name).into_owned();
            let _ = core.name_thread(thread, &entry.name);
        }
    }

    /// For a dump that begins now.
    pub(super) fn define_all(&self, core: Core<'_>) {
        for (&thread, entry) in self.threads.iter().filter(|(_, entry)| !entry.name.is_empty()) {
            let _ = core.name_thread(thread, &entry.name);
        }
    }

    pub(super) fn hold(&mut self, thread: ThreadId, sample: Sample, stack: &Stack) {
        let Some(Entry { held, held_stack, .. }) = self.entry(thread) else { return };
        held_stack.callers.clear();
        *held = held_stack.callers.try_reserve(stack.callers.len()).is_ok().then(|| {
            held_stack.callers.extend(&stack.callers);
            (held_stack.pc, held_stack.flags) = (stack.pc, stack.flags);
            sample
        });
    }

    /// Stores the time that a thread has spent at the stack that is held for it.
    pub(super) fn store_wait(&self, core: Core<'_>, thread: ThreadId, nanos: u64, until: Nanos) {
        match self.threads.get(&thread) {
            Some(Entry { held: Some(sample), held_stack, .. }) => {
                let count = ((nanos + core.period_nanos() / 2) / core.period_nanos()).max(1);
                core.store(
                    internals::weighed(sample.time(until.0), count as usize, nanos),
                    held_stack,
                );
            }
            _ => core.note_unsampled(Some(thread), nanos),
        }
    }

    pub(super) fn forget(&mut self, thread: ThreadId) {
        self.threads.remove(&thread);
    }

    /// Adds a thread to the snapshot that is being taken, with its stack if it has answered.
    pub(super) fn add_to_snapshot(
        &mut self,
        core: Core<'_>,
        thread: ThreadId,
        answer: Option<(Sample, &Stack)>,
    ) {
        if self.snapshot.try_reserve(1).is_err() || !has_spare_memory() {
            return;
        }
        let mut frames = Vec::new();
        if let Some((sample, stack)) = answer {
            let slots: Vec<Word> = stack.callers.iter().map(|_| Word::new(0)).collect();
            core.store_snapshot(sample, stack, &slots);
            frames.extend([stack.pc].iter().chain(&stack.callers));
        }
        self.snapshot.push(ThreadStack { thread, name: String::new(), frames });
    }

    pub(super) fn take_snapshot(&mut self) -> Vec<ThreadStack> {
        let mut stacks = core::mem::take(&mut self.snapshot);
        stacks.sort_unstable_by_key(|stack| (stack.thread, stack.frames.is_empty()));
        stacks.dedup_by_key(|stack| stack.thread);
        for stack in stacks.iter_mut().filter(|_| has_spare_memory()) {
            stack.name.extend(self.threads.get(&stack.thread).map(|entry| &*entry.name));
        }
        stacks
    }
}
