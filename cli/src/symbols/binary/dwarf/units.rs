//! The compilation units of one or more files, and the references between their entries.

use std::cell::OnceCell;
use std::ops::{ControlFlow, Range};
use std::rc::Rc;
use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, DwTag, UnitOffset, UnitType};

use super::paths;
use super::split::{SplitFiles, SplitUnit};
use crate::symbols::binary::build::is_read_as_dwarf;
use crate::symbols::binary::file::{Reader, section_reader};

pub type Sections = gimli::Dwarf<Reader>;
pub type UnitRef<'a> = gimli::UnitRef<'a, Reader>;
pub type Entry = gimli::DebuggingInformationEntry<Reader>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct EntryId {
    pub unit: usize,
    pub offset: UnitOffset,
}

struct Unit {
    part: usize,
    linked: gimli::Unit<Reader>,
    split: OnceCell<Option<SplitUnit>>,
    files: OnceCell<Vec<Option<Rc<str>>>>,
}

/// The sections of one file, and the indices of its units.
pub struct Part {
    pub sections: Arc<Sections>,
    pub units: Range<usize>,
}

pub struct Units {
    units: Vec<Unit>,
    /// In the order given, and then the supplement.
    pub parts: Vec<Part>,
    pub split_files: SplitFiles,
    pub architecture: Option<object::Architecture>,
}

impl Units {
    /// `supplement` holds what `dwz` took out of the others.
    pub fn read<'a>(
        objects: impl Iterator<Item = &'a object::File<'static>>,
        supplement: Option<&object::File<'static>>,
        split_files: SplitFiles,
    ) -> Self {
        let supplement = supplement.map(|object| Arc::new(sections(object)));
        let mut objects = objects.peekable();
        let architecture = objects.peek().map(|object| object::Object::architecture(*object));
        let main = objects.map(|object| Sections { sup: supplement.clone(), ..sections(object) });
        let mut all = Self { units: Vec::new(), parts: Vec::new(), split_files, architecture };
        for sections in main.map(Arc::new).chain(supplement.clone()) {
            let (first, part) = (all.units.len(), all.parts.len());
            let mut headers = sections.units();
            while let Ok(Some(header)) = headers.next() {
                if !matches!(header.type_(), UnitType::Type { .. })
                    && let Ok(linked) = sections.unit(header)
                {
                    let (split, files) = Default::default();
                    all.units.push(Unit { part, linked, split, files });
                }
            }
            all.parts.push(Part { sections, units: first..all.units.len() });
        }
        all
    }

    pub fn indices(&self) -> Range<usize> {
        0..self.units.len()
    }

    pub fn part_of(&self, unit: usize) -> usize {
        self.units[unit].part
    }

    /// What the linked file has of a unit, which includes its addresses and lines.
    pub fn linked(&self, unit: usize) -> UnitRef<'_> {
        let Unit { part, linked, .. } = &self.units[unit];
        linked.unit_ref(&self.parts[*part].sections)
    }

    fn split(&self, unit: usize) -> Option<UnitRef<'_>> {
        let split = self.units[unit].split.get_or_init(|| self.split_files.load(self.linked(unit)));
        split.as_ref().map(|split| split.unit.unit_ref(&split.sections))
    }

    /// What holds a unit's entries, which may be in a file of their own.
    pub fn whole(&self, unit: usize) -> UnitRef<'_> {
        self.split(unit).unwrap_or_else(|| self.linked(unit))
    }

    /// The unit of `part` that `offset` lies in.
    pub fn at_offset(&self, part: usize, offset: DebugInfoOffset) -> Option<usize> {
        let indices = self.parts.get(part)?.units.clone();
        let after = self.units[indices.clone()]
            .partition_point(|unit| unit.linked.header.offset().0 <= offset.0);
        Some(indices.start + after.checked_sub(1)?)
    }

    /// The entry that an attribute in `unit` refers to.
    pub fn follow(&self, unit: usize, reference: AttributeValue<Reader>) -> Option<EntryId> {
        let (unit, offset) = match reference {
            AttributeValue::UnitRef(offset) => return Some(EntryId { unit, offset }),
            AttributeValue::DebugInfoRef(offset) if self.split(unit).is_some() => (unit, offset),
            AttributeValue::DebugInfoRef(offset) => {
                (self.at_offset(self.part_of(unit), offset)?, offset)
            }
            AttributeValue::DebugInfoRefSup(offset) => {
                self.linked(unit).dwarf.sup()?;
                (self.at_offset(self.parts.len() - 1, offset)?, offset)
            }
            _ => return None,
        };
        Some(EntryId { unit, offset: offset.to_unit_offset(&self.whole(unit).header)? })
    }

    /// The whole path of the source file with this number in `unit`.
    pub fn file(&self, unit: usize, number: u64) -> Option<&Rc<str>> {
        let list =
            || paths::listed(self.linked(unit)).map(|file| Some(file?.path().into())).collect();
        self.units[unit].files.get_or_init(list).get(usize::try_from(number).ok()?)?.as_ref()
    }
}

fn sections(object: &object::File<'static>) -> Sections {
    let Ok(sections) = Sections::load(|section| {
        let name = if is_read_as_dwarf(section.name()) { section.name() } else { ".none" };
        Ok::<_, std::convert::Infallible>(section_reader(object, name))
    });
    sections
}

/// Visits the entry at `start`, or the unit's root, and all below it, each before its children.
/// Only entries with a tag in `wanted` have their attributes.
pub fn visit(
    unit: UnitRef<'_>,
    start: Option<UnitOffset>,
    wanted: &[DwTag],
    mut each: impl FnMut(&Entry) -> ControlFlow<()>,
) {
    let mut walk = || -> gimli::Result<()> {
        let (mut entries, mut entry) = (unit.entries_raw(start)?, Entry::null());
        loop {
            (entry.offset, entry.depth) = (entries.next_offset(), entries.next_depth());
            if let Some(abbreviation) = entries.read_abbreviation()? {
                entry.tag = abbreviation.tag();
                entry.attrs.clear();
                if wanted.contains(&entry.tag) {
                    entries.read_attributes(abbreviation.attributes(), &mut entry.attrs)?;
                } else {
                    entries.skip_attributes(abbreviation.attributes())?;
                }
                if each(&entry).is_break() {
                    return Ok(());
                }
            }
            if entries.next_depth() <= 0 {
                return Ok(());
            }
        }
    };
    // What comes before damage is still right.
    walk().ok();
}

/// The ranges that are not empty.
pub fn ranges(found: gimli::Result<gimli::RangeIter<Reader>>) -> impl Iterator<Item = Range<u64>> {
    let mut found = found.ok();
    let all = std::iter::from_fn(move || found.as_mut()?.next().ok()?);
    all.map(|range| range.begin..range.end).filter(|range| !range.is_empty())
}

pub fn number(entry: &Entry, name: gimli::DwAt) -> Option<u64> {
    entry.attr(name)?.udata_value()
}

/// `None` for line 0, which stands for no line.
pub fn line(entry: &Entry, name: gimli::DwAt) -> Option<u32> {
    number(entry, name)?.try_into().ok().filter(|&line| line != 0)
}
