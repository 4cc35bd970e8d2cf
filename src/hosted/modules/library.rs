//! A loaded library, and what a system must tell of them.

use core::ops::Range;
use std::boxed::Box;
use std::vec::Vec;

use super::memory::Reader;
use super::tables::Tables;

/// The program, or a shared library.
pub struct Library {
    pub load: Load,
    pub path: Vec<u8>,
    pub range: Range<usize>,
    /// The part of it that is executable.
    pub code: Range<usize>,
    /// Where a process starts in it, if it can.
    pub entry: Option<usize>,
    pub build_id: Vec<u8>,
    pub stamp: Stamp,
    /// Whether it stays for the life of the process.
    pub is_permanent: bool,
    pub tables: Option<Box<dyn Tables>>,
}

impl Library {
    /// The path of the code that Linux maps into every process.
    pub const VDSO: &[u8] = b"[vdso]";

    pub(super) fn is_vdso(&self) -> bool {
        self.path == Self::VDSO
    }
}

/// What tells the builds of a library apart if they have no id, as in a module record.
#[derive(Clone, Copy, Default, Hash)]
pub struct Stamp {
    pub code_checksum: u32,
    pub modified: u64,
}

/// One loading of a library. The same file, loaded again at the same address, has another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Load {
    /// What the loader knows it by.
    pub handle: usize,
    /// How many loads came before it.
    pub serial: usize,
}

/// What has changed since the last listing.
#[derive(Default)]
pub struct Listing {
    pub added: Vec<Library>,
    pub removed: Vec<Load>,
    /// Whether some library may have come and gone unseen.
    pub has_gaps: bool,
}

/// A mapping of code that is also mapped at `original`.
#[derive(Debug, PartialEq, Eq)]
pub struct Alias {
    pub range: Range<usize>,
    pub original: usize,
}

/// Takes the addresses and the name of a function.
pub type NameFunction<'a> = &'a mut dyn FnMut(Range<usize>, &[u8]);

/// How a system tells which code lies where. No method may wait for the system's loader.
pub trait LibraryFinder: Send {
    /// How code and unwind tables are read.
    fn reader(&self) -> Reader;

    /// Whether `list` may have news. It is asked in every round, so it is quick and allocates nothing.
    fn has_changed(&mut self) -> bool;

    /// `None` if no listing could be made just now.
    fn list(&mut self) -> Option<Listing>;

    /// Whether `library` has been in its place ever since it was listed. If not, the next listing
    /// removes it.
    fn is_still_loaded(&mut self, library: &Library) -> bool;

    fn aliases(&mut self) -> Vec<Alias> {
        Vec::new()
    }

    /// The executable memory that is no file's.
    fn anonymous_code(&mut self) -> Vec<Range<usize>> {
        Vec::new()
    }

    fn has_go(&self) -> bool {
        false
    }

    /// Names the functions that the vDSO exports, each once.
    fn name_vdso_exports(&self, _name: NameFunction<'_>) {}

    /// Names a few more of the functions that a JIT has published. Returns false if there are none.
    fn name_generated_code(&mut self, _name: NameFunction<'_>) -> bool {
        false
    }

    /// Makes `name_generated_code` begin again with the first.
    fn rewind_generated_code(&mut self) {}
}
