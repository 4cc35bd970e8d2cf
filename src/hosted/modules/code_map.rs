//! The libraries by address, and the unwind rules that have been looked up in them.

use core::ops::Range;
use std::vec::Vec;

use tickprof_unwind::code::Text;
use tickprof_unwind::{Place, Rule};

use super::library::{Library, Load};
use super::memory::{CachedReader, Reader};
use super::tables::Tables;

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
    rules: Vec<(u64, Rule)>,
    reader: Reader,
}

const NO_RULE: (u64, Rule) = (0, Rule::Missing);

/// A place in half the room. No program has code in the upper half of memory.
#[inline]
fn key(place: Place) -> u64 {
    place.instruction() << 1 | u64::from(place.is_calling())
}

impl CodeMap {
    pub(super) fn new(reader: Reader) -> Self {
        Self { mapped: Vec::new(), rules: Vec::new(), reader }
    }

    pub(super) fn text(&self) -> Text<CachedReader> {
        self.reader.text()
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
        for cached in self.rules.iter_mut().filter(|(key, _)| range.contains(&(*key as usize >> 1)))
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

    pub(super) fn tables_at(&mut self, address: u64) -> Option<&mut (dyn Tables + 'static)> {
        let mapped = self.at(address as usize)?;
        mapped.is_confirmed = false;
        mapped.library.tables.as_deref_mut()
    }

    pub(super) fn function(&mut self, address: u64) -> Option<Range<u64>> {
        self.tables_at(address)?.function(address)
    }

    #[inline]
    pub(super) fn rule(&mut self, place: Place) -> Rule {
        let index = (place.pc() ^ place.pc() >> 11) as usize % CACHED_RULES;
        match self.rules.get(index) {
            Some(&(cached, rule)) if cached == key(place) => rule,
            _ => self.cache_rule(index, place),
        }
    }

    #[cold]
    fn cache_rule(&mut self, index: usize, place: Place) -> Rule {
        if self.rules.is_empty() && self.rules.try_reserve_exact(CACHED_RULES).is_ok() {
            self.rules.resize(CACHED_RULES, NO_RULE);
        }
        let rule = self.look_up(place);
        if let Some(cached) = self.rules.get_mut(index).filter(|_| place.instruction() >> 63 == 0) {
            *cached = (key(place), rule);
        }
        rule
    }

    fn look_up(&mut self, place: Place) -> Rule {
        let address = place.instruction();
        let rule = self.tables_at(address).map_or(Rule::Missing, |tables| tables.rule(place));
        // Of the C libraries and kernels that describe this code, some do so only in part.
        let may_be_signal =
            cfg!(target_os = "linux") && matches!(rule, Rule::Missing | Rule::Complex(_));
        if may_be_signal && self.text().is_signal_return(place.pc()) {
            return Rule::SignalReturn;
        }
        let (Rule::Missing, Place::Returning(pc)) = (rule, place) else { return rule };
        match self.at(address as usize).map(|mapped| mapped.library.entry) {
            Some(Some(entry)) if (address as usize).wrapping_sub(entry) < ENTRY_BYTES => Rule::Root,
            None if self.text().call_before(pc).is_none() => Rule::NoCall,
            _ => Rule::Missing,
        }
    }
}
