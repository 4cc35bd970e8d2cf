//! Unwind tables. Each format is read into a [`Rule`](crate::Rule).

#[cfg(feature = "dwarf")]
mod dwarf;
#[cfg(feature = "arm")]
mod exidx;
#[cfg(feature = "pe")]
mod pe;

#[cfg(feature = "dwarf")]
pub use dwarf::{Dwarf, Kind, Section};
#[cfg(feature = "arm")]
pub use exidx::ArmIndex;
#[cfg(feature = "pe")]
pub use pe::Pe;
