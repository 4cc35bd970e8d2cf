//! The binaries that may run in a machine, for a recorder that walks stacks while it stands still.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use foldhash::HashSet;
use object::Architecture;
use tickprof_unwind::arch::x86;
use tickprof_unwind::{Arch, Memory};

use super::library::{Library, drop_copies};
use super::match_by_function::{FunctionStarts, calls_fit_symbols};
use super::working_folder::{binaries_around, binaries_below};
use crate::model::layout::program_name;
use crate::symbols::binary::{Binary, Extent, File, Form};

/// A binary where it was loaded. Adding `bias` to its addresses gives run-time ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Placement {
    pub file: usize,
    pub bias: u64,
}

/// A file, or one section of a module. Addresses here are the file's own.
#[derive(Clone)]
pub struct Executable {
    /// It was named, and not only found in a folder.
    pub is_named: bool,
    /// It lies below the working folder, and nobody has said that it runs.
    pub is_found: bool,
    /// The address and content of each section that holds code. A debug file has none.
    pub code: Vec<(u64, &'static [u8])>,
    relocated: Rc<[Range<u64>]>,
    file: Rc<File>,
    library: Rc<Library>,
    /// Read when it is first seen to run: a folder may hold hundreds that never do.
    binary: OnceCell<Rc<Binary>>,
    starts: OnceCell<Rc<FunctionStarts>>,
}

impl Executable {
    /// Those of `--elf`'s `arguments`. Of files with the same code, the one that knows most names.
    /// Those that are named, or are seen to run, are [kept](super::Build::keep). Modules come last.
    pub fn all(arguments: &[PathBuf]) -> Result<Vec<Self>> {
        let library = Rc::new(Library::before_run(arguments)?);
        library.given.iter().for_each(|given| given.file.build.keep());
        Ok(Self::in_library(&library, false))
    }

    fn in_library(library: &Rc<Library>, is_found: bool) -> Vec<Self> {
        let given = || library.given.iter().map(|given| given.file.clone());
        let (mut files, mut debug_files): (Vec<_>, Vec<_>) =
            given().chain(library.searched()).partition(|file| !file.code().is_empty());
        drop_copies(&mut files);
        debug_files.retain(|debug| {
            !debug.code_sections().is_empty()
                && debug.form != Form::Module
                && !files.iter().any(|of| {
                    given().any(|given| given.path == of.path) && of.has_sections_of(debug)
                })
        });
        files.extend(debug_files);
        files.sort_by_key(|file| file.form == Form::Module);
        let of_file = |file: Rc<File>| {
            let code = file.code();
            let is_it =
                |of: Rc<File>| of.path == file.path || (!code.is_empty() && of.code() == code);
            let (is_named, relocated) = (given().any(is_it), file.relocated().into());
            let (library, (binary, starts)) = (library.clone(), Default::default());
            Self { is_named, is_found, code, relocated, file, library, binary, starts }
        };
        files.into_iter().map(of_file).collect()
    }

    /// Adds those below `folder` whose architecture `runs`. False if there were too many to add all.
    pub fn add_found(all: &mut Vec<Self>, folder: &Path, runs: impl Fn(&Arch) -> bool) -> bool {
        let (builds, is_complete) = binaries_below(folder, &runs);
        let (known, library) = (all.len(), Rc::new(Library::of_builds(builds)));
        for found in Self::in_library(&library, true) {
            let is_copy = |of: &&mut Self| match found.code[..] {
                [] if found.build_id().is_empty() => {
                    std::path::absolute(of.path()).is_ok_and(|path| path == found.path())
                }
                [] => of.build_id() == found.build_id(),
                _ => of.code == found.code,
            };
            match all[..known].iter_mut().find(is_copy) {
                None => all.push(found),
                Some(copy) if found.worth() <= copy.worth() => {}
                Some(_) if found.code.is_empty() => found.file.with(Extent::DebugInfo).build.keep(),
                Some(copy) => *copy = Self { is_named: copy.is_named, ..found },
            }
        }
        is_complete
    }

