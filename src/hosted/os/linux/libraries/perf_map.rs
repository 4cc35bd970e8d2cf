//! The names that a JIT writes to `/tmp/perf-PID.map`, in lines of `START SIZE name`.

use core::ops::Range;
use std::fs::{self, File};
use std::os::unix::fs::{FileExt as _, MetadataExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};
use std::{format, io, process};

use crate::hosted::modules::NameFunction;
use crate::hosted::os::unix::{KeptFile, read_clock};
use crate::hosted::platform::has_spare_memory;

/// How much is read at a time, and so the longest that a line can be.
const PIECE: usize = 4096;
const REMEMBERED: usize = 32;

pub(super) struct PerfMap {
    path: PathBuf,
    file: Option<KeptFile>,
    /// When a file that was turned down had last been changed.
    refused: Option<(i64, i64)>,
    reader: Lines,
}

impl PerfMap {
    pub(super) fn new() -> Self {
        let path = format!("/tmp/perf-{}.map", process::id()).into();
        Self { path, file: None, refused: None, reader: Lines::default() }
    }

    /// Returns false if there was nothing new.
    pub(super) fn read_some(&mut self, name: NameFunction<'_>) -> bool {
        if self.file.is_none() {
            self.file = self.open();
        }
        let Some(Ok(file)) = self.file.as_mut().map(KeptFile::get) else { return false };
        self.reader.read_some(|offset, buffer| file.read_at(buffer, offset).unwrap_or(0), name)
    }

    pub(super) fn rewind(&mut self) {
        self.reader = Lines::default();
    }

    fn open(&mut self) -> Option<KeptFile> {
        let found = fs::symlink_metadata(&self.path).ok()?;
        let changed = Some((found.mtime(), found.mtime_nsec()));
        if changed == self.refused || !has_spare_memory() {
            return None;
        }
        self.refused = changed;
        KeptFile::opened_by(&self.path, open_if_ours).ok()
    }
}

/// Anybody can write to `/tmp`, and nobody removes these files when their processes end.
fn open_if_ours(path: &Path) -> io::Result<File> {
    let file =
        File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let about = file.metadata()?;
    let changed = about.mtime() as f64 + about.mtime_nsec() as f64 / 1e9;
    // SAFETY: takes no arguments.
    let is_own = about.is_file() && about.uid() == unsafe { libc::geteuid() };
    let is_ours = is_own && process_start().is_none_or(|start| changed >= start);
    if is_ours { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
}

/// In seconds since 1970, and a little early, as the times of files are.
fn process_start() -> Option<f64> {
    let seconds = |clock| read_clock(clock).unwrap_or(0) as f64 / 1e9;
    let stat = fs::read("/proc/self/stat").ok()?;
    let after_name = stat.rsplit(|&byte| byte == b')').next()?;
    let ticks: f64 = str::from_utf8(after_name).ok()?.split_whitespace().nth(19)?.parse().ok()?;
    // SAFETY: takes a plain number.
    let since_boot = ticks / unsafe { libc::sysconf(libc::_SC_CLK_TCK) } as f64;
    Some(seconds(libc::CLOCK_REALTIME_COARSE) - seconds(libc::CLOCK_BOOTTIME) + since_boot - 0.01)
}

/// Follows a file that grows.
#[derive(Default)]
struct Lines {
    offset: u64,
    /// What came just before `offset`. If that changes, the file has been written anew.
    before: heapless::Vec<u8, REMEMBERED>,
}

impl Lines {
    fn read_some(
        &mut self,
        read_at: impl Fn(u64, &mut [u8]) -> usize,
        name: NameFunction<'_>,
    ) -> bool {
        let mut buffer = [0; REMEMBERED + PIECE];
        let buffer = &mut buffer[..self.before.len() + PIECE];
        let len = read_at(self.offset - self.before.len() as u64, buffer);
        let Some(new) = buffer[..len].strip_prefix(&self.before[..]) else {
            *self = Self::default();
            return true;
        };
        // A last line may still be growing. One that fills the piece has its name cut.
        let whole = match new.iter().rposition(|&byte| byte == b'\n') {
            Some(last) => &new[..=last],
            None if new.len() == PIECE => new,
            None => return false,
        };
        let is_within_line = self.before.last().is_some_and(|&byte| byte != b'\n');
        let lines = whole.split(|&byte| byte == b'\n').skip(is_within_line.into());
        lines.filter_map(parse).for_each(|(addresses, text)| name(addresses, text));
        let read = &buffer[..self.before.len() + whole.len()];
        self.offset += whole.len() as u64;
        self.before = read[read.len().saturating_sub(REMEMBERED)..].iter().copied().collect();
        true
    }
}

fn parse(line: &[u8]) -> Option<(Range<usize>, &[u8])> {
    let mut fields = line.trim_ascii().splitn(3, |&byte| byte == b' ');
    let mut number = || {
        let digits = str::from_utf8(fields.next()?).ok()?;
        usize::from_str_radix(digits.trim_start_matches("0x"), 16).ok()
    };
    let (start, size) = (number()?, number().filter(|&size| size > 0)?);
    Some((start..start.checked_add(size)?, fields.next()?.trim_ascii()))
}

#[cfg(test)]
mod tests {
    use std::string::String;
    use std::vec::Vec;

    use super::*;

    fn news(lines: &mut Lines, text: &str) -> Vec<String> {
        let read_at = |offset: u64, buffer: &mut [u8]| {
            let mut rest = text.as_bytes().get(offset as usize..).unwrap_or_default();
            std::io::Read::read(&mut rest, buffer).unwrap()
        };
        let mut found = Vec::new();
        while lines.read_some(read_at, &mut |range, name| {
            found.push(format!("{range:x?} {}", String::from_utf8_lossy(name)));
        }) {}
        found
    }

    #[test]
    fn each_runtimes_way_of_writing_is_read_and_other_lines_are_not() {
        let text = "1a00 20 JS:*fib /app/a b.js:1\n0x0000000000002000 0x10 int A.b(int, int)\r\n\
                    rubbish\n3000 0 empty\nffffffffffffffff 2 wraps\n4000 8\n";
        let expected = ["1a00..1a20 JS:*fib /app/a b.js:1", "2000..2010 int A.b(int, int)"];
        assert_eq!(news(&mut Lines::default(), text), expected);
    }

    #[test]
    fn a_line_is_read_once_when_it_is_whole() {
        let mut lines = Lines::default();
        assert_eq!(news(&mut lines, "10 1 one\n20 1 tw"), ["10..11 one"]);
        assert_eq!(news(&mut lines, "10 1 one\n20 1 two\n"), ["20..21 two"]);
        assert_eq!(news(&mut lines, "30 1 anew\n40 1 again\n"), ["30..31 anew", "40..41 again"]);
    }

    #[test]
    fn the_rest_of_a_long_name_is_no_line() {
        let text = format!("10 1 {}20 1 tail\n30 1 next\n", "x".repeat(PIECE - 5));
        let found = news(&mut Lines::default(), &text);
        assert!(matches!(&found[..], [long, next] if long.ends_with('x') && next == "30..31 next"));
    }
}
