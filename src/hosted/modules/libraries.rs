//! Keeping track of libraries as they are loaded and unloaded.
//!
//! Changes are found after the fact, so a sample taken between two looks may lie in a library that
//! has since been replaced. Wherever that cannot be ruled out the address is in doubt for that
//! time, and the stack ends there: no name is better than another library's.

use core::ops::{Deref, Range};
use std::boxed::Box;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::vec::Vec;

use framehop::Unwinder as _;

use super::GeneratedCode;
use super::unwind::{self, Code, Unwinder};
use crate::hosted::capture::{Capture, StackCopy, lock};
use crate::hosted::internals::{Core, Stack, Word};
use crate::hosted::platform::{Platform, has_spare_memory};
use crate::{Nanos, Registers};

const SECOND: u64 = 1_000_000_000;

/// Unwind data that unloading cannot take away.
#[derive(Clone)]
pub enum Table {
    /// In a library that is never unloaded.
    Borrowed(&'static [u8]),
    Copied(std::sync::Arc<[u8]>),
}

impl Default for Table {
    fn default() -> Self {
        Self::Borrowed(&[])
    }
}

impl Deref for Table {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(bytes) => bytes,
            Self::Copied(bytes) => bytes,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Library {
    /// As the loader has it.
    pub name: Vec<u8>,
    pub range: Range<usize>,
    /// The part of it that is executable.
    pub code: Range<usize>,
    pub build_id: Vec<u8>,
    /// Whether it stays for the life of the process.
    pub is_permanent: bool,
}

/// What is loaded at one moment.
pub struct Listing {
    /// In the order of loading. Each that was not known has its unwind data, if there is any.
    pub libraries: Vec<(Library, Option<framehop::Module<Table>>)>,
    /// How many loads there have been since the last listing, of whatever.
    pub loads: usize,
}

/// What a system knows of the code in the process. It lives on the collector thread.
pub trait LibraryFinder: Send {
    fn list_if_changed(&mut self, is_known: &dyn Fn(&Library) -> bool) -> Option<Listing>;

    /// The file that the loader's `name` stands for.
    fn path(&self, name: &[u8]) -> Vec<u8> {
        name.to_vec()
    }

    /// If `address` is where a signal handler returns to, and no unwind data leads on from there:
    /// the registers of the code that it interrupted.
    fn interrupted_by_signal(
        &self,
        _address: usize,
        _sp: usize,
        _stack: StackCopy<'_>,
    ) -> Option<Registers> {
        None
    }
}

/// How stacks are unwound.
#[derive(Clone, Copy)]
pub struct Unwinding {
    pub most_frames: usize,
    pub scan_stacks: bool,
}

struct Doubt {
    addresses: Range<usize>,
    times: Range<Nanos>,
}

pub struct Libraries {
    platform: &'static dyn Platform,
    finder: Box<dyn LibraryFinder>,
    unwinding: Unwinding,
    loaded: Vec<Library>,
    /// Unloaded, but kept for one more round of samples.
    leaving: Vec<Library>,
    /// In the order of their ends.
    doubts: VecDeque<Doubt>,
    /// The generation of the last unloading: what is loaded since may have been there from then on.
    generation: usize,
    changed_at: Option<Nanos>,
    unwinder: Unwinder,
    cache: unwind::Cache,
}

fn overlap(a: &Library, b: &Library) -> bool {
    a.range.start < b.range.end && b.range.start < a.range.end
}

impl Libraries {
    pub fn new(
        platform: &'static dyn Platform,
        finder: Box<dyn LibraryFinder>,
        unwinding: Unwinding,
    ) -> Self {
        Self {
            platform,
            finder,
            unwinding,
            loaded: Vec::new(),
            leaving: Vec::new(),
            doubts: VecDeque::new(),
            generation: 0,
            changed_at: None,
            unwinder: Unwinder::new(),
            cache: unwind::Cache::new(),
        }
    }

    pub fn changed_lately(&self, now: Nanos) -> bool {
        self.changed_at.is_some_and(|changed| now.0 < changed.0 + SECOND)
    }

