//! A Mach-O's debug map: its DWARF stays in the object files, until `dsymutil` makes a `.dSYM`.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;
use object::read::archive::ArchiveFile;
use object::read::macho::{FatArch, MachOFatFile32};
use object::{Object, ObjectMap, ObjectMapEntry, ObjectSection, ObjectSymbol, SectionIndex};

use crate::symbols::binary::file::{self, File, is_code};
use crate::symbols::binary::intervals::Intervals;
use crate::symbols::binary::listed_symbols::code_symbols;
use crate::symbols::binary::split_debug_paths::SplitDebugPaths;
use crate::symbols::binary::table::SymbolTable;

/// How far before and after a relocation's address the linker may change the code.
const REWRITTEN: (u64, u64) = (3, 8);

struct ObjectFile {
    object: object::File<'static>,
    symbols: OnceCell<HashMap<&'static [u8], (SectionIndex, u64)>>,
    /// Sorted addresses.
    relocations: OnceCell<Vec<u64>>,
}

pub struct DebugMap {
    binary: Rc<File>,
    map: ObjectMap<'static>,
    /// Indices of the map's entries. Data and a function's other names have no size.
    entries: Intervals<usize>,
    found: Vec<ObjectFile>,
    /// For each file in the map, its index among those found.
    indices: Vec<Option<usize>>,
    /// For each function's address in the binary, that in its object file.
    functions: RefCell<HashMap<u64, Option<u64>>>,
    missing: OnceCell<PathBuf>,
}

impl DebugMap {
    pub fn read(binary: &Rc<File>, split_paths: &SplitDebugPaths) -> Option<Self> {
        let map = binary.object.as_ref()?.object_map();
        let (mut found, mut mapped) = (Vec::new(), HashMap::default());
        let open = |listed: &object::read::ObjectMapFile<'static>| {
            let find = || {
                split_paths.places(&path_of(listed.path())).find_map(|path| contents(&path, binary))
            };
            let bytes = (*mapped.entry(listed.path()).or_insert_with(find))?;
            let bytes = listed.member().map_or(Some(bytes), |name| member(bytes, name))?;
            let (symbols, relocations) = Default::default();
            found.push(ObjectFile {
                object: object::File::parse(bytes).ok()?,
                symbols,
                relocations,
            });
            Some(found.len() - 1)
        };
        let indices: Vec<_> = map.objects().iter().map(open).collect();
        let extent = |entry: &ObjectMapEntry<'_>| {
            entry.address()..entry.address().saturating_add(entry.size())
        };
        let entries = map.symbols().iter().map(extent).zip(0..).collect();
        let (binary, (functions, missing)) = (binary.clone(), Default::default());
        (!indices.is_empty()).then_some(Self {
            binary,
            map,
            entries,
            found,
            indices,
            functions,
            missing,
        })
    }

    /// The object files that were found, each with its symbols.
    pub fn parts(&self) -> Vec<(&object::File<'static>, Rc<SymbolTable>)> {
        let table = |object| Rc::new(SymbolTable::new(code_symbols(object), &[], None));
        self.found.iter().map(|file| (&file.object, table(&file.object))).collect()
    }

    /// The part that has the code at `address`, and the address there.
    pub fn translate(&self, address: u64) -> Option<(usize, u64)> {
        let function = &self.map.symbols()[*self.entries.at(address).next()?];
        let part = self.indices[function.object_index()];
        let find = || self.found[part?].address_of(function, &self.binary);
        let start = *self.functions.borrow_mut().entry(function.address()).or_insert_with(find);
        if start.is_none() {
            self.missing.get_or_init(|| path_of(function.object(&self.map).path()));
        }
        Some((part?, start?.wrapping_add(address - function.address())))
    }

    /// The first object file that was needed and is gone, or is of another build.
    pub fn missing_file(&self) -> Option<&Path> {
        self.missing.get().map(PathBuf::as_path)
    }
}

impl ObjectFile {
    /// Where `function` is, if its code is that in `binary`. Nothing else ties the two files:
    /// rustc has the linker leave out their dates.
    fn address_of(&self, function: &ObjectMapEntry<'_>, binary: &File) -> Option<u64> {
        let &(section, start) = self.symbols().get(function.name())?;
        let section = self.object.section_by_index(section).ok()?;
        let before = section.data_range(start, function.size()).ok()??;
        let mut linked = binary.object.as_ref()?.sections();
        let after = linked
            .find_map(|found| found.data_range(function.address(), function.size()).ok()?)?;
        let relocations = self.relocations();
        let is_rewritten = |address: u64| {
            let next = relocations.partition_point(|&at| at.saturating_add(REWRITTEN.1) <= address);
            relocations.get(next).is_some_and(|&at| at.saturating_sub(REWRITTEN.0) <= address)
        };
        let mut bytes = before.iter().zip(after).zip(0..);
        let is_same = |((a, b), offset)| a == b || is_rewritten(start.wrapping_add(offset));
        bytes.all(is_same).then_some(start)
    }

    fn symbols(&self) -> &HashMap<&'static [u8], (SectionIndex, u64)> {
        let place = |symbol: object::Symbol<'static, '_>| {
            Some((symbol.name_bytes().ok()?, (symbol.section_index()?, symbol.address())))
        };
        self.symbols.get_or_init(|| self.object.symbols().filter_map(place).collect())
    }

    fn relocations(&self) -> &[u64] {
        self.relocations.get_or_init(|| {
            let mut addresses = Vec::new();
            for section in self.object.sections().filter(is_code) {
                let offsets = section.relocations().map(|(offset, _)| offset);
                addresses.extend(offsets.map(|offset| section.address().wrapping_add(offset)));
            }
            addresses.sort_unstable();
            addresses
        })
    }
}

fn path_of(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// The file at `path`, or its slice for the architecture of `binary` if it is fat.
fn contents(path: &Path, binary: &File) -> Option<&'static [u8]> {
    let bytes = file::contents(path).ok()?;
    let Ok(fat) = MachOFatFile32::parse(bytes) else { return Some(bytes) };
    let mut slices = fat.arches().iter();
    slices.find(|slice| Some(slice.architecture()) == binary.architecture())?.data(bytes).ok()
}

fn member(archive: &'static [u8], name: &[u8]) -> Option<&'static [u8]> {
    let mut members = ArchiveFile::parse(archive).ok()?.members().map_while(Result::ok);
    members.find(|member| member.name() == name)?.data(archive).ok()
}
