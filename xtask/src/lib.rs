//! Builds, runs and checks everything in this repository: `cargo xtask --help`.
//!
//! Each command has a module. They are a library so that the end-to-end tests can install and
//! build things the same way.

pub mod arch;
#[cfg(feature = "tasks")]
pub mod bench;
pub mod board;
#[cfg(feature = "tasks")]
pub mod capi;
#[cfg(feature = "tasks")]
pub mod demo;
#[cfg(feature = "tasks")]
pub mod dist;
pub mod gcc;
pub mod guest;
#[cfg(feature = "tasks")]
pub mod install;
pub mod kernel;
#[cfg(feature = "tasks")]
pub mod parts;
pub mod qemu;
pub mod setup;
pub mod shell;
#[cfg(feature = "tasks")]
pub mod soak;
#[cfg(feature = "tasks")]
pub mod suites;
pub mod wine;
