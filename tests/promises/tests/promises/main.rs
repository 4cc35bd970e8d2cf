//! The README's two promises.
//!
//! `release/` holds what the docs of the last release show. It changes only by the upgrade steps in
//! CHANGELOG.md. `files/` holds what each release wrote, and never changes. The kernels that boot on
//! the release's ports are among the other C kernels, in `tests/capi`.

#![cfg(target_os = "linux")]

mod c;
mod command;
mod files;
mod release;
mod rust;
