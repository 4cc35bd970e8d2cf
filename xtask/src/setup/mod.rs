//! Installs what a command lacks, saying what it does. What is there already is left alone.

mod python;
mod rust;
mod system;

pub use python::python_packages;
pub use rust::{can_abort_on_panic, for_target, rust_sources, rust_targets};
pub use system::{Package, system_packages};
