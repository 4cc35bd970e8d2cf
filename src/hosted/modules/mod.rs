//! Which code lies where, and unwinding through it.

mod aliases;
mod code_map;
mod frame;
mod generated;
mod libraries;
mod library;
mod machine;
mod memory;
pub mod tables;
mod unwind;
mod vdso;

pub use generated::GeneratedCode;
pub use libraries::Libraries;
pub use library::{Library, LibraryFinder, Listing, Load, Stamp};
pub use memory::Reader;
pub use unwind::Unwinding;
#[cfg(target_os = "linux")]
pub use {
    library::{Alias, NameFunction},
    memory::Memory,
};
