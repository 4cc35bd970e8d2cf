//! Builds, runs and checks everything in this repository: `cargo xtask --help`.
//!
//! Each command has a module. They are a library so that the end-to-end tests can install and
//! build things the same way.

pub mod arch;
pub mod bench;
<<<<<<< HEAD
pub mod capi;
=======
pub mod demo;
>>>>>>> 8b3f7ed (Add kernel_stub, its demo and the tests that boot it)
pub mod gcc;
pub mod kernel;
pub mod parts;
pub mod qemu;
pub mod setup;
pub mod shell;
pub mod soak;
pub mod suites;
