//! Turns the addresses in a dump into named frames.
//!
//! A [`CodeLayout`] gathers what a dump says about where code was. A [`Symbolizer`] owns the binaries,
//! and gives a [`Resolver`] for each dump, which matches them to it, repairs stacks that were walked
//! by frame pointers, and names every address once.
//!
//! Each folder imports only from those below it:
//!
//! ```text
//! naming     frames, from the binaries or from a recording
//! repair     the true callers of a stack that was walked by frame pointers, or kept as words
//! matching   finding binaries, and which of them lay where
//! binary     reading one
//! ```

mod binary;
mod matching;
mod naming;
mod repair;

use std::cell::OnceCell;
use std::path::PathBuf;

use anyhow::Result;

pub use self::binary::{Binary, Build, Extent, is_named};
pub use self::matching::{
    Alias, Change, CodeIndex, Debuginfod, Executable, Placement, changes, debug_files_beside,
    split_program,
};
use self::matching::{Library, LoadedCode, Matcher};
use self::naming::{CodeAtHand, FrameTable, Identities, RecordedNames};
pub use self::naming::{FrameId, FrameKind, Hints, LocationId, NamedFrame, Resolved, Resolver};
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

impl Symbolizer {
    /// Each of `binaries` is a binary, a debug file, a directory to search, or `PROGRAM=PATH`.
    /// The builds that have been [kept](Build::keep) are at hand too.
    pub fn new(binaries: &[PathBuf]) -> Result<Self> {
        Ok(Self::of(Library::new(binaries, Build::kept())?))
    }

    /// Fails as [`Self::new`] would, and is quick.
    pub fn check(binaries: &[PathBuf]) -> Result<()> {
        Library::before_run(binaries).map(drop)
    }

    /// Names only generated code, and opens no file that a dump names.
    pub fn without_files() -> Self {
        Self::of(Library::without_files())
    }

    fn of(library: Library) -> Self {
        let (table, identities, hints) = Default::default();
        Self { library, no_files: Library::without_files(), table, identities, hints }
    }

    /// It then also asks `servers` for the binaries and debug files that are not at hand.
    pub fn with(mut self, hints: Hints, servers: Debuginfod) -> Self {
        self.library.servers = servers;
        Self { hints, ..self }
    }

    pub fn for_dump<'a>(&'a mut self, layout: &'a CodeLayout) -> Result<Resolver<'a>> {
        self.resolver(layout, None)
    }

    /// That of the frames which have been named so far.
    pub(crate) fn code(&self) -> &CodeAtHand {
        &self.identities.code
    }

    /// One that has surveyed the dump's stacks, and uses the names that were recorded with them.
    pub(crate) fn for_stacks_of<'a>(&'a mut self, dump: &'a Dump) -> Result<Resolver<'a>> {
        let has_binaries = self.library.has_given;
        let recorded = dump.recorded.as_ref().map(|of| RecordedNames::new(of, has_binaries));
        dump.recorded.iter().for_each(|of| self.identities.code.add_recording(&of.recording));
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
    ) -> Result<Resolver<'a>> {
        let needs_files = recorded.as_ref().is_none_or(|recorded| recorded.has_binaries);
        let library = if needs_files { &self.library } else { &self.no_files };
        let is_linked_in = layout.host.is_some() && !layout.is_hosted() && !layout.is_of_machine();
        let has_nothing = recorded.is_none() && !library.has_given;
        library.looks_around.set(is_linked_in && has_nothing && self.hints.on_found.is_some());
        let matcher = Matcher { library, layout, programs: OnceCell::new() };
        matcher.check_architecture()?;
        let mut loaded = LoadedCode::new(matcher);
        self.hints.aliases.iter().try_for_each(|alias| loaded.add_alias(alias))?;
        let (table, identities) = (&mut self.table, &mut self.identities);
        Ok(Resolver::new(layout, loaded, table, identities, &self.hints, recorded))
    }
}
