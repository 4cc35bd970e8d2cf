//! The freestanding C library, linked into the C kernel in `kernel/` and booted under QEMU.

mod guide;
mod kernel;
mod library;
mod scenarios;
