//! Installs what a command lacks, saying what it does. What is there already is left alone.

mod browser;
#[cfg(unix)]
mod newer_qemu;
mod python;
mod rust;
mod system;

use std::fmt;

pub use browser::with_browser;
#[cfg(unix)]
pub use newer_qemu::NewerQemu;
pub use python::python_packages;
pub use rust::{can_abort_on_panic, for_target, rust_sources, rust_targets};
pub use system::{MINGW, Package, system_packages};

/// Marks an error as the machine's fault and not the project's. It holds what is missing.
#[derive(Debug)]
pub struct CannotInstall(pub String);

impl fmt::Display for CannotInstall {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "cannot install {}", self.0)
    }
}
