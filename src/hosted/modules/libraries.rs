//! Keeping track of code as it is loaded, unloaded and generated, and telling the dump.
//!
//! Changes are found after the fact, so a sample taken between two looks may lie in code that has
//! since been replaced. Wherever that cannot be ruled out the address is in doubt for that time, and
//! the stack ends there: no name is better than another library's.

use core::ops::Range;
use std::boxed::Box;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::vec::Vec;

use super::aliases::Aliases;
use super::code_map::CodeMap;
use super::generated::{AddressSet, GeneratedCode};
use super::library::{Library, LibraryFinder, Listing};
use super::vdso;
use super::walk::{CopyUnwinder, Unwinding};
use crate::Nanos;
use crate::hosted::capture::{Capture, lock};
use crate::hosted::internals::{Core, Flags, Module, Stack, Word, list};
use crate::hosted::platform::{Platform, has_spare_memory};

const SECOND: u64 = 1_000_000_000;
/// A pause lasts this many times as long as looking for generated code took.
const PAUSE_PER_LOOK: u64 = 200;

/// Samples from before `until` may have found other code at these addresses.
struct ReplacedRange {
    addresses: Range<usize>,
    until: Nanos,
}

pub struct Libraries {
    platform: &'static dyn Platform,
    finder: Box<dyn LibraryFinder>,
    code: CodeMap,
    aliases: Aliases,
    unwinder: CopyUnwinder,
    /// The oldest first.
    doubts: VecDeque<ReplacedRange>,
    /// The generation of the last unloading: what is loaded since may have been there from then on.
    generation: usize,
    changed_at: Option<Nanos>,
    /// Whether samples have been unwound while a change could not be listed.
    is_behind: bool,
    /// Whether a sample has been in code that is in no library, and was not registered.
    suspects_jit: bool,
    /// Where the functions lie that a JIT has published.
    published: AddressSet,
    /// Where it has room for code, and when that may next be looked up.
    anonymous: AddressSet,
    next_look: u64,
}

impl Libraries {
    pub fn new(
        platform: &'static dyn Platform,
        finder: Box<dyn LibraryFinder>,
        options: Unwinding,
    ) -> Self {
        Self {
            platform,
            code: CodeMap::new(finder.reader()),
            finder,
            aliases: Aliases::default(),
            unwinder: CopyUnwinder::new(options),
            doubts: VecDeque::new(),
            generation: 0,
            changed_at: None,
            is_behind: false,
            suspects_jit: false,
            published: AddressSet::default(),
            anonymous: AddressSet::default(),
            next_look: 0,
        }
    }

    pub fn has_go(&self) -> bool {
        self.finder.has_go()
    }

    /// A JIT may name its code only at the end, and its interpreter may return to where no call is.
    /// So after a walk has failed, all its memory counts as code. Returns whether there is more of it.
    fn look_for_generated_code(&mut self, now: Nanos) -> bool {
        if !self.suspects_jit || now.0 < self.next_look || !has_spare_memory() {
            return false;
        }
        let (started, mut has_grown) = (self.platform.now(), false);
        for range in self.finder.anonymous_code() {
            has_grown |=
                !self.anonymous.contains(range.start) || !self.anonymous.contains(range.end - 1);
            self.anonymous.add(range);
        }
        let took = self.platform.now().0 - started.0;
        self.next_look = now.0 + (PAUSE_PER_LOOK * took).clamp(SECOND / 50, 10 * SECOND);
        has_grown
    }

    pub fn changed_lately(&self, now: Nanos) -> bool {
        self.changed_at.is_some_and(|changed| now.0 < changed.0 + SECOND)
    }

    /// Call it after the samples were taken, and before they are unwound. `found` is told of
    /// each new library.
    pub fn refresh(&mut self, core: Core<'_>, found: impl FnMut(&Library)) {
        let now = self.platform.now();
        while self.doubts.front().is_some_and(|doubt| doubt.until.0 + 10 * SECOND < now.0) {
            self.doubts.pop_front();
        }
        self.code.all().iter_mut().for_each(|mapped| mapped.is_confirmed = false);
        if self.is_behind || self.finder.has_changed() {
            match has_spare_memory().then(|| self.finder.list()).flatten() {
                Some(listing) => {
                    listing.added.iter().for_each(found);
                    self.apply(core, listing);
                }
                None => self.is_behind = true,
            }
        }
        self.name_generated_code(core);
    }

    fn apply(&mut self, core: Core<'_>, Listing { added, removed, has_gaps }: Listing) {
        let has_gaps = core::mem::take(&mut self.is_behind) || has_gaps;
        let gone: Vec<_> =
            removed.into_iter().filter_map(|load| Some(self.code.remove(load)?.range)).collect();
        let since = self.generation;
        if has_gaps || !gone.is_empty() {
            self.generation = core.next_generation();
            self.changed_at = Some(self.platform.now());
            self.unwinder.forget_code();
        }
        // A sample that is later than this has the new generation.
        let until = self.platform.now();
        for range in &gone {
            self.doubts.push_back(ReplacedRange { addresses: range.clone(), until });
            core.define_unload(range.start, self.generation);
        }
        for library in added {
            let Range { start, end } = library.range;
            let is_certain =
                !has_gaps && gone.iter().all(|old| old.end <= start || end <= old.start);
            if !is_certain {
                self.doubts.push_back(ReplacedRange { addresses: start..end, until });
            }
            define(core, &library, if is_certain { since } else { self.generation });
            self.code.add(library);
        }
    }

