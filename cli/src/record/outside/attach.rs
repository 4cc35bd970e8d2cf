//! Telling the tracker, from procfs, what it has missed of a process that is already running.

use std::fs;
use std::os::unix::fs::MetadataExt;

use tickprof_unwind::arch::{aarch64, x86};
use tickprof_unwind::{Frame, Memory, Place};

use super::code::{Capture, LiveMemory, Mapped, Space};
use super::record::{Event, Stamp};
use super::timeline::Timeline;
use super::tracker::Tracker;
use crate::record::system::process::family;

const STACK_BYTES: usize = 256 << 10;

pub fn threads(process: u32) -> Vec<u32> {
    let entries = fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

/// The last number on a line of a process's `status`.
pub fn status(process: u32, field: &str) -> Option<u32> {
    let text = fs::read(format!("/proc/{process}/status")).ok()?;
    let text = String::from_utf8_lossy(&text);
    text.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().last()?.parse().ok()
}

/// The id by which a process knows itself, in its own namespace.
pub fn own_id(process: u32) -> u32 {
    status(process, "NSpid:").unwrap_or(process)
}

/// Gives `read` the code that a process has mapped. As after an `exec`, the program comes first.
fn with_code<T>(id: u32, read: impl FnOnce(Vec<Mapped<'_>>) -> T) -> T {
    // A first thread that has ended shows no memory.
    let threads: Vec<u32> = threads(id);
    let paths = |file: &'static str| {
        threads.iter().take(2).map(move |thread| format!("/proc/{id}/task/{thread}/{file}"))
    };
    let maps: Option<Vec<u8>> = paths("maps").flat_map(fs::read).find(|maps| !maps.is_empty());
    let program: Option<u64> = paths("exe").flat_map(fs::metadata).next().map(|file| file.ino());
    let lines = maps.iter().flat_map(|maps| maps.split(|&byte| byte == b'\n'));
    let mut code: Vec<Mapped<'_>> =
        lines.filter_map(Mapped::from_line).filter(|of| of.1).map(|of| of.0).collect();
    code.sort_by_key(|mapped| Some(mapped.inode) != program);
    read(code)
}

/// Whether a process has the program of `space`, in the same place. `None` if that cannot be seen.
pub fn still_runs(id: u32, space: &Space) -> Option<bool> {
    with_code(id, |code| {
        let inode: u64 = code.first()?.inode;
        Some(space.program.as_ref().is_some_and(|known| {
            let has_it = |of: &Mapped<'_>| of.addresses.contains(&known.addresses.start);
            known.inode == inode && code.iter().filter(|of| of.inode == inode).any(has_it)
        }))
    })
}

/// A thread that is not among those `watched` may have no events, so it is not taken to be running.
pub fn describe(id: u32, time: u64, watched: Option<&[u32]>, tracker: &mut Tracker) {
    let (settings, parent) = (tracker.settings(), status(id, "PPid:").unwrap_or(0));
    let stamp = |thread: u32| Stamp { time, process: id, thread, cpu: 0 };
    let mut blocked = Vec::new();
    let (process, threads) = (tracker.adopt(id, parent, time), threads(id));
    for &thread in &threads {
        let read = |file: &str| fs::read(format!("/proc/{id}/task/{thread}/{file}"));
        let Ok(stat) = read("stat") else { continue };
        let state = stat.rsplit(|&byte| byte == b')').next().and_then(|rest| rest.get(1));
        if state != Some(&b'Z') && !process.threads.contains_key(&thread) {
            let runs = state == Some(&b'R') && watched.is_none_or(|all| all.contains(&thread));
            let timeline = Timeline::new(settings.period, time, runs);
            process.add_thread(thread, read("comm").unwrap_or_default().trim_ascii_end(), timeline);
            blocked.extend((settings.is_wall_clock && state != Some(&b'R')).then_some(thread));
        }
    }
    with_code(id, |code| {
        code.into_iter().for_each(|mapped| tracker.take(stamp(id), Event::Mapped(mapped)));
    });
    for thread in blocked {
        let Some((frame, stack, length)) = where_blocked(id, thread) else { continue };
        let (stack, is_cut) = (&stack[..length], length == STACK_BYTES);
        let capture = Capture { frame: Some(frame), stack, is_cut, ..Capture::default() };
        tracker.take(stamp(thread), Event::Waits(&capture));
    }
}

/// After news was lost: finds the processes, threads and code that it told of.
pub fn describe_again(time: u64, tracker: &mut Tracker) {
    let known = Vec::from_iter(tracker.running());
    let tops =
        known.iter().filter(|&&id| status(id, "PPid:").is_none_or(|of| !known.contains(&of)));
    for id in Vec::from_iter(tops.flat_map(|&top| family(top))) {
        if known.contains(&id) && still_runs(id, &tracker.adopt(id, 0, time).space) == Some(false) {
            let name: Vec<u8> = fs::read(format!("/proc/{id}/comm")).unwrap_or_default();
            let stamp: Stamp = Stamp { time, process: id, thread: id, cpu: 0 };
            tracker.take(stamp, Event::Executed(name.trim_ascii_end()));
            // That does not say that it runs now.
            tracker.take(stamp, Event::SwitchedOut { is_preempted: false });
        }
        describe(id, time, None, tracker);
    }
    for id in known {
        let (alive, listed) = (threads(id), tracker.adopt(id, 0, time).threads.keys().copied());
        for thread in Vec::from_iter(listed.filter(|thread| !alive.contains(thread))) {
            tracker.take(Stamp { time, process: id, thread, cpu: 0 }, Event::Ended);
        }
    }
}

/// The frame and the stack of a thread that waits, if it has not moved while that was copied.
fn where_blocked(process: u32, thread: u32) -> Option<(Frame, Vec<u8>, usize)> {
    let read = || fs::read_to_string(format!("/proc/{process}/task/{thread}/syscall")).ok();
    let call = read()?;
    let mut from_the_end = call.split_whitespace().rev();
    let mut next = || u64::from_str_radix(from_the_end.next()?.strip_prefix("0x")?, 16).ok();
    let (pc, sp) = (next()?, next()?);
    let arch = if cfg!(target_arch = "x86_64") { x86::X86_64 } else { aarch64::AARCH64 };
    let (mut frame, mut stack) = (Frame::new(arch, Place::Before(pc)), vec![0; STACK_BYTES]);
    frame.set(arch.sp, Some(sp));
    let length = LiveMemory(thread).read(sp, &mut stack);
    (read()? == call).then_some((frame, stack, length))
}
