//! An ELF object's `.eh_frame` and `.debug_frame`.
//!
//! Nothing is read until a sample needs it, and `.eh_frame` is never copied.

use core::ops::Range;
use std::borrow::Cow;
use std::boxed::Box;
use std::vec::Vec;

use tickprof_unwind::tables::{Dwarf, Kind, Section};
use tickprof_unwind::{Entry, Frame, Memory, Place, Rule, Step};

use super::Tables;
use crate::hosted::modules::memory::{NATIVE, Reader};
use crate::hosted::platform;

/// Where an object lies in memory.
pub struct Placement {
    /// What has been added to the addresses in its file.
    pub bias: usize,
    pub range: Range<usize>,
    pub eh_frame_hdr: Option<Range<usize>>,
    /// Its read-only segments, if it is never unloaded.
    pub lasting: Vec<&'static [u8]>,
}

impl Placement {
    /// What lasts is read without a system call.
    fn section(&self, range: Range<usize>) -> Section {
        let from_start =
            |of: &&'static [u8]| of.get(range.start.wrapping_sub(of.as_ptr().addr())..);
        let content = self.lasting.iter().find_map(from_start).unwrap_or_default();
        Section {
            address: range.start as u64,
            length: range.len(),
            content: Cow::Borrowed(content),
        }
    }
}

/// What only an object's file has.
#[derive(Default)]
pub struct FileSections {
    /// Where it lies in memory.
    pub eh_frame: Option<Range<usize>>,
    pub debug_frame: Vec<u8>,
}

pub struct DwarfTables {
    object: Placement,
    reader: Reader,
    /// Called when the linker's index first has no answer.
    read_file: Option<Box<dyn FnOnce() -> FileSections + Send>>,
    is_indexed: bool,
    dwarf: Dwarf,
}

impl DwarfTables {
    pub fn new(
        object: Placement,
        reader: Reader,
        read_file: impl FnOnce() -> FileSections + Send + 'static,
    ) -> Self {
        let (read_file, dwarf) =
            (Some(Box::new(read_file) as _), Dwarf::new(NATIVE.word as u8, true));
        Self { object, reader, read_file, is_indexed: false, dwarf }
    }

    /// Asks the tables that have been opened, and if they have no answer, the others.
    fn ask<T>(&mut self, question: impl Fn(&Dwarf, &dyn Memory) -> Option<T>) -> Option<T> {
        let memory = &self.reader.memory();
        if let Some(index) = self.object.eh_frame_hdr.take() {
            // The index does not say where the section ends. Its entries do.
            let section_at =
                |start: u64| self.object.section(start as usize..self.object.range.end);
            self.is_indexed =
                self.dwarf.add_indexed(memory, self.object.section(index), section_at).is_some();
        }
        question(&self.dwarf, memory).or_else(|| {
            let file = self.read_file.take_if(|_| platform::has_spare_memory())?();
            let is_own =
                |function: &Range<u64>| self.object.range.contains(&(function.start as usize));
            if let Some(range) = file.eh_frame.filter(|_| !self.is_indexed) {
                self.dwarf.add(memory, Kind::EhFrame, self.object.section(range), is_own);
            }
            let (length, content) = (file.debug_frame.len(), Cow::Owned(file.debug_frame));
            let kind = Kind::DebugFrame(self.object.bias as u64);
            self.dwarf.add(memory, kind, Section { address: 0, length, content }, is_own);
            question(&self.dwarf, memory)
        })
    }
}

impl Tables for DwarfTables {
    fn rule(&mut self, place: Place) -> Rule {
        let rule = self.ask(|dwarf, memory| {
            Some(dwarf.rule(memory, NATIVE, place)).filter(|&rule| rule != Rule::Missing)
        });
        rule.unwrap_or(Rule::Missing)
    }

    fn follow(&mut self, entry: Entry, frame: &Frame, stack: &dyn Memory) -> Step {
        self.dwarf.follow(&self.reader.memory(), entry, 0, frame, stack)
    }

    fn function(&mut self, address: u64) -> Option<Range<u64>> {
        self.ask(|dwarf, memory| dwarf.function(memory, address))
    }
}
