//! Which code lies where, and unwinding through it.

mod aliases;
mod code_map;
mod generated;
mod libraries;
mod library;
mod memory;
pub mod tables;
mod vdso;
mod walk;

pub use generated::GeneratedCode;
pub use libraries::Libraries;
pub use library::{Library, LibraryFinder, Listing, Load, Stamp};
pub use memory::Reader;
pub use walk::Unwinding;
#[cfg(target_os = "linux")]
pub use {
    library::{Alias, NameFunction},
    memory::CachedReader,
};
