//! The binaries that may run in a machine, for a recorder that walks stacks while it stands still.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use object::Architecture;
use tickprof_unwind::Arch;

use super::library::{Library, drop_copies};
use crate::symbols::binary::{Binary, Extent, File};

/// Addresses here are the file's own.
pub struct Executable {
    /// It was named, and not only found in a folder.
    pub is_named: bool,
    /// The address and content of each section that holds code.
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
        let given = library.given.iter().map(|given| given.file.clone());
        let mut files = Vec::from_iter(given.chain(library.searched()));
        drop_copies(&mut files);
        let of_file = |file: Rc<File>| Self {
            is_named: library.given.iter().any(|given| given.file.code() == file.code()),
            code: file.code(),
            file,
            library: library.clone(),
            binary: OnceCell::new(),
        };
        Ok(files.into_iter().map(of_file).collect())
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
