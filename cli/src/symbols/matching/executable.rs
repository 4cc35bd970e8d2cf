//! The binaries that may run in a machine, for a recorder that walks stacks while it stands still.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use object::Architecture;
use tickprof_unwind::{Arch, Memory};

use super::library::{Library, drop_copies};
use super::match_by_function::calls_fit_symbols;
use super::working_folder::binaries_below;
use crate::model::layout::program_name;
use crate::symbols::binary::{Binary, Extent, File};

/// Addresses here are the file's own.
pub struct Executable {
    /// It was named, and not only found in a folder.
    pub is_named: bool,
    /// It lies below the working folder, and nobody has said that it runs.
    pub is_found: bool,
    /// The address and content of each section that holds code. A debug file has none.
    pub code: Vec<(u64, &'static [u8])>,
    file: Rc<File>,
    library: Rc<Library>,
    /// Read when it is first seen to run: a folder may hold hundreds that never do.
    binary: OnceCell<Rc<Binary>>,
}

impl Executable {
    /// Those of `--elf`'s `arguments`. Of files with the same code, the one that knows most names.
    /// Those that are named, or are seen to run, are [kept](super::Build::keep).
    pub fn all(arguments: &[PathBuf]) -> Result<Vec<Self>> {
        let library = Rc::new(Library::new(arguments, Vec::new())?);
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
                && !files.iter().any(|of| {
                    of.has_sections_of(debug) && given().any(|given| given.path == of.path)
                })
        });
        let of_file = |file: Rc<File>| {
            let code = file.code();
            let is_it =
                |of: Rc<File>| of.path == file.path || (!code.is_empty() && of.code() == code);
            let (is_named, library, binary) =
                (given().any(is_it), library.clone(), OnceCell::new());
            Self { is_named, is_found, code, file, library, binary }
        };
        files.into_iter().chain(debug_files).map(of_file).collect()
    }

    /// Adds those below `folder` whose architecture `runs`. False if there were too many to add all.
    pub fn add_found(all: &mut Vec<Self>, folder: &Path, runs: impl Fn(&Arch) -> bool) -> bool {
        let (builds, is_complete) = binaries_below(folder, runs);
        let (known, library) = (all.len(), Rc::new(Library::of_builds(builds)));
        let worth = |of: &Self| (of.file.has_debug_info(), of.file.has_symbol_table());
        for found in Self::in_library(&library, true) {
            let is_copy = |of: &&mut Self| match found.code[..] {
                [] => !found.build_id().is_empty() && of.build_id() == found.build_id(),
                _ => of.code == found.code,
            };
            match all[..known].iter_mut().find(is_copy) {
                None => all.push(found),
                Some(copy) if worth(&found) <= worth(copy) => {}
                Some(_) if found.code.is_empty() => found.file.with(Extent::DebugInfo).build.keep(),
                Some(copy) => *copy = Self { is_named: copy.is_named, ..found },
            }
        }
        is_complete
    }

    /// Whether it is a debug file, whose code would be at `address`.
    pub fn lacks_code_at(&self, address: u64) -> bool {
        self.code.is_empty() && self.file.code_sections().iter().any(|of| of.contains(&address))
    }

    /// A debug file with the code that `memory` has at its addresses, if that is the code it describes.
    pub fn with_code_from(&self, memory: &dyn Memory) -> Option<Self> {
        const PAGE: u64 = 4096;
        const MOST_CODE: u64 = 64 << 20;
        let mut code = Vec::new();
        for section in self.file.code_sections() {
            let length = Some(section.end - section.start).filter(|&length| length <= MOST_CODE)?;
            let mut bytes = vec![0; length as usize];
            // A part that only the boot needed may be unmapped by now.
            for page in (section.start / PAGE * PAGE..section.end).step_by(PAGE as usize) {
                let start = page.max(section.start);
                memory.read(start, &mut bytes[(start - section.start) as usize..]);
            }
            code.push((section.start, &*bytes.leak()));
        }
        let mut file =
            File::read(&self.file.with(Extent::DebugInfo).build, Extent::Code).ok()?.pop()?;
        file.borrowed_code = Some(code.clone());
        let (file, library, binary) = (Rc::new(file), self.library.clone(), OnceCell::new());
        let whole = Self { code, file, library, binary, ..*self };
        let by_calls = || calls_fit_symbols(whole.binary());
        whole.has_id_in(memory, 0).unwrap_or_else(by_calls).then_some(whole)
    }

    /// Whether the build id in `memory` is its own, if there is one where it would load that.
    pub fn has_id_in(&self, memory: &dyn Memory, bias: u64) -> Option<bool> {
        const OWNER: &[u8] = b"GNU\0";
        let start = self.file.build_id_address()?.wrapping_add(bias).wrapping_sub(4);
        let mut note = vec![0; OWNER.len() + self.build_id().len()];
        let first = memory.read(start, &mut note);
        let rest = memory.read(start.wrapping_add(first as u64), &mut note[first..]);
        let id = note.strip_prefix(OWNER).filter(|_| first + rest == note.len())?;
        Some(id == self.build_id())
    }

    /// Whether it is another build of the program of `other`, as far as names tell.
    pub fn is_namesake_of(&self, other: &Self) -> bool {
        program_name(&self.file.name()) == program_name(&other.file.name())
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
        self.architecture().and_then(crate::model::architecture::of_file)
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
            binary.files().for_each(|file| file.with(Extent::DebugInfo).build.keep());
            binary
        })
    }

    /// From the lowest address that it loads to the highest.
    pub fn extent(&self) -> Range<u64> {
        self.binary().extent()
    }
}
