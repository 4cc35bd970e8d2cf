//! The symbols of code that a file lists.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::Read;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use object::{BinaryFormat, ExportTarget, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::demangle::{is_mangled, is_rust, is_unique, without_clone_suffix};
use super::file::{code_address, is_code};
use crate::model::function::Definition;

/// No symbol table comes near this, so more is damage.
const LARGEST_EMBEDDED_FILE: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Has a size, or is known to be a whole function.
    Function,
    /// An assembly label, which reaches to the next symbol.
    GlobalLabel,
    LocalLabel,
    /// Has no size, in a table that leaves most functions out.
    Export,
}

#[derive(Clone, Debug)]
pub struct Symbol {
    pub range: Range<u64>,
    pub name: Cow<'static, str>,
    pub kind: Kind,
    pub has_size: bool,
    pub is_local: bool,
    /// The source file of a local symbol.
    pub file: Option<&'static str>,
    /// Its other names.
    pub aliases: Vec<Cow<'static, str>>,
}

impl Symbol {
    pub fn function(name: Cow<'static, str>, range: Range<u64>) -> Self {
        let (kind, aliases) = (Kind::Function, Vec::new());
        Self { range, name, kind, has_size: true, is_local: false, file: None, aliases }
    }

    /// Of several names for one address, people call it by the one for which this is least.
    pub fn preference(&self) -> impl Ord + use<> {
        let underscores = self.name.len() - self.name.trim_start_matches('_').len();
        (self.kind, self.is_local, underscores, self.name.len(), Reverse(self.range.end))
    }

    /// What the symbol table knows of where the function is written.
    pub fn definition(&self) -> Option<Definition> {
        let has_namesakes = || !is_unique(&self.name) && !is_rust(&self.name);
        self.file.filter(|_| has_namesakes()).map(Definition::in_file)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.name].into_iter().chain(&self.aliases).map(|name| &**name)
    }
}

#[derive(Default)]
pub struct Listed {
    /// One without a size ends with its section for now.
    pub symbols: Vec<Symbol>,
    /// The addresses of the sections that hold code.
    pub sections: Vec<Range<u64>>,
    /// The addresses of labels that only mark a place within a routine.
    pub inner_labels: HashSet<u64>,
}

impl FromIterator<Listed> for Listed {
    fn from_iter<I: IntoIterator<Item = Listed>>(lists: I) -> Self {
        lists.into_iter().fold(Self::default(), |mut all, list| {
            all.symbols.extend(list.symbols);
            all.sections.extend(list.sections);
            all.inner_labels.extend(list.inner_labels);
            all
        })
    }
}

/// The compressed symbol table that Fedora and Android leave in a stripped binary.
pub fn embedded_symbols(object: &object::File<'static>) -> Option<object::File<'static>> {
    let compressed = object.section_by_name(".gnu_debugdata")?.data().ok()?;
    let mut bytes = Vec::new();
    let reader = lzma_rust2::XzReader::new(compressed, true);
    reader.take(LARGEST_EMBEDDED_FILE).read_to_end(&mut bytes).ok()?;
    object::File::parse(&*bytes.leak()).ok()
}

pub fn code_symbols(object: &object::File<'static>) -> Listed {
    let sections = object.sections().filter(is_code);
    let sections: Vec<Range<u64>> = sections
        .map(|found| found.address()..found.address().saturating_add(found.size()))
        .collect();
    let symbol = |name: Cow<'static, str>, start: u64, size: u64, kind: Kind| {
        let section = sections.iter().find(|section| section.contains(&start))?;
        is_a_name(&name).then(|| match size {
            0 => Symbol { kind, has_size: false, ..Symbol::function(name, start..section.end) },
            _ => Symbol::function(name, start..start.saturating_add(size)),
        })
    };
    let listed = |found: &object::Symbol<'static, '_>, kind: Kind| {
        let wanted =
            !matches!(found.kind(), SymbolKind::Section | SymbolKind::File | SymbolKind::Tls);
        found.section_index().filter(|_| wanted)?;
        let start = code_address(Some(object.architecture()), found.address());
        let symbol =
            symbol(as_written(object, found.name_bytes().ok()?), start, found.size(), kind)?;
        Some(Symbol { is_local: found.is_local(), ..symbol })
    };

    let (mut symbols, mut file) = (Vec::new(), None);
    for found in object.symbols() {
        if found.kind() == SymbolKind::File {
            let name = found.name().ok().and_then(|path| path.rsplit(['/', '\\']).next());
            file = name.filter(|name| !["", "<artificial>", "ld-temp.o"].contains(name));
        }
        let is_label = found.is_local() && found.kind() != SymbolKind::Text;
        let symbol = listed(&found, if is_label { Kind::LocalLabel } else { Kind::GlobalLabel });
        let file = file.filter(|_| found.is_local() && !was_global(&found));
        symbols.extend(symbol.map(|symbol| Symbol { file, ..symbol }));
    }
    let inner_labels = take_inner_labels(object, &mut symbols);
    give_clones_their_files(&mut symbols);
    symbols.extend(object.dynamic_symbols().filter_map(|found| listed(&found, Kind::Export)));
    if object.format() != BinaryFormat::Elf {
        for export in object.exports().into_iter().flatten().map_while(Result::ok) {
            if let (Some(name), ExportTarget::Address { address }) =
                (export.name().into_name(), export.target())
            {
                let name = as_written(object, name).into_owned().into();
                symbols.extend(symbol(name, address, 0, Kind::Export));
            }
        }
    }
    Listed { symbols, sections, inner_labels }
}

