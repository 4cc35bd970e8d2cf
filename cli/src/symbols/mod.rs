//! Turns the addresses in a dump into named frames.
//!
//! A [`Layout`] gathers what a dump says about where code was. A [`Symbolizer`] owns the binaries,
//! and gives a [`Resolver`] for each dump, which matches them to it, mends stacks that were walked
//! by frame pointers, and names every address once.

mod binary;
mod callers;
mod code;
mod error;
mod evidence;
mod file;
mod findings;
mod frame;
mod layout;
mod library;
mod matching;
mod memory;
mod naming;
mod resolver;
mod timeline;

use std::path::PathBuf;

pub use self::error::Error;
pub use self::file::is_binary;
pub use self::findings::{Finding, FindingKind};
use self::frame::FrameTable;
pub use self::frame::{Definition, Frame, FrameId, FrameKind};
pub use self::layout::Layout;
use self::library::Library;
pub use self::library::split_program;
use self::matching::Matcher;
use self::memory::Memory;
pub use self::resolver::{RawStack, Resolver};

/// The binaries at hand, and the frames named from them. One can serve several dumps.
pub struct Symbolizer {
    library: Library,
    table: FrameTable,
}

impl Symbolizer {
    /// Each of `binaries` is a binary, a debug file, a directory to search, or `PROGRAM=PATH`.
    pub fn new(binaries: &[PathBuf]) -> Result<Self, Error> {
        Ok(Self { library: Library::new(binaries)?, table: FrameTable::default() })
    }

    /// Names only generated code, and opens no file that a dump names.
    pub fn without_files() -> Self {
        Self { library: Library::without_files(), table: FrameTable::default() }
    }

    pub fn for_dump<'a>(&'a mut self, layout: &'a Layout) -> Result<Resolver<'a>, Error> {
        let matcher = Matcher { library: &self.library, layout };
        matcher.check_architecture()?;
        Ok(Resolver::new(layout, Memory::new(matcher), &mut self.table))
    }
}
