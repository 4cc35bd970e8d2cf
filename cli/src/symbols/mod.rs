//! Turns the addresses in a dump into named frames.
//!
//! A [`CodeLayout`] gathers what a dump says about where code was. A [`Symbolizer`] owns the binaries,
//! and gives a [`Resolver`] for each dump, which matches them to it, repairs stacks that were walked
//! by frame pointers, and names every address once.

mod aliases;
mod alike;
mod binary;
mod build;
mod build_flags;
mod callers;
mod code_checks;
mod debuginfod;
mod elf32;
mod error;
mod evidence;
mod executable;
mod file;
mod frame;
mod identity;
mod idle;
mod library;
mod matching;
mod memory;
mod naming;
mod observations;
mod pieces;
mod programs;
mod recorded;
mod resolver;
mod sections;

use std::cell::OnceCell;
use std::path::PathBuf;

pub use self::aliases::Alias;
pub use self::binary::Binary;
pub use self::build::{Build, Extent};
pub use self::debuginfod::Debuginfod;
pub use self::error::Error;
pub use self::executable::Executable;
use self::frame::FrameTable;
pub use self::frame::{Frame, FrameId, FrameKind, LocationId};
use self::identity::Identities;
pub use self::idle::is_named;
use self::library::Library;
pub use self::library::{debug_files_beside, split_program};
use self::matching::Matcher;
use self::memory::Memory;
use self::recorded::RecordedNames;
pub use self::resolver::{Resolved, Resolver};
use crate::model::dump::{Dump, Stack};
pub use crate::model::function::Definition;
pub use crate::model::layout::CodeLayout;
pub use crate::model::stack::RawStack;

/// The binaries at hand, and the frames named from them. One can serve several dumps.
pub struct Symbolizer {
    library: Library,
    /// For a recording, which needs no file unless the user gives some.
    no_files: Library,
    table: FrameTable,
    identities: Identities,
    hints: Hints,
}

/// What the user knows and the binaries do not say.
#[derive(Default)]
pub struct Hints {
    pub aliases: Vec<Alias>,
    /// The names of idle loops that spin.
    pub idle_functions: Vec<String>,
}

impl Symbolizer {
    /// Each of `binaries` is a binary, a debug file, a directory to search, or `PROGRAM=PATH`.
    /// The builds that have been [kept](Build::keep) are at hand too.
    pub fn new(binaries: &[PathBuf]) -> Result<Self, Error> {
        Ok(Self::of(Library::new(binaries, Build::kept())?))
    }

    /// Asks `servers` for the binaries and debug files that are not at hand.
    pub fn with_servers(mut self, servers: Debuginfod) -> Self {
        self.library.servers = servers;
        self
    }

    /// Names only generated code, and opens no file that a dump names.
    pub fn without_files() -> Self {
        Self::of(Library::without_files())
    }

    fn of(library: Library) -> Self {
        let (table, identities, hints) = Default::default();
        Self { library, no_files: Library::without_files(), table, identities, hints }
    }

    pub fn with_hints(self, hints: Hints) -> Self {
        Self { hints, ..self }
    }

    pub fn for_dump<'a>(&'a mut self, layout: &'a CodeLayout) -> Result<Resolver<'a>, Error> {
        self.resolver(layout, None)
    }

    /// One that has surveyed the dump's stacks, and uses the names that were recorded with them.
    pub(crate) fn for_stacks_of<'a>(&'a mut self, dump: &'a Dump) -> Result<Resolver<'a>, Error> {
        let has_binaries = self.library.has_given();
        let recorded = dump.recorded.as_ref().map(|of| RecordedNames::new(of, has_binaries));
        let needs_survey = recorded.is_none() || has_binaries;
        let mut resolver = self.resolver(&dump.layout, recorded)?;
        if needs_survey {
            resolver.survey(dump.stacks.iter().map(Stack::as_raw));
        }
        Ok(resolver)
    }

    fn resolver<'a>(
        &'a mut self,
        layout: &'a CodeLayout,
        recorded: Option<RecordedNames<'a>>,
    ) -> Result<Resolver<'a>, Error> {
        let needs_files = recorded.as_ref().is_none_or(|recorded| recorded.has_binaries);
        let library = if needs_files { &self.library } else { &self.no_files };
        let matcher = Matcher { library, layout, programs: OnceCell::new() };
        matcher.check_architecture()?;
        let mut memory = Memory::new(matcher);
        self.hints.aliases.iter().try_for_each(|alias| memory.add_alias(alias))?;
        let idle = &self.hints.idle_functions;
        Ok(Resolver::new(layout, memory, &mut self.table, &mut self.identities, idle, recorded))
    }
}
