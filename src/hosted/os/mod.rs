//! Linux, Windows and macOS, and what they share.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(any(target_os = "macos", test))]
#[cfg_attr(not(target_os = "macos"), allow(unused, reason = "only its tests run here"))]
mod mach;
#[cfg(target_os = "macos")]
mod macos;
mod own_work;
#[cfg(any(windows, target_os = "macos", test))]
#[cfg_attr(target_os = "linux", allow(dead_code, reason = "only its tests run here"))]
mod suspend;
mod system;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub use linux::Linux as Native;
#[cfg(target_os = "macos")]
pub use macos::MacOs as Native;
pub use own_work::{ThreadState, unsampled};
pub use system::{HOOKS, Hooks, Process, SourceSettings, System};
#[cfg(unix)]
pub use unix::{end_preloaded_profiler, file_of, is_writable};
#[cfg(windows)]
pub use windows::Windows as Native;

pub const PLATFORM: &dyn super::platform::Platform = &Native;
#[cfg(target_os = "linux")]
pub use linux::{
    BLANKET, borrow, can_borrow, keep_borrowed, leave_signal, may_stay_unblocked,
    threads_of_program,
};