    /// Those in the rest of `folder`'s project.
    pub fn around(folder: &Path, runs: impl Fn(&Arch) -> bool) -> Vec<Self> {
        Self::in_library(&Rc::new(Library::of_builds(binaries_around(folder, &runs))), true)
    }

    /// What a loader moves as a whole: all of a linked file, or each section of a module.
    pub fn into_parts(mut self) -> Vec<Self> {
        if !self.is_module() {
            return vec![self];
        }
        let mut sections = std::mem::take(&mut self.code);
        // The last one stands for what the module imports.
        sections.pop();
        sections.retain(|(_, code)| !code.is_empty());
        sections.into_iter().map(|section| Self { code: vec![section], ..self.clone() }).collect()
    }

    /// Of two files with the same code, this is greater for the one that knows more names.
    pub fn worth(&self) -> impl Ord + use<> {
        let has_pdb = self.file.is_for_firmware() && self.file.may_have_debug_file();
        let has_lines = self.file.has_debug_info() || (has_pdb && self.build_id().len() > 8);
        (has_lines, self.file.form != Form::Listing, self.file.has_symbol_table())
    }

    /// For a file without code: the bias at which calls of `targets` lead to its functions.
    pub fn bias_by_calls(&self, targets: &HashSet<u64>) -> Option<u64> {
        self.starts.get_or_init(|| Rc::new(FunctionStarts::of(&self.file))).bias(targets)
    }

    /// Whether it is a debug file or a listing, whose code would be at `address`.
    pub fn lacks_code_at(&self, address: u64) -> bool {
        self.code.is_empty() && self.file.code_sections().iter().any(|of| of.contains(&address))
    }

    /// Such a file with the code that `memory` has at `bias`, if that is the code it describes.
    pub fn with_code_from(
        &self,
        memory: &dyn Memory,
        arch: &'static Arch,
        bias: u64,
    ) -> Option<Self> {
        const PAGE: u64 = 4096;
        const MOST_CODE: u64 = 64 << 20;
        let (sections, has_id) = (self.file.code_sections(), self.has_id_in(memory, bias));
        let length = sections.iter().map(|of| of.end - of.start).fold(0, u64::saturating_add);
        if length > MOST_CODE || has_id == Some(false) {
            return None;
        }
        let mut code = Vec::new();
        for section in sections {
            let mut bytes = vec![0; (section.end - section.start) as usize];
            // A part that only the boot needed may be unmapped by now.
            for page in (section.start / PAGE * PAGE..section.end).step_by(PAGE as usize) {
                let start = page.max(section.start);
                let rest = &mut bytes[(start - section.start) as usize..];
                memory.read(start.wrapping_add(bias), rest);
            }
            code.push((section.start, &*bytes.leak()));
        }
        let whole = self.changed(code, self.arch().unwrap_or(arch))?;
        (has_id.is_some() || calls_fit_symbols(whole.binary())).then_some(whole)
    }

    /// The same file, read as 16-bit x86. A 64-bit one has only a few such instructions.
    pub fn in_16_bits(&self) -> Option<Self> {
        let (_, code) = self.code.first().filter(|_| self.arch() == Some(x86::I386))?;
        self.changed(self.code.clone(), x86::sixteen::of_code(code))
    }

