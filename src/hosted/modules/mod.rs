//! Which code lies where, and unwinding through it.

mod generated;
mod libraries;
mod unwind;

pub use generated::GeneratedCode;
pub use libraries::{Libraries, Library, LibraryFinder, Listing, Table, Unwinding};
