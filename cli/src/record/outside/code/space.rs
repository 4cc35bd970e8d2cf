//! The code that one process has mapped, as the unwinder asks for it.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use tickprof_unwind::code::Text;
use tickprof_unwind::{Arch, Code, Entry, Frame, Memory, Place, Rule, Step, Stop};

use super::elf::Elf;
use super::memory::{LiveMemory, Pages, in_pieces};
use super::shelf::{File, Mapped};

#[derive(Clone)]
pub struct Mapping {
    pub addresses: Range<u64>,
    offset: u64,
    pub inode: u64,
    pub file: Option<Rc<File>>,
    bias: OnceCell<u64>,
}

impl Mapping {
    /// `None` for code that a runtime made.
    pub fn binary(&self) -> Option<&Rc<File>> {
        self.file.as_ref().filter(|file| !file.is_generated())
    }

    /// What has been added to the addresses in its file. If that is not at hand, they are offsets.
    pub fn bias(&self) -> u64 {
        *self.bias.get_or_init(|| {
            let Range { start, end } = self.addresses;
            let offsets = self.offset..self.offset.saturating_add(end - start);
            let bias = self.elf().and_then(|elf| elf.bias(start, offsets));
            bias.unwrap_or(start.wrapping_sub(self.offset))
        })
    }

    pub fn elf(&self) -> Option<&Elf> {
        self.file.as_ref()?.elf()
    }

    fn part(&self, addresses: Range<u64>) -> Option<Self> {
        let offset = self.offset.wrapping_add(addresses.start.wrapping_sub(self.addresses.start));
        (!addresses.is_empty()).then(|| Self { addresses, offset, ..self.clone() })
    }
}

/// The kernel does not say what is unmapped, so a mapping stays until another takes its place.
pub struct Space {
    pub process: u32,
    /// In the order of their addresses. A child shares them until it maps its own.
    mappings: Rc<Vec<Mapping>>,
    /// The first that was mapped.
    pub program: Option<Mapping>,
    generated: Pages,
}

impl Space {
    pub fn new(process: u32) -> Self {
        Self { process, mappings: Rc::default(), program: None, generated: Pages::default() }
    }

    pub fn forked(&self, process: u32) -> Self {
        Self {
            mappings: self.mappings.clone(),
            program: self.program.clone(),
            ..Self::new(process)
        }
    }

    pub fn map(&mut self, mapped: &Mapped<'_>, file: Option<Rc<File>>) {
        let Mapped { addresses: Range { start, end }, offset, inode, .. } = *mapped;
        let new = Mapping { addresses: start..end, offset, inode, file, bias: OnceCell::new() };
        if self.program.is_none() && new.file.is_some() {
            self.program = Some(new.clone());
        }
        let all = Rc::make_mut(&mut self.mappings);
        let first = all.partition_point(|old| old.addresses.end <= start);
        let covered = first..all.partition_point(|old| old.addresses.start < end).max(first);
        let before = all[covered.clone()].first().and_then(|of| of.part(of.addresses.start..start));
        let after = all[covered.clone()].last().and_then(|of| of.part(end..of.addresses.end));
        all.splice(covered, before.into_iter().chain([new]).chain(after));
    }

    pub fn at(&self, address: u64) -> Option<&Mapping> {
        let index = self.mappings.partition_point(|mapping| mapping.addresses.end <= address);
        self.mappings.get(index).filter(|mapping| mapping.addresses.start <= address)
    }

    /// Where `file` is. V8 maps a part of its own a second time, beside the code that it makes.
    pub fn largest_of(&self, file: &Rc<File>) -> Option<&Mapping> {
        let is_it = |of: &&Mapping| of.file.as_ref().is_some_and(|other| Rc::ptr_eq(other, file));
        self.mappings.iter().filter(is_it).max_by_key(|of| of.addresses.end - of.addresses.start)
    }

    /// A runtime may change it at any time.
    pub fn forget_generated_code(&mut self) {
        self.generated = Pages::default();
    }

    fn elf_at(&self, address: u64) -> Option<(&Elf, u64)> {
        self.at(address).and_then(|mapping| Some((mapping.elf()?, mapping.bias())))
    }
}

impl Memory for &Space {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let live = |at: u64, page: &mut [u8]| LiveMemory(self.process).read(at, page);
        match self.elf_at(address) {
            Some((elf, bias)) => Memory::read(&elf, address.wrapping_sub(bias), buffer),
            None => in_pieces(address, buffer, |at, rest| self.generated.read(at, rest, live)),
        }
    }
}

pub struct SpaceCode<'a>(pub &'a Space, pub &'static Arch);

impl<'a> Code for SpaceCode<'a> {
    type Memory = &'a Space;

    fn text(&self) -> Text<&'a Space> {
        Text::new(self.1, self.0)
    }

    fn holds(&mut self, address: u64) -> bool {
        self.0.at(address).is_some()
    }

    fn file_at(&mut self, address: u64) -> Option<u64> {
        self.0.at(address)?.binary().map(|file| Rc::as_ptr(file).addr() as u64)
    }

    fn function(&mut self, address: u64) -> Option<Range<u64>> {
        let (elf, bias) = self.0.elf_at(address)?;
        let Range { start, end } = elf.function(address.wrapping_sub(bias))?;
        Some(start.wrapping_add(bias)..end.wrapping_add(bias))
    }

    fn rule(&mut self, place: Place) -> Rule {
        match self.0.at(place.instruction()).map(|mapping| (mapping.elf(), mapping.bias())) {
            Some((Some(elf), bias)) => elf.rule(self.1, place.less(bias)),
            Some((None, _)) => Rule::Missing,
            None => Rule::NoCall,
        }
    }

    fn follow(&mut self, entry: Entry, frame: &Frame, stack: &dyn Memory) -> Step {
        let (elf, bias) = self.0.elf_at(frame.place.instruction()).ok_or(Stop::Broken)?;
        elf.follow(entry, bias, frame, stack).ok_or(Stop::Broken)?
    }

    fn without_signature(&mut self, address: u64) -> u64 {
        if self.1.signs_addresses { address & ((1 << 48) - 1) } else { address }
    }
}
