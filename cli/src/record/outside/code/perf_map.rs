//! The names that a JIT writes to `/tmp/perf-PID.map`, in lines of `START SIZE name`.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, SystemTime};

use rustix::fs::{Mode, OFlags, ResolveFlags, openat, openat2};

use crate::record::outside::attach;

pub struct PerfMap {
    /// The process's own `/tmp`. It stays at hand after the process, which may write only as it ends.
    folder: File,
    name: String,
    owner: Option<u32>,
    started: SystemTime,
    /// How far it has been read, and when it had been changed then.
    offset: u64,
    modified: Option<SystemTime>,
    /// The last line so far. If that changes, the file has been written anew.
    last: Vec<u8>,
}

impl PerfMap {
    pub fn of(process: u32) -> Option<Self> {
        // In our own `/tmp`, the id that it has in its namespace would be another process's.
        let (folder, id): (File, u32) = match own_tmp(process) {
            Some(folder) => (folder, attach::own_id(process)),
            None => (File::open("/tmp/").ok()?, process),
        };
        Some(Self {
            folder,
            name: format!("perf-{id}.map"),
            owner: attach::status(process, "Uid:"),
            started: SystemTime::now() - age(process).unwrap_or(Duration::from_secs(1)),
            offset: 0,
            modified: None,
            last: Vec::new(),
        })
    }

    /// Passes on the lines that are new.
    pub fn read(&mut self, mut name: impl FnMut(Range<u64>, &[u8])) -> Option<()> {
        let path = format!("/proc/self/fd/{}/{}", self.folder.as_raw_fd(), self.name);
        let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
        let mut file = File::options().read(true).custom_flags(flags).open(path).ok()?;
        let (about, mut text) = (file.metadata().ok()?, Vec::new());
        // Anybody can write to `/tmp`, and nobody removes these files when their processes end.
        let modified = about.modified().ok().filter(|&modified| modified >= self.started)?;
        (about.is_file() && self.owner.is_none_or(|owner| owner == about.uid())).then_some(())?;
        (self.modified.replace(modified) != Some(modified) || about.len() != self.offset)
            .then_some(())?;
        file.seek(SeekFrom::Start(self.offset - self.last.len() as u64)).ok()?;
        file.read_to_end(&mut text).ok()?;
        let Some(new) = text.strip_prefix(&self.last[..]) else {
            (self.offset, self.modified, self.last) = Default::default();
            return self.read(name);
        };
        for line in new.split_inclusive(|&byte| byte == b'\n').filter(|of| of.ends_with(b"\n")) {
            parse(line).into_iter().for_each(|(addresses, text)| name(addresses, text));
            self.offset += line.len() as u64;
            line.clone_into(&mut self.last);
        }
        Some(())
    }
}

/// If it is a link, that is followed as the process would, which Linux can since 5.6.
fn own_tmp(process: u32) -> Option<File> {
    let root: File = File::open(format!("/proc/{process}/root/")).ok()?;
    let flags: OFlags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let plain = openat(&root, "tmp", flags | OFlags::NOFOLLOW, Mode::empty());
    let linked = |_| openat2(&root, "tmp", flags, Mode::empty(), ResolveFlags::IN_ROOT);
    plain.or_else(linked).ok().map(File::from)
}

/// A little more than it is, since the times of files are a little early.
fn age(process: u32) -> Option<Duration> {
    let stat = fs::read(format!("/proc/{process}/stat")).ok()?;
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    let ticks: u64 = after_name.split_whitespace().nth(19)?.parse().ok()?;
    let up = Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Boottime));
    let started = Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second());
    Some(up.ok()?.saturating_sub(started) + Duration::from_millis(10))
}

fn parse(line: &[u8]) -> Option<(Range<u64>, &[u8])> {
    let mut fields = line.trim_ascii().splitn(3, |&byte| byte == b' ');
    let mut number = || {
        u64::from_str_radix(str::from_utf8(fields.next()?).ok()?.trim_start_matches("0x"), 16).ok()
    };
    let (start, size) = (number()?, number().filter(|&size| size > 0)?);
    Some((start..start.checked_add(size)?, fields.next()?.trim_ascii()))
}
