//! Functions, inlined calls, files and lines from a PDB.

use std::io::Cursor;
use std::ops::Range;

use pdb_addr2line::pdb::PDB;
use pdb_addr2line::{Context, ContextPdbData, TypeFormatterFlags};

use super::Source;
use super::demangle::demangle;
use crate::model::function::Definition;

pub struct Pdb(Context<'static, 'static>);

impl Pdb {
    pub fn read(bytes: &'static [u8]) -> Option<Self> {
        let data = ContextPdbData::try_from_pdb(PDB::open(Cursor::new(bytes)).ok()?).ok()?;
        let flags = TypeFormatterFlags::default() | TypeFormatterFlags::NO_ARGUMENTS;
        Box::leak(Box::new(data)).make_context_with_formatter_flags(flags).ok().map(Self)
    }

    /// The addresses of each function, in an image at `base`.
    pub fn functions(&self, base: u64) -> impl Iterator<Item = Range<u64>> {
        let address = move |offset: u32| base.wrapping_add(offset.into());
        self.0.functions().filter_map(move |of| Some(address(of.start_rva)..address(of.end_rva?)))
    }

    /// The functions at `offset` from the image's base, the innermost inlined one first, and the
    /// offset at which the outermost starts.
    pub fn sources(&self, offset: u64) -> Option<(Vec<Source>, u64)> {
        let function = self.0.find_frames(offset.try_into().ok()?).ok()??;
        let sources = function.frames.into_iter().map(|frame| {
            let name = frame.function.as_deref().map(demangle);
            let has_path = name.as_ref().is_none_or(|name| name.contains("::"));
            let file = frame.file.as_deref().and_then(|path| path.rsplit(['/', '\\']).next());
            let definition = file.filter(|_| !has_path).map(Definition::in_file);
            Source { name, definition, file: frame.file.map(String::from), line: frame.line }
        });
        Some((sources.collect(), function.start_rva.into()))
    }
}