    pub fn refresh(&mut self, core: Core<'_>) {
        for library in self.leaving.drain(..) {
            self.unwinder.remove_module(library.range.start as u64);
        }
        let before = self.platform.now();
        while self.doubts.front().is_some_and(|doubt| doubt.times.end.0 + 10 * SECOND < before.0) {
            self.doubts.pop_front();
        }
        if has_spare_memory()
            && let Some(listing) =
                self.finder.list_if_changed(&|library| self.loaded.contains(library))
        {
            self.apply(core, listing, before);
        }
    }

    fn apply(&mut self, core: Core<'_>, listing: Listing, before: Nanos) {
        let Listing { libraries, loads } = listing;
        let previous = core::mem::replace(
            &mut self.loaded,
            libraries.iter().map(|entry| entry.0.clone()).collect(),
        );
        let (kept, gone): (Vec<_>, Vec<_>) =
            previous.into_iter().partition(|old| self.loaded.contains(old));
        let new: Vec<_> =
            libraries.into_iter().filter(|(library, _)| !kept.contains(library)).collect();
        let unseen = if kept.is_empty() { 0 } else { loads.saturating_sub(new.len()) };
        let since = self.generation;
        if unseen > 0 || !gone.is_empty() {
            self.generation = core.next_generation();
            self.changed_at = Some(before);
        }
        let now = self.platform.now();
        let mut doubt = |library: &Library, from: Nanos| {
            self.doubts.push_back(Doubt { addresses: library.range.clone(), times: from..now });
        };
        // A library that was unloaded and loaded again has moved to the end of the list, and it
        // takes one more load for another to have been in its place meanwhile.
        let last_kept = self
            .loaded
            .iter()
            .rev()
            .filter(|library| kept.contains(library) && !library.is_permanent);
        last_kept.take(unseen.saturating_sub(1)).for_each(|library| doubt(library, Nanos(0)));
        for library in &gone {
            let was_replaced = new.iter().any(|(other, _)| overlap(library, other));
            doubt(library, if was_replaced || unseen > 0 { Nanos(0) } else { before });
            core.define_unload(library.range.start, self.generation);
            if was_replaced {
                self.unwinder.remove_module(library.range.start as u64);
            } else {
                self.leaving.push(library.clone());
            }
        }
        for (library, tables) in new {
            let is_certain = unseen == 0 && !gone.iter().any(|other| overlap(&library, other));
            if !is_certain {
                doubt(&library, Nanos(0));
            }
            let generation = if is_certain { since } else { self.generation };
            define(core, &*self.finder, &library, generation);
            if let Some(tables) = tables {
                self.unwinder.add_module(tables);
            }
        }
    }

    /// For a dump that begins now, after the first definitions may have been drained.
    pub fn define_all(&self, core: Core<'_>) {
        self.loaded
            .iter()
            .for_each(|library| define(core, &*self.finder, library, self.generation));
    }

    pub fn unwind(
        &mut self,
        generated: &Mutex<GeneratedCode>,
        capture: &Capture,
        copy: &[u8],
        walked: &[Word],
        stack: &mut Stack,
    ) {
        let recent = self.doubts.iter().rev().take_while(|doubt| doubt.times.end > capture.time);
        let recent = recent.filter(|doubt| doubt.times.contains(&capture.time));
        let classify = |address: usize| {
            if recent.clone().any(|doubt| doubt.addresses.contains(&address)) {
                Code::InDoubt
            } else if self
                .loaded
                .iter()
                .chain(&self.leaving)
                .any(|library| library.code.contains(&address))
            {
                Code::Library
            } else if lock(generated).contains(address) {
                Code::Generated
            } else {
                Code::Unknown
            }
        };
        let mut walk = unwind::Walk {
            unwinder: &self.unwinder,
            cache: &mut self.cache,
            classify: &classify,
            interrupted_by_signal: &|at, sp, copy| self.finder.interrupted_by_signal(at, sp, copy),
            stack,
        };
        walk.run(&self.unwinding, capture, copy, walked);
    }
}

fn define(core: Core<'_>, finder: &dyn LibraryFinder, library: &Library, generation: usize) {
    let path = finder.path(&library.name);
    core.define_module(&path, library.range.clone(), &library.build_id, generation);
}
