//! Keeping track of libraries as they are loaded and unloaded.
//!
//! Changes are found after the fact, so a sample taken between two looks may lie in a library that
//! has since been replaced. Wherever that cannot be ruled out the address is in doubt for that
//! time, and the stack ends there: no name is better than another library's.

use core::ops::{Deref, Range};
use std::collections::VecDeque;
use std::vec::Vec;

use framehop::Unwinder as _;

use super::capture::Capture;
use super::os::{self, System};
use super::session::{Session, lock};
use super::unwind::{self, Code, Stack, Unwinder};
use crate::format::Unload;
use crate::word::Word;
use crate::{Module, Nanos, Sys};

const SECOND: u64 = 1_000_000_000;

/// Unwind data that unloading cannot take away.
#[derive(Clone)]
pub(super) enum Table {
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
pub(super) struct Library {
    /// As the loader has it.
    pub(super) name: Vec<u8>,
    pub(super) range: Range<usize>,
    /// The part of it that is executable.
    pub(super) code: Range<usize>,
    pub(super) build_id: Vec<u8>,
    /// Whether it stays for the life of the process.
    pub(super) is_permanent: bool,
}

/// What is loaded at one moment.
pub(super) struct Listing {
    /// In the order of loading. Each that was not known has its unwind data, if there is any.
    pub(super) libraries: Vec<(Library, Option<framehop::Module<Table>>)>,
    /// How many loads there have been since the last listing, of whatever.
    pub(super) loads: usize,
}

struct Doubt {
    addresses: Range<usize>,
    times: Range<Nanos>,
}

pub(super) struct Libraries {
    finder: os::LibraryFinder,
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
    pub(super) fn new() -> Self {
        Self {
            finder: os::LibraryFinder::new(),
            loaded: Vec::new(),
            leaving: Vec::new(),
            doubts: VecDeque::new(),
            generation: 0,
            changed_at: None,
            unwinder: Unwinder::new(),
            cache: unwind::Cache::new(),
        }
    }

    pub(super) fn changed_lately(&self, now: Nanos) -> bool {
        self.changed_at.is_some_and(|changed| now.0 < changed.0 + SECOND)
    }

    pub(super) fn refresh(&mut self, session: &Session) {
        for library in self.leaving.drain(..) {
            self.unwinder.remove_module(library.range.start as u64);
        }
        let before = System.now();
        while self.doubts.front().is_some_and(|doubt| doubt.times.end.0 + 10 * SECOND < before.0) {
            self.doubts.pop_front();
        }
        if let Some(listing) = self.finder.list_if_changed(|library| self.loaded.contains(library))
        {
            self.apply(session, listing, before);
        }
    }

    fn apply(&mut self, session: &Session, listing: Listing, before: Nanos) {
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
            self.generation = session.profiler().next_generation();
            self.changed_at = Some(before);
        }
        let now = System.now();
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
            let (generation, start) = (self.generation as u64, library.range.start as u64);
            // A full queue counts the refusal, here and below.
            let _ = session.profiler().define(&Unload { generation, program: 0, start });
            if was_replaced {
                self.unwinder.remove_module(start);
            } else {
                self.leaving.push(library.clone());
            }
        }
        for (library, tables) in new {
            let is_certain = unseen == 0 && !gone.iter().any(|other| overlap(&library, other));
            if !is_certain {
                doubt(&library, Nanos(0));
            }
            define(session, &library, if is_certain { since } else { self.generation });
            if let Some(tables) = tables {
                self.unwinder.add_module(tables);
            }
        }
    }

    /// For a dump that begins now, after the first definitions may have been drained.
    pub(super) fn define_all(&self, session: &Session) {
        if session.settings.streams {
            self.loaded.iter().for_each(|library| define(session, library, self.generation));
        }
    }

    pub(super) fn unwind(
        &mut self,
        session: &Session,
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
            } else if lock(&session.generated).contains(address) {
                Code::Generated
            } else {
                Code::Unknown
            }
        };
        let mut walk = unwind::Walk {
            unwinder: &self.unwinder,
            cache: &mut self.cache,
            classify: &classify,
            stack,
        };
        walk.run(&session.settings, capture, copy, walked);
    }
}

fn define(session: &Session, library: &Library, generation: usize) {
    let path = os::library_path(&library.name);
    let mut module = Module::new("").range(library.range.clone()).build_id(&library.build_id);
    module.path = &path;
    let _ = session.profiler().add_module_since(module, generation);
}
