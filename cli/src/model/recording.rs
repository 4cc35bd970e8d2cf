//! The names that a recording carries for its dumps.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use tickprof::format::{self, Function, Location, Member, Record, SourceFile, Stack};

use super::machine_code::Body;
use super::stack::RawStack;
use super::warning::Warning;
use crate::Map;

/// Stands in a warning's record for all dumps. No dump has this id.
pub const WHOLE_RUN: u64 = 1 << 24;

#[derive(Default)]
pub struct Recording {
    pub head: format::Recording<'static>,
    /// By the id of the dump.
    pub members: Map<u64, Member>,
    pub texts: Map<u64, Rc<str>>,
    pub functions: HashMap<u64, Function<'static>>,
    pub locations: HashMap<u64, Location<'static>>,
    stacks: Map<u64, Stack<'static>>,
    /// The index of the one that is likely to be asked for next, as they are in their dumps' order.
    next_stack: Cell<usize>,
    warnings: HashMap<u64, Vec<Warning>>,
    source_files: Vec<SourceFile>,
    listings: Vec<format::Listing<'static>>,
    binaries_with_lines: OnceCell<HashSet<Rc<str>>>,
}

/// What a source file must be.
#[derive(Clone, Copy, PartialEq)]
pub enum Version {
    Checksum(u64),
    /// It was last changed by then, in nanoseconds since 1970.
    BuiltAt(u64),
}

/// A dump's place in a recording.
#[derive(Clone)]
pub struct Recorded {
    pub recording: Rc<Recording>,
    pub dump: u32,
}

impl Recording {
    /// Takes in the records that only a recording has.
    pub fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Recording(head) => {
                let empty_files = head.empty_files.into_owned().into();
                self.head = format::Recording { empty_files, ..head };
            }
            Record::Member(member) => _ = self.members.insert(member.dump, member),
            Record::Function(function) => {
                let name = function.name.into_owned().into();
                let aliases = function.aliases.into_owned().into();
                self.functions.insert(function.id, Function { name, aliases, ..function });
            }
            Record::Location(location) => {
                let frames = location.frames.into_owned().into();
                self.locations.insert(location.id, Location { frames, ..location });
            }
            Record::Stack(stack) => {
                let [locations, user_locations] =
                    [stack.locations, stack.user_locations].map(|list| list.into_owned().into());
                self.stacks.insert(stack.key, Stack { locations, user_locations, ..stack });
            }
            Record::Warning(record) => {
                self.warnings.entry(record.dump).or_default().push(Warning::read(&record));
            }
            Record::SourceFile(file) => self.source_files.push(file),
            Record::Listing(listing) => {
                let body = listing.body.into_owned().into();
                self.listings.push(format::Listing { body, ..listing });
            }
            _ => {}
        }
    }

    /// `None` for 0. A text whose line was lost still differs from the others.
    pub fn text(&self, id: u64) -> Option<Rc<str>> {
        (id != 0).then(|| self.texts.get(&id).cloned().unwrap_or_else(|| format!("#{id}").into()))
    }

    /// The function at `address` of the binary with this path, if its code was kept.
    pub fn body(&self, binary: &str, address: u64) -> Option<Body> {
        let mut there = self.listings.iter().filter(|of| (of.start..of.end).contains(&address));
        Body::unpack(&there.find(|of| self.text(of.binary).as_deref() == Some(binary))?.body)
    }

    pub fn warnings(&self, dump: u64) -> &[Warning] {
        self.warnings.get(&dump).map_or(&[], Vec::as_slice)
    }

    pub fn source_versions(&self) -> impl Iterator<Item = (Rc<str>, Version)> {
        let version = |file: &SourceFile| match file.checksum {
            0 => Version::BuiltAt(file.built),
            sum => Version::Checksum(sum),
        };
        self.source_files
            .iter()
            .filter_map(move |file| Some((self.text(file.path)?, version(file))))
    }

    /// Whether all of its stacks together have at most so many frames, inlined ones included.
    pub fn has_at_most(&self, frames: u64) -> bool {
        let lists = || self.stacks.values().flat_map(|of| [&*of.locations, &*of.user_locations]);
        let size = |location: &Location<'_>| location.frames.len() as u64 / 3;
        let largest: u64 = self.locations.values().map(size).fold(1, u64::max);
        // The first bound is nearly always enough, and takes no look-ups.
        lists().map(|list| list.len() as u64).sum::<u64>().saturating_mul(largest) <= frames
            || lists().flatten().map(|id| self.locations.get(id).map_or(1, size)).sum::<u64>()
                <= frames
    }

    /// Whether the binary at `path` gave source lines.
    pub fn has_lines_of(&self, path: &str) -> bool {
        self.binaries_with_lines.get_or_init(|| self.find_binaries_with_lines()).contains(path)
    }

    fn find_binaries_with_lines(&self) -> HashSet<Rc<str>> {
        let frames = self.locations.values().flat_map(|location| location.frames.as_chunks().0);
        let functions = frames
            .filter_map(|&[function, _, line]| self.functions.get(&function).filter(|_| line != 0));
        functions.filter_map(|function| self.text(function.binary)).collect()
    }
}

impl Recorded {
    pub fn member(&self) -> Option<&Member> {
        self.recording.members.get(&u64::from(self.dump))
    }

    pub fn was_interrupted(&self) -> bool {
        self.member().is_some_and(|member| member.interrupted != 0)
    }

    pub fn stack(&self, stack: &RawStack<'_>) -> Option<&Stack<'static>> {
        let Recording { stacks, next_stack, .. }: &Recording = &self.recording;
        let (key, next): (u64, usize) = (stack.key(self.dump), next_stack.get());
        let is_next: bool = stacks.get_index(next).is_some_and(|(found, _)| *found == key);
        let index: usize = if is_next { next } else { stacks.get_index_of(&key)? };
        next_stack.set(index + 1);
        Some(&stacks[index])
    }

    pub fn warnings(&self) -> &[Warning] {
        self.recording.warnings(self.dump.into())
    }
}
