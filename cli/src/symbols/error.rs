//! Why the files that the user gave cannot be used.

use std::path::PathBuf;
use std::{fmt, io};

use object::Architecture;

#[derive(Debug)]
pub enum Error {
    Unreadable { path: PathBuf, cause: io::Error },
    NotABinary { path: PathBuf },
    Damaged { path: PathBuf, cause: String },
    NotLinked { path: PathBuf },
    NoSuchCode { name: String },
    WrongArchitecture { path: PathBuf, found: Architecture, profiled: Architecture },
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreadable { path, cause } => {
                write!(f, "cannot read {}: {cause}; check the path after --elf", path.display())
            }
            Self::NotABinary { path } => write!(
                f,
                "{} is not an ELF, PE, Mach-O or PDB file; --elf takes the linker's output, not \
                 a dump, a disk image or a flat binary",
                path.display()
            ),
            Self::Damaged { path, cause } => {
                write!(f, "{} is damaged ({cause}); build or copy it again", path.display())
            }
            Self::NotLinked { path } => write!(
                f,
                "{} is an object file, whose code has no addresses yet; give --elf the linked program",
                path.display()
            ),
            Self::NoSuchCode { name } => write!(
                f,
                "--alias: the binary that was profiled has no `{name}`; give that binary with --elf, \
                 and after the = a symbol of it, or an address in it that begins with 0x"
            ),
            Self::WrongArchitecture { path, found, profiled } => write!(
                f,
                "wrong architecture: {} is for {}, but the dump was taken on {}; give --elf the \
                 binary that was profiled",
                path.display(),
                name(*found),
                name(*profiled)
            ),
        }
    }
}

impl std::error::Error for Error {}

fn name(architecture: Architecture) -> String {
    format!("{architecture:?}").to_lowercase()
}
