//! Saying what lies at which address: files that are loaded, and code that is generated.
//!
//! Each change starts a new generation, and every sample carries the one that it was taken in. So
//! the command names a sample by what was there at the time.

use core::ops::Range;

use crate::format::{self, Body, SourceLine, list};
use crate::{Error, Profiler};

/// A file of code besides the image that holds the profiler: a user program, a kernel module or a
/// shared library.
#[derive(Clone, Debug)]
#[must_use]
pub struct Module<'a> {
    pub(crate) path: &'a [u8],
    program: usize,
    range: Range<usize>,
    build_id: &'a [u8],
}

impl<'a> Module<'a> {
    /// A module that is loaded where its file says. The command looks among its `--elf` files for
    /// one with this build id or file name, and then at `path` itself.
    pub const fn new(path: &'a str) -> Self {
        Self { path: path.as_bytes(), program: 0, range: 0..0, build_id: &[] }
    }

    /// The program that it belongs to, as in [`Sample::user`](crate::Sample::user). Without this,
    /// it belongs to the kernel.
    pub const fn program(self, program: usize) -> Self {
        Self { program, ..self }
    }

    /// Where it lies, from its lowest segment to its end.
    pub const fn range(self, range: Range<usize>) -> Self {
        Self { range, ..self }
    }

    /// Its build id.
    pub const fn build_id(self, build_id: &'a [u8]) -> Self {
        Self { build_id, ..self }
    }
}

/// A function that was generated at run time.
#[derive(Clone, Debug)]
#[must_use]
pub struct Code<'a> {
    name: &'a str,
    pub(crate) range: Range<usize>,
    file: &'a str,
    lines: &'a [SourceLine],
}

impl<'a> Code<'a> {
    /// The function `name`, whose machine code fills `range`.
    pub const fn new(name: &'a str, range: Range<usize>) -> Self {
        Self { name, range, file: "", lines: &[] }
    }

    /// The source that it was made from, with `lines` in order of offset.
    pub const fn source(self, file: &'a str, lines: &'a [SourceLine]) -> Self {
        Self { file, lines, ..self }
    }
}

impl Profiler {
    /// Says that a module has been loaded. Remove whatever lay there first.
    pub fn add_module(&self, module: Module<'_>) -> Result<(), Error> {
        // No new generation: a kernel whose programs stay put keeps the shortest sample path.
        self.define(&format::Module {
            generation: self.header().generation.get() as u64,
            program: module.program as u64,
            start: module.range.start as u64,
            end: module.range.end as u64,
            build_id: list(module.build_id),
            path: list(module.path),
            ..Default::default()
        })
    }

    /// Says that the module of `program` at `start` is gone. `start` is 0 if it was given no range.
    pub fn remove_module(&self, program: usize, start: usize) -> Result<(), Error> {
        self.change_code(|generation| format::Unload {
            generation,
            program: program as u64,
            start: start as u64,
        })
    }

    /// Names generated code. Call it before the code runs. It replaces any code that it overlaps.
    pub fn register_code(&self, code: Code<'_>) -> Result<(), Error> {
        self.change_code(|generation| format::Code {
            generation,
            start: code.range.start as u64,
            size: code.range.len() as u64,
            name: list(code.name.as_bytes()),
            file: list(code.file.as_bytes()),
            lines: list(code.lines),
        })
    }

    /// Says that the code which started at `from` now starts at `to`.
    pub fn move_code(&self, from: usize, to: usize) -> Result<(), Error> {
        self.change_code(|generation| format::CodeMove {
            generation,
            from: from as u64,
            to: to as u64,
        })
    }

    /// Says that the code which starts at `start` is gone.
    pub fn retire_code(&self, start: usize) -> Result<(), Error> {
        self.change_code(|generation| format::CodeRetire { generation, start: start as u64 })
    }

    fn change_code<R: Body>(&self, record: impl FnOnce(u64) -> R) -> Result<(), Error> {
        self.ready()?;
        self.define(&record(self.next_generation() as u64))
    }

    pub(crate) fn next_generation(&self) -> usize {
        self.use_general_path();
        self.header().generation.add(1).wrapping_add(1)
    }
}