    /// The same file, with this code in this instruction set.
    fn changed(&self, code: Vec<(u64, &'static [u8])>, arch: &'static Arch) -> Option<Self> {
        let build = &self.file.with(Extent::DebugInfo).build;
        let mut file = File::read(build, Extent::DebugInfo).ok()?.pop()?;
        (file.borrowed_code, file.run_as) = (Some(code.clone()), Some(arch));
        Some(Self { code, file: Rc::new(file), binary: OnceCell::new(), ..self.clone() })
    }

    /// Whether the build id in `memory` is its own, if there is one where it would load that.
    pub fn has_id_in(&self, memory: &dyn Memory, bias: u64) -> Option<bool> {
        let (start, mark) = self.file.build_id_place()?;
        let (start, mut note) = (start.wrapping_add(bias), [mark, self.build_id()].concat());
        let first = memory.read(start, &mut note);
        let rest = memory.read(start.wrapping_add(first as u64), &mut note[first..]);
        let id = note.strip_prefix(mark).filter(|_| first + rest == note.len())?;
        Some(id == self.build_id())
    }

    /// What a loader fills in of the `length` bytes at `start`.
    pub fn relocated_in(&self, start: u64, length: usize) -> impl Iterator<Item = &Range<u64>> {
        let first = self.relocated.partition_point(|range| range.end <= start);
        let end = start.saturating_add(length as u64);
        self.relocated[first..].iter().take_while(move |range| range.start < end)
    }

    /// For each of the `length` bytes at `start` that it has code for, calls `visit` with the offset,
    /// its own byte, and whether a loader fills that in.
    pub fn lay_over(&self, start: u64, length: usize, mut visit: impl FnMut(usize, u8, bool)) {
        for &(address, code) in &self.code {
            let ahead = address.wrapping_sub(start) as i64;
            let skip = |distance: i64| usize::try_from(distance.max(0)).unwrap_or(usize::MAX);
            let own = code.get(skip(ahead.saturating_neg())..).unwrap_or_default();
            let first = start.wrapping_add(skip(ahead) as u64);
            let mut relocated = self.relocated_in(first, length).peekable();
            for (offset, &byte) in (skip(ahead)..length).zip(own) {
                let at = start.wrapping_add(offset as u64);
                while relocated.next_if(|range| range.end <= at).is_some() {}
                visit(offset, byte, relocated.peek().is_some_and(|range| range.start <= at));
            }
        }
    }

    /// Whether it is another build of the program of `other`, as far as names tell.
    pub fn is_namesake_of(&self, other: &Self) -> bool {
        program_name(&self.file.name()) == program_name(&other.file.name())
    }

    pub fn is_module(&self) -> bool {
        self.file.form == Form::Module
    }

    /// Whether it is a PE file that UEFI runs.
    pub fn is_for_firmware(&self) -> bool {
        self.file.is_for_firmware()
    }

    /// The same for all sections of a module.
    pub fn file_id(&self) -> usize {
        Rc::as_ptr(&self.file).addr()
    }

    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// Tells this build from others at its path, as a module record does.
    pub fn modified_nanos(&self) -> u64 {
        self.file.build.version.modified_nanos()
    }

    pub fn build_id(&self) -> &[u8] {
        &self.file.build_id
    }

    pub fn architecture(&self) -> Option<Architecture> {
        self.file.architecture()
    }

    pub fn arch(&self) -> Option<&'static Arch> {
        self.file.arch()
    }

    pub fn code_bytes(&self) -> usize {
        self.code.iter().map(|(_, code)| code.len()).sum()
    }

    pub fn has_code_at(&self, address: u64) -> bool {
        self.code.iter().any(|&(start, bytes)| address.wrapping_sub(start) < bytes.len() as u64)
    }

    /// Reads it now, so that the first question is answered quickly.
    pub fn load(&self) {
        self.binary().call_targets();
    }

    pub fn binary(&self) -> &Binary {
        self.binary.get_or_init(|| {
            let binary = self.library.load(&self.file);
            binary.files().for_each(|file| file.with(file.build.early_extent()).build.keep());
            binary
        })
    }

    /// From the lowest address that it loads to the highest.
    pub fn extent(&self) -> Range<u64> {
        match self.code[..] {
            [(start, code)] if self.is_module() => start..start + code.len() as u64,
            _ => self.binary().extent(),
        }
    }
}
