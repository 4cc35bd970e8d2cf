//! What macOS and other systems without procfs know of processes and signals.

pub use std::env::current_exe as own_executable;
use std::ffi::{OsString, c_int};
use std::process::Command;

pub fn is_alive(process: u32) -> bool {
    // SAFETY: takes plain numbers, and signal 0 is not sent.
    unsafe { libc::kill(process.cast_signed(), 0) == 0 }
}

fn ps(options: &[&str]) -> String {
    let listing = Command::new("/bin/ps").args(options).output();
    String::from_utf8_lossy(&listing.map(|listing| listing.stdout).unwrap_or_default()).into_owned()
}

/// One that has spaces comes as several.
pub fn arguments(process: u32) -> Vec<OsString> {
    let line = ps(&["-ww", "-o", "args=", "-p", &process.to_string()]);
    line.split_whitespace().map(OsString::from).collect()
}

pub fn newest() -> Option<u32> {
    None
}

/// Each process with its parent.
pub fn parents() -> Vec<(u32, u32)> {
    let pair = |line: &str| {
        let (process, parent) = line.trim().split_once(' ')?;
        Some((process.parse().ok()?, parent.trim().parse().ok()?))
    };
    ps(&["-A", "-o", "pid=", "-o", "ppid="]).lines().filter_map(pair).collect()
}

/// These systems do not tell, so a process is taken to keep what it has inherited.
pub fn ignores(_: u32, _: c_int) -> bool {
    true
}

pub fn dump_no_core() {
    // SAFETY: the limit is valid to read.
    unsafe { libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 }) };
}

pub fn is_from_kernel(signal: &libc::siginfo_t) -> bool {
    // SAFETY: the field is a plain number, whatever the signal.
    unsafe { signal.si_pid() == 0 }
}

pub fn end_of(_: u32) -> Option<std::os::fd::OwnedFd> {
    None
}
