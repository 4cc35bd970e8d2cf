//! Builds, runs and checks everything in this repository: `cargo xtask --help`.
//!
//! Each command has a module. They are a library so that the end-to-end tests can install and
//! build things the same way.

pub mod arch;
pub mod bench;
pub mod capi;
pub mod demo;
pub mod dist;
pub mod gcc;
pub mod guest;
pub mod install;
pub mod kernel;
pub mod parts;
pub mod qemu;
pub mod setup;
pub mod shell;
pub mod soak;
pub mod suites;
pub mod wine;
