//! The freestanding C library, linked into the C kernel in `kernel/` and booted under QEMU.

mod boards;
mod guide;
#[cfg(target_os = "linux")]
mod hosted;
mod kernel;
mod library;
mod rebuilt;
mod scenarios;
