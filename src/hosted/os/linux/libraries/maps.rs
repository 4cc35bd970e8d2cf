//! Which files are mapped where, as the kernel has it.

use core::ops::Range;
use std::ffi::OsStr;
use std::io::{BufRead as _, BufReader, Read};
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::vec::Vec;

use crate::hosted::modules::Alias;
use crate::hosted::platform::has_spare_memory;

#[derive(Debug, PartialEq, Eq)]
struct Mapping {
    range: Range<usize>,
    is_readable: bool,
    is_executable: bool,
    offset: usize,
    /// The device and the inode, as they are written.
    file: Vec<u8>,
    path: Vec<u8>,
}

impl Mapping {
    /// `None` for memory that is no file's, and has a name all the same.
    fn parse(line: &[u8]) -> Option<Self> {
        let (fields, path) =
            line.split_at(line.iter().position(|&byte| byte == b'/').unwrap_or(line.len()));
        let mut fields = str::from_utf8(fields).ok()?.split_ascii_whitespace();
        let hex = |digits| usize::from_str_radix(digits, 16).ok();
        let ((start, end), access) = (fields.next()?.split_once('-')?, fields.next()?);
        let (offset, device, inode) = (hex(fields.next()?)?, fields.next()?, fields.next()?);
        fields.next().is_none().then_some(Self {
            range: hex(start)?..hex(end)?,
            is_readable: access.contains('r'),
            is_executable: access.contains('x'),
            offset,
            file: [device, " ", inode].concat().into_bytes(),
            path: path.to_vec(),
        })
    }
}

#[derive(Default)]
pub(super) struct Maps {
    files: Vec<Mapping>,
    pub(super) anonymous_code: Vec<Range<usize>>,
}

impl Maps {
    /// From the text of `/proc/self/maps`.
    pub(super) fn parse(text: impl Read) -> Self {
        let lines = BufReader::new(text).split(b'\n').map_while(Result::ok);
        let mut maps = Self::default();
        for mapping in lines.filter_map(|line| Mapping::parse(&line)) {
            let room = maps.files.try_reserve(1).and(maps.anonymous_code.try_reserve(1));
            match mapping {
                _ if room.is_err() || !has_spare_memory() => break,
                _ if !mapping.path.is_empty() => maps.files.push(mapping),
                _ => maps.anonymous_code.extend(mapping.is_executable.then_some(mapping.range)),
            }
        }
        maps
    }

    fn at(&self, address: usize) -> Option<&Mapping> {
        self.files.iter().find(|mapping| mapping.range.contains(&address))
    }

    pub(super) fn has_file_at(&self, address: usize) -> bool {
        self.at(address).is_some()
    }

    /// Whether a file is mapped at `address`, and has been neither deleted nor replaced.
    pub(super) fn is_in_place(&self, address: usize) -> bool {
        self.at(address).is_some_and(|mapping| !mapping.path.ends_with(b" (deleted)"))
    }

    /// The path of the file that is mapped at `address`. If that has been replaced, it is the new
    /// file's, and the command sees by the build id or the code whether the two are the same.
    pub(super) fn path_at(&self, address: usize) -> Option<Vec<u8>> {
        let mut path = self.at(address)?.path.clone();
        while let Some(at) = path.windows(4).position(|bytes| bytes == br"\012") {
            path.splice(at..at + 4, [b'\n']);
        }
        match path.strip_suffix(b" (deleted)") {
            Some(former) if !Path::new(OsStr::from_bytes(&path)).exists() => Some(former.to_vec()),
            _ => Some(path),
        }
    }

    /// Where the byte at `offset` can be read, of the file that is mapped at `address`.
    pub(super) fn address_of(&self, address: usize, offset: usize) -> Option<usize> {
        let file = &self.at(address)?.file;
        let mut views =
            self.files.iter().filter(|mapping| mapping.file == *file && mapping.is_readable);
        views.find_map(|view| {
            let within =
                offset.checked_sub(view.offset).filter(|&within| within < view.range.len())?;
            Some(view.range.start + within)
        })
    }

    /// Each mapping of code that another one of the same file takes in.
    pub(super) fn aliases(&self) -> impl Iterator<Item = Alias> {
        let code = || self.files.iter().filter(|mapping| mapping.is_executable);
        code().filter_map(move |alias| {
            let mut others = code().filter(|other| other.file == alias.file && *other != alias);
            others.find_map(|other| {
                let original = other.range.start + alias.offset.checked_sub(other.offset)?;
                let range = alias.range.clone();
                (original + range.len() <= other.range.end).then_some(Alias { range, original })
            })
        })
    }

    /// Where each file starts that has code mapped.
    pub(super) fn starts_of_code_files(&self) -> impl Iterator<Item = usize> {
        let code = self.files.iter().filter(|mapping| mapping.is_executable);
        code.filter_map(|mapping| self.address_of(mapping.range.start, 0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &[u8] = b"1000-2000 r--p 00000000 fe:00 12    /opt/my app/line\\012break (deleted)
2000-4000 r-xp 00001000 fe:00 12    /opt/my app/line\\012break (deleted)
4000-5000 rw-p 00000000 00:00 0     [anon:cache /x]
5000-6000 r--p 00000000 fe:00 13    /lib/\xff.so
6000-7000 ---p 00001000 fe:00 13    /lib/\xff.so
7000-8000 rw-p 00009000 fe:00 13    /lib/\xff.so
";

    #[test]
    fn a_path_is_the_files_own_whatever_is_in_it() {
        let maps = Maps::parse(TEXT);
        assert_eq!(maps.path_at(0x3fff).as_deref(), Some(&b"/opt/my app/line\nbreak"[..]));
        assert_eq!(maps.path_at(0x4000), None);
        assert_eq!(maps.path_at(0x5000).as_deref(), Some(&b"/lib/\xff.so"[..]));
    }

    #[test]
    fn code_that_is_mapped_again_leads_to_its_first_place() {
        let again = b"9000-a000 r-xp 00002000 fe:00 12    /opt/my app/line\\012break (deleted)\n";
        let maps = Maps::parse(TEXT.chain(&again[..]));
        assert!(maps.aliases().eq([Alias { range: 0x9000..0xa000, original: 0x3000 }]));
    }

    #[test]
    fn an_offset_is_found_where_it_can_be_read() {
        let maps = Maps::parse(TEXT);
        let found = [0, 0x1040, 0x9040].map(|offset| maps.address_of(0x7000, offset));
        assert_eq!(found, [Some(0x5000), None, Some(0x7040)]);
        assert!(maps.starts_of_code_files().eq([0x1000]));
    }
}
