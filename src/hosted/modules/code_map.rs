//! The libraries by address, and the unwind rules that have been looked up in them.

use core::ops::Range;
use std::vec::Vec;

use super::frame::{Frame, Place, Rule, Stop};
use super::library::{Library, Load};
use super::machine::{self, arch};
use super::memory::{Memory, Reader};
use super::tables::Tables;
use crate::hosted::capture::StackCopy;

const CACHED_RULES: usize = 2048;
/// How far the few instructions reach with which a process starts.
const ENTRY_BYTES: usize = 96;

pub(super) struct Mapped {
    pub(super) library: Library,
    /// Whether it has been seen in its place since the last sample, and since its tables were read.
    pub(super) is_confirmed: bool,
    /// Whether its functions have been named in this dump, if that has to be done.
    pub(super) is_named: bool,
}

pub(super) struct CodeMap {
    /// In the order of their addresses.
    mapped: Vec<Mapped>,
    /// By a hash of the place. It is empty until the first sample, which most short programs never get.
    rules: Vec<(Place, Rule)>,
    reader: Reader,
}

const NO_RULE: (Place, Rule) = (Place::Before(0), Rule::Missing);

impl CodeMap {
    pub(super) fn new(reader: Reader) -> Self {
        Self { mapped: Vec::new(), rules: Vec::new(), reader }
    }

    pub(super) fn memory(&self) -> Memory<'static> {
        self.reader.memory()
    }

    pub(super) fn all(&mut self) -> &mut [Mapped] {
        &mut self.mapped
    }

    pub(super) fn add(&mut self, library: Library) {
        if self.mapped.try_reserve(1).is_err() {
            return;
        }
        self.forget_rules(&library.range);
        let index = self.count_starting_by(library.range.start);
        self.mapped.insert(index, Mapped { library, is_confirmed: false, is_named: false });
    }

    pub(super) fn remove(&mut self, load: Load) -> Option<Library> {
        let index = self.mapped.iter().position(|mapped| mapped.library.load == load)?;
        let library = self.mapped.remove(index).library;
        self.forget_rules(&library.range);
        Some(library)
    }

    fn forget_rules(&mut self, range: &Range<usize>) {
        for cached in
            self.rules.iter_mut().filter(|(place, _)| range.contains(&place.instruction()))
        {
            *cached = NO_RULE;
        }
    }

    fn count_starting_by(&self, address: usize) -> usize {
        self.mapped.partition_point(|mapped| mapped.library.range.start <= address)
    }

    /// The library whose code holds `address`.
    pub(super) fn at(&mut self, address: usize) -> Option<&mut Mapped> {
        let index = self.count_starting_by(address).checked_sub(1)?;
        Some(&mut self.mapped[index]).filter(|mapped| mapped.library.code.contains(&address))
    }

    fn tables_at(&mut self, address: usize) -> Option<&mut (dyn Tables + 'static)> {
        let mapped = self.at(address)?;
        mapped.is_confirmed = false;
        mapped.library.tables.as_deref_mut()
    }

    pub(super) fn function(&mut self, address: usize) -> Option<Range<usize>> {
        self.tables_at(address)?.function(address)
    }

    #[inline]
    pub(super) fn rule(&mut self, place: Place) -> Rule {
        let index = (place.pc() ^ place.pc() >> 11) % CACHED_RULES;
        match self.rules.get(index) {
            Some(&(cached, rule)) if cached == place => rule,
            _ => self.cache_rule(index, place),
        }
    }

    #[cold]
    fn cache_rule(&mut self, index: usize, place: Place) -> Rule {
        if self.rules.is_empty() && self.rules.try_reserve_exact(CACHED_RULES).is_ok() {
            self.rules.resize(CACHED_RULES, NO_RULE);
        }
        let rule = self.look_up(place);
        if let Some(cached) = self.rules.get_mut(index) {
            *cached = (place, rule);
        }
        rule
    }

    fn look_up(&mut self, place: Place) -> Rule {
        let address = place.instruction();
        let rule = self.tables_at(address).map_or(Rule::Missing, |tables| tables.rule(place));
        // Of the C libraries and kernels that describe this code, some do so only in part.
        let may_be_signal =
            cfg!(target_os = "linux") && matches!(rule, Rule::Missing | Rule::Complex(_));
        if may_be_signal && self.memory().bytes(place.pc()) == Some(arch::SIGNAL_RETURN) {
            return Rule::SignalReturn;
        }
        let (Rule::Missing, Place::Returning(pc)) = (rule, place) else { return rule };
        match self.at(address).map(|mapped| mapped.library.entry) {
            Some(Some(entry)) if address.wrapping_sub(entry) < ENTRY_BYTES => Rule::Root,
            None if machine::call_before(&self.memory(), pc).is_none() => Rule::NoCall,
            _ => Rule::Missing,
        }
    }

    /// Follows a [`Rule::Complex`].
    pub(super) fn follow(
        &mut self,
        rule: u32,
        frame: &Frame,
        stack: &StackCopy<'_>,
    ) -> Result<Frame, Stop> {
        self.tables_at(frame.place.instruction()).ok_or(Stop::Broken)?.follow(rule, frame, stack)
    }
}