    /// Puts in the dump the names that a JIT has published. True if some must wait until the names
    /// have been drained.
    pub fn name_generated_code(&mut self, core: Core<'_>) -> bool {
        let mut define = |addresses: Range<usize>, name: &[u8]| {
            // Runtimes also list code of their own files, which has better names there.
            if self.code.at(addresses.start).is_some() || !has_spare_memory() {
                return;
            }
            // A name comes after its code has run, perhaps only at the end. So it holds for earlier
            // samples too, unless other code has been there.
            let mut since = self.generation;
            if self.published.overlaps(&addresses) {
                since = core.next_generation();
                let until = self.platform.now();
                self.doubts.push_back(ReplacedRange { addresses: addresses.clone(), until });
            }
            self.published.add(addresses.clone());
            core.define_code(name, addresses, since);
        };
        while self.suspects_jit && !core.are_names_filling_up() {
            if !self.finder.name_generated_code(&mut define) {
                return false;
            }
        }
        self.suspects_jit
    }

    /// For a dump that begins now, after the first definitions may have been drained.
    pub fn define_all(&mut self, core: Core<'_>) {
        for mapped in self.code.all() {
            define(core, &mapped.library, self.generation);
            mapped.is_named = false;
        }
        self.finder.rewind_generated_code();
        self.published = AddressSet::default();
    }

    /// Fills in `stack` from a capture, its copy of the stack and the frames of the runtime's walker.
    pub fn unwind(
        &mut self,
        core: Core<'_>,
        registered: &Mutex<GeneratedCode>,
        parts: (&Capture, &[u8], &[Word]),
        stack: &mut Stack,
    ) {
        let time = parts.0.time;
        for is_first in [true, false] {
            let known = [&self.published, &self.anonymous];
            let is_code = |address| {
                known.iter().any(|of| of.contains(address)) || lock(registered).contains(address)
            };
            self.unwinder.unwind(&mut self.code, &is_code, parts, stack);
            if !(is_first
                && stack.flags.contains(Flags::BROKEN)
                && self.look_for_generated_code(time))
            {
                break;
            }
        }
        let published = &self.published;
        let is_generated =
            |address| published.contains(address) || lock(registered).contains(address);
        let mut settled = 0..0;
        let is_settled = |address: usize| {
            settled.contains(&address)
                || self.code.at(address).is_some_and(|mapped| {
                    settled = mapped.library.code.clone();
                    mapped.library.is_permanent && (mapped.is_named || !mapped.library.is_vdso())
                })
        };
        // Most stacks lie wholly in code that stays, and has its names.
        if core::iter::once(stack.pc)
            .chain(stack.callers.iter().map(|caller| caller.wrapping_sub(1)))
            .all(is_settled)
        {
            return;
        }
        let mut unalias = |address: &mut usize| {
            if self.code.at(*address).is_none() && !is_generated(*address) {
                let original =
                    self.aliases.original(&mut *self.finder, &mut self.code, *address, time);
                *address = original.unwrap_or(*address);
            }
        };
        unalias(&mut stack.pc);
        stack.callers.iter_mut().for_each(unalias);
        let callers = stack.callers.iter().map(|caller| caller.wrapping_sub(1));
        let mut addresses = core::iter::once(stack.pc).chain(callers);
        let first_in_doubt = addresses.position(|address| {
            self.prepare_names(core, registered, address);
            self.is_in_doubt(address, time)
        });
        if let Some(index) = first_in_doubt {
            if index == 0 {
                stack.pc = 0;
            }
            stack.callers.truncate(index.saturating_sub(1));
            stack.flags = Flags::BROKEN;
        }
    }

    /// Sees to it that the dump will have a name for `address`, if no file has.
    fn prepare_names(&mut self, core: Core<'_>, registered: &Mutex<GeneratedCode>, address: usize) {
        let Some(mapped) = self.code.at(address) else {
            self.suspects_jit = self.suspects_jit || !lock(registered).contains(address);
            return;
        };
        if mapped.library.is_vdso() && !mapped.is_named && has_spare_memory() {
            mapped.is_named = true;
            let (range, mut exports) = (mapped.library.range.clone(), Vec::new());
            self.finder.name_vdso_exports(&mut |range, name| {
                exports.extend(has_spare_memory().then(|| (range, name.to_vec())))
            });
            for (function, name) in vdso::with_inner_functions(&mut self.code, range, exports) {
                core.define_code(&name, function, 0);
            }
        }
    }

    fn is_in_doubt(&mut self, address: usize, time: Nanos) -> bool {
        let mut recent = self.doubts.iter().rev().take_while(|doubt| doubt.until > time);
        if recent.any(|doubt| doubt.addresses.contains(&address)) {
            return true;
        }
        self.code.at(address).is_some_and(|mapped| {
            mapped.is_confirmed = mapped.is_confirmed
                || mapped.library.is_permanent
                || self.finder.is_still_loaded(&mapped.library);
            !mapped.is_confirmed
        })
    }
}

fn define(core: Core<'_>, library: &Library, since: usize) {
    core.define_module(&Module {
        generation: since as u64,
        program: 0,
        start: library.range.start as u64,
        end: library.range.end as u64,
        build_id: list(&library.build_id),
        path: list(&library.path),
        code_checksum: library.stamp.code_checksum.into(),
        modified: library.stamp.modified,
    });
}
