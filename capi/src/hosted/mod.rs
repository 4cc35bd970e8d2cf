//! The `tickprof_` functions: the profiler of an ordinary program.

#[cfg(any(all(target_os = "linux", feature = "shared"), target_vendor = "apple"))]
mod children;
mod context;
mod control;
#[cfg(any(all(target_os = "linux", feature = "shared"), target_vendor = "apple"))]
#[cfg_attr(target_vendor = "apple", path = "interpose/macos.rs")]
mod interpose;
#[cfg(unix)]
mod preload;
#[cfg(unix)]
mod preload_list;
#[cfg(any(all(target_os = "linux", target_env = "gnu"), target_vendor = "apple"))]
#[path = "../../../cli/catcher/qemu.rs"]
mod qemu;
mod setup;
mod status;
