//! A function's name and definition, which are the same for all its copies, inlined or not.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use foldhash::HashMap;

use super::declaration::Declaration;
use super::index::Index;
use super::outlines::{Outline, has_names_alone, outlines};
use super::paths::{ShortPaths, listed};
use super::scopes::Scopes;
use super::units::EntryId;
use crate::model::function::Definition;
use crate::symbols::binary::demangle::{demangle, is_mangled, is_unique};
use crate::symbols::binary::table::Symbol;

#[derive(Clone, Default)]
pub struct Identity {
    pub name: Option<String>,
    pub definition: Option<Definition>,
}

/// A function's name, and the file and rank of its definition.
type Key = (String, Rc<str>, u32);

#[derive(Default)]
pub struct Identities {
    /// By entry, and the start of the symbol that it was named after.
    known: RefCell<HashMap<(EntryId, Option<u64>), Identity>>,
    /// The line first seen for each function: its entries need not agree.
    lines: RefCell<HashMap<Key, Option<u32>>>,
    /// For each unit, the symbol of each function that also has a copy that is not inlined.
    copies: RefCell<HashMap<usize, HashMap<EntryId, String>>>,
    scopes: RefCell<HashMap<usize, Rc<Scopes>>>,
    outlines: OnceCell<HashMap<EntryId, Outline>>,
    paths: OnceCell<ShortPaths>,
}

/// Where a function is written.
struct Place {
    file: Option<Rc<str>>,
    line: Option<u32>,
    rank: u32,
}

impl Identities {
    /// `symbol` is that of the code at hand, for a function that is not inlined there.
    pub fn of(&self, index: &Index, entry: EntryId, symbol: Option<&Symbol>) -> Identity {
        let key = (entry, symbol.map(|symbol| symbol.range.start));
        let learn = || self.learn(index, entry, symbol.map(|symbol| &*symbol.name));
        self.known.borrow_mut().entry(key).or_insert_with(learn).clone()
    }

    fn learn(&self, index: &Index, entry: EntryId, symbol: Option<&str>) -> Identity {
        let declaration = Declaration::of(&index.units, entry);
        let linkage_name = declaration.linkage_name.as_deref();
        let copy = || self.copy_of(index, &declaration);
        // A symbol has the whole path of the name, which line tables alone do not.
        let symbol = (symbol.or(linkage_name.filter(|name| is_mangled(name))).map(String::from))
            .or_else(copy)
            .or(linkage_name.map(String::from));
        if let Some(symbol) = symbol.as_deref().filter(|symbol| is_unique(symbol)) {
            return Identity { name: Some(demangle(symbol)), definition: None };
        }

        let (symbol, path, mut place) = self.locate(index, &declaration, symbol);
        let Some(name) = symbol.as_deref().map(demangle).or(path) else {
            return Identity::default();
        };
        if let Some(symbol) = symbol.filter(|symbol| is_mangled(symbol)) {
            if is_unique(&symbol) {
                return Identity { name: Some(name), definition: None };
            }
            place.rank = closure_number(&declaration).unwrap_or(0);
        }
        let definition = self.define(index, &name, place);
        Identity { name: Some(name), definition }
    }

    /// The function's symbol, the name to use if it has none, and its place.
    fn locate(
        &self,
        index: &Index,
        declaration: &Declaration,
        symbol: Option<String>,
    ) -> (Option<String>, Option<String>, Place) {
        let Declaration { name, file, line, root, .. } = declaration;
        let name = name.as_deref().map(String::from);
        if line.is_none()
            && has_names_alone(index.units.whole(root.unit))
            && let Some(outline) = self.outlines.get_or_init(|| outlines(index)).get(root)
        {
            let Outline { file, line, rank, symbol: copy } = outline;
            let place = Place { file: Some(file.clone()), line: Some(*line), rank: *rank };
            return (symbol.or(copy.clone()), name, place);
        }
        let units = &index.units;
        let has_place = line.is_some() && symbol.is_some();
        if has_place || name.is_none() || !has_scopes(index, root.unit) {
            return (symbol, name, Place { file: file.clone(), line: *line, rank: 0 });
        }
        let read = || Rc::new(Scopes::read(units, root.unit));
        let scopes = self.scopes.borrow_mut().entry(root.unit).or_insert_with(read).clone();
        let qualified = scopes.qualify(units, declaration);
        let rank = if symbol.is_some() { 0 } else { scopes.rank(units, declaration) };
        (symbol, Some(qualified.name), Place { file: qualified.file, line: qualified.line, rank })
    }

    fn copy_of(&self, index: &Index, declaration: &Declaration) -> Option<String> {
        let unit = declaration.root.unit;
        let list = || {
            let copies = index.code(unit).functions.iter().filter_map(|function| {
                let declaration = Declaration::of(&index.units, function.entry);
                let symbol = index.symbol_of(function, &declaration)?;
                Some((declaration.root, symbol.name.to_string()))
            });
            copies.collect()
        };
        self.copies.borrow_mut().entry(unit).or_insert_with(list).get(&declaration.root).cloned()
    }

    fn define(&self, index: &Index, name: &str, place: Place) -> Option<Definition> {
        let Place { file, line, rank } = place;
        let files = index.units.indices().flat_map(|unit| listed(index.units.linked(unit)));
        let path = file?;
        let file = self.paths.get_or_init(|| ShortPaths::new(files.flatten())).of(&path);
        let line =
            *self.lines.borrow_mut().entry((name.into(), file.clone(), rank)).or_insert(line);
        Some(Definition { file, rank, line })
    }
}

/// False for C, where a function's name has no path.
fn has_scopes(index: &Index, unit: usize) -> bool {
    use gimli::{DW_LANG_C, DW_LANG_C11, DW_LANG_C17, DW_LANG_C89, DW_LANG_C99};
    let unit = index.units.whole(unit);
    let root = unit.entry(unit.header.root_offset()).ok();
    !matches!(
        root.and_then(|root| root.attr_value(gimli::DW_AT_language)),
        Some(gimli::AttributeValue::Language(
            DW_LANG_C | DW_LANG_C89 | DW_LANG_C99 | DW_LANG_C11 | DW_LANG_C17
        ))
    )
}

/// Rust's older mangling calls all closures of a function alike, where DWARF has `{closure#1}`.
fn closure_number(declaration: &Declaration) -> Option<u32> {
    declaration.base_name().strip_suffix('}')?.rsplit_once('#')?.1.parse().ok()
}
