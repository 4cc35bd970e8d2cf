//! Unwind tables. Each format is read into a [`Rule`](crate::Rule).

#[cfg(feature = "dwarf")]
mod dwarf;
#[cfg(feature = "pe")]
mod pe;

#[cfg(feature = "dwarf")]
pub use dwarf::{Dwarf, Kind, Section};
#[cfg(feature = "pe")]
pub use pe::Pe;