/// Without the underscore that some formats put first, or the version that ELF puts last.
pub fn as_written<'a>(object: &object::File<'_>, name: &'a [u8]) -> Cow<'a, str> {
    String::from_utf8_lossy(match object.format() {
        BinaryFormat::Elf if name.starts_with(b"..@") => name,
        BinaryFormat::Elf => &name[..memchr::memchr(b'@', name).unwrap_or(name.len())],
        BinaryFormat::Pe if object.is_64() => name,
        _ => name.strip_prefix(b"_").unwrap_or(name),
    })
}

/// False for the assembler's own marks.
fn is_a_name(name: &str) -> bool {
    !name.is_empty() && !["$", ".L", ".text", "ltmp"].iter().any(|mark| name.starts_with(mark))
}

/// Linkers make hidden symbols local, and list them under any file.
fn was_global(symbol: &object::Symbol<'_, '_>) -> bool {
    matches!(symbol.flags(), object::SymbolFlags::Elf { st_other, .. } if st_other.0 & 3 != 0)
}

/// Takes out NASM's local labels: `.again` after `copy` is listed as `copy.again`, and a macro's
/// `%%again` as `..@12.again`.
fn take_inner_labels(object: &object::File<'static>, symbols: &mut Vec<Symbol>) -> HashSet<u64> {
    let may_be_inner =
        |symbol: &Symbol| symbol.is_local && !symbol.has_size && symbol.name.contains('.');
    if !symbols.iter().any(may_be_inner) {
        return HashSet::default();
    }
    let named =
        object.symbols().filter_map(|found| Some((found.name_bytes().ok()?, found.address())));
    let addresses: HashMap<_, u64> =
        named.map(|(name, at)| (as_written(object, name), at)).collect();
    symbols.sort_by_key(|symbol| (symbol.range.start, symbol.name.contains('.')));

    let mut routine = None;
    let is_inner = |symbol: &mut Symbol| {
        let name = &*symbol.name;
        let mut owners = name.match_indices('.').filter_map(|(dot, _)| addresses.get(&name[..dot]));
        let is_inner = may_be_inner(symbol)
            && match symbol.kind {
                _ if name.starts_with('.') => routine.is_some(),
                Kind::LocalLabel => owners.next().is_some() && routine.is_some(),
                _ if Some(symbol.range.start) == routine => owners.next().is_some(),
                // Mach-O has no types, and compilers name whole functions in this way too.
                _ => owners.any(|&at| Some(at) == routine) && !is_made_by_compiler(name),
            };
        if !is_inner {
            routine = Some(symbol.range.start);
        }
        is_inner
    };
    let mut inner: HashSet<u64> =
        symbols.extract_if(.., is_inner).map(|label| label.range.start).collect();
    symbols.iter().for_each(|symbol| _ = inner.remove(&symbol.range.start));
    inner
}

/// Whether `name` is that of a clone, a coroutine's part, or a region for OpenMP.
fn is_made_by_compiler(name: &str) -> bool {
    without_clone_suffix(name) != name || is_mangled(name) || name.contains(".omp_")
}

/// A compiler's copy or piece of a function is local even when the function is not.
fn give_clones_their_files(symbols: &mut [Symbol]) {
    let is_clone = |symbol: &Symbol| without_clone_suffix(&symbol.name) != symbol.name;
    let clones = symbols.iter().filter(|symbol| symbol.file.is_some() && is_clone(symbol));
    let mut originals: HashMap<String, Vec<Option<&'static str>>> =
        clones.map(|clone| (without_clone_suffix(&clone.name).into(), Vec::new())).collect();
    for symbol in symbols.iter() {
        if let Some(files) = originals.get_mut(&*symbol.name) {
            files.push(symbol.file);
        }
    }
    for symbol in symbols.iter_mut().filter(|symbol| is_clone(symbol)) {
        if let Some(files) = originals.get(without_clone_suffix(&symbol.name))
            && !files.contains(&symbol.file)
            && files.contains(&None)
        {
            symbol.file = None;
        }
    }
}
