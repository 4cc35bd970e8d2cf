//! Windows: a high-resolution timer, and `SuspendThread`, `GetThreadContext` and `ResumeThread`.

mod clocks;
mod exit;
mod file;
mod finder;
mod handle;
mod image;
mod libraries;
mod memory;
mod ntdll;
mod own_threads;
mod system;
mod thread;

pub use system::Windows;
