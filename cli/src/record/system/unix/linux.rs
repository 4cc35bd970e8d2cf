//! What Linux knows of processes and signals.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// A process's state and parent.
fn stat(process: u32) -> Option<(u8, u32)> {
    let line = fs::read(format!("/proc/{process}/stat")).ok()?;
    // Its name comes before these, and may hold anything.
    let after_name = line.rsplit(|&byte| byte == b')').next()?;
    let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
    Some((fields.next()?.bytes().next()?, fields.next()?.parse().ok()?))
}

pub fn is_alive(process: u32) -> bool {
    stat(process).is_some_and(|(state, _)| state != b'Z')
}

/// Each process with its parent.
pub fn parents() -> Vec<(u32, u32)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter_map(|process| Some((process, stat(process)?.1))).collect()
}

pub fn end_with_this_thread(command: &mut Command) {
    // SAFETY: the hook makes one system call, which is allowed between `fork` and `exec`.
    unsafe {
        command.pre_exec(|| {
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM as libc::c_ulong);
            Ok(())
        })
    };
}

/// A limit on its size would not hold where cores are piped to a program.
pub fn dump_no_core() {
    // SAFETY: takes plain numbers.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong) };
}

pub fn is_from_kernel(signal: &libc::siginfo_t) -> bool {
    signal.si_code == libc::SI_KERNEL
}
