//! What Linux knows of processes and signals.

use std::ffi::{OsStr, OsString, c_int};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use rustix::process::{Pid, PidfdFlags, pidfd_open};

/// A process's state and parent.
fn stat(process: u32) -> Option<(u8, u32)> {
    let line = fs::read(format!("/proc/{process}/stat")).ok()?;
    // Its name comes before these, and may hold anything.
    let after_name = line.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    Some((fields.next()?.bytes().next()?, fields.next()?.parse().ok()?))
}

pub fn is_alive(process: u32) -> bool {
    // A first thread that has ended shows so while the others run on.
    let has_threads =
        || fs::read_dir(format!("/proc/{process}/task")).is_ok_and(|all| all.count() > 1);
    stat(process).is_some_and(|(state, _)| state != b'Z' || has_threads())
}

/// It can be read once the process has ended.
pub fn end_of(process: u32) -> Option<OwnedFd> {
    pidfd_open(Pid::from_raw(process.cast_signed())?, PidfdFlags::empty()).ok()
}

/// The id that was given out last.
pub fn newest() -> Option<u32> {
    fs::read_to_string("/proc/loadavg").ok()?.split_whitespace().last()?.parse().ok()
}

/// Each process with its parent.
pub fn parents() -> Vec<(u32, u32)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter_map(|process| Some((process, stat(process)?.1))).collect()
}

/// Whether the process ignores `signal` now.
pub fn ignores(process: u32, signal: c_int) -> bool {
    let status = fs::read(format!("/proc/{process}/status")).unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:\t"));
    let mask = mask.and_then(|mask| u64::from_str_radix(mask, 16).ok());
    mask.is_some_and(|mask| mask >> (signal - 1) & 1 != 0)
}

pub fn arguments(process: u32) -> Vec<OsString> {
    let words = fs::read(format!("/proc/{process}/cmdline")).unwrap_or_default();
    words.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).to_owned()).collect()
}

/// It holds after a rebuild, and names a process `exe`, which `killall tickprof` spares.
pub fn own_executable() -> io::Result<PathBuf> {
    Ok("/proc/self/exe".into())
}

/// A limit on its size would not hold where cores are piped to a program.
pub fn dump_no_core() {
    // SAFETY: takes plain numbers.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong) };
}

pub fn is_from_kernel(signal: &libc::siginfo_t) -> bool {
    signal.si_code == libc::SI_KERNEL
}
