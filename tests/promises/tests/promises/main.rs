//! The README's two promises, against the release db815b8.
//!
//! `release/` holds its header, dumps that its library wrote, and listings of its interfaces. None of
//! that may change. Each run leaves today's listings in `target/promises/`, for the next release.
//! The C kernel on its header is among the other C kernels, in `tests/capi`.

#![cfg(target_os = "linux")]

mod c;
mod command;
mod release;
mod rust;
