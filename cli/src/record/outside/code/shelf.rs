//! Finding the very file that a process has mapped, wherever its root is, and holding it open.

use std::cell::{Cell, OnceCell};
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use foldhash::HashMap;
use tickprof::format;
use tickprof_unwind::Memory;

use super::elf::Elf;
use super::kernel::KernelNames;
use super::memory::LiveMemory;
use crate::symbols::Build;

pub const VDSO: &[u8] = b"[vdso]";
const DELETED: &[u8] = b" (deleted)";
/// Beyond this many, those that no process has mapped are closed.
const MOST_FILES: usize = 200;
const LARGEST_COPY: u64 = 256 << 20;

/// A mapping, as the kernel tells of it.
pub struct Mapped<'a> {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub device: (u32, u32),
    /// 0 for memory that is no file.
    pub inode: u64,
    pub path: &'a [u8],
}

impl<'a> Mapped<'a> {
    /// From a line of `/proc/PID/maps`, with whether it is code.
    pub fn from_line(line: &'a [u8]) -> Option<(Self, bool)> {
        let mut fields = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(fields.next()?).ok();
        let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
        let ((start, end), access, offset) = (next()?.split_once('-')?, next()?, hex(next()?)?);
        let ((major, minor), inode) = (next()?.split_once(':')?, next()?.parse().ok()?);
        let (addresses, device) =
            (hex(start)?..hex(end)?, (hex(major)? as u32, hex(minor)? as u32));
        let path = fields.next().unwrap_or_default().trim_ascii_start();
        Some((Self { addresses, offset, device, inode, path }, access.contains('x')))
    }
}

pub struct File {
    pub path: Vec<u8>,
    /// `None` if it could not be had.
    open: Option<fs::File>,
    modified: Option<SystemTime>,
    elf: OnceCell<Option<Elf>>,
    checksum: OnceCell<u32>,
    is_kept: Cell<bool>,
}

impl File {
    fn new(path: &[u8], open: Option<fs::File>) -> Rc<Self> {
        let modified = open.as_ref().and_then(|file| file.metadata().ok()?.modified().ok());
        let (elf, checksum, is_kept) = Default::default();
        Rc::new(Self { path: path.into(), open, modified, elf, checksum, is_kept })
    }

    pub fn elf(&self) -> Option<&Elf> {
        self.elf.get_or_init(|| Elf::read(self.open.as_ref()?)).as_ref()
    }

    /// Whether it holds code that a runtime made, and is no binary.
    pub fn is_generated(&self) -> bool {
        self.open.is_some() && self.elf().is_none()
    }

    /// The vDSO's image.
    pub fn content(&self) -> Vec<u8> {
        self.open.as_ref().and_then(|file| fs::read(path_of(file)).ok()).unwrap_or_default()
    }

    /// Its record, but for where it lies.
    pub fn module(&self) -> format::Module<'static> {
        let checksum = |elf: &Elf| *self.checksum.get_or_init(|| elf.code_checksum().unwrap_or(0));
        let without_id = self.elf().filter(|elf| elf.build_id.is_empty());
        let modified = self.modified.and_then(|at| at.duration_since(SystemTime::UNIX_EPOCH).ok());
        format::Module {
            path: self.path.clone().into(),
            build_id: self.elf().map_or(Vec::new(), |elf| elf.build_id.clone()).into(),
            code_checksum: without_id.map_or(0, checksum).into(),
            modified: modified.filter(|_| self.path != VDSO).map_or(0, |at| at.as_nanos() as u64),
            ..Default::default()
        }
    }
}

fn path_of(file: &fs::File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

pub struct Shelf {
    /// By device and inode.
    files: HashMap<((u32, u32), u64), Rc<File>>,
    /// That of 32-bit processes, and that of 64-bit ones.
    vdsos: [Option<Rc<File>>; 2],
    pub kernel: KernelNames,
    keep: Box<dyn Fn(Build) + Send>,
}

impl Shelf {
    pub fn new(kernel: KernelNames, keep: Box<dyn Fn(Build) + Send>) -> Self {
        Self { files: HashMap::default(), vdsos: [None, None], kernel, keep }
    }

    /// Has the file copied for the names, which are only looked up at the end.
    pub fn keep(&self, file: &File) {
        let open = file.open.as_ref().filter(|_| !file.is_kept.replace(true) && file.path != VDSO);
        let path = Path::new(OsStr::from_bytes(&file.path));
        open.and_then(|open| Build::hold(path, &path_of(open)).ok()).map(&self.keep);
    }

    /// What `process` mapped at `time`. `None` for memory that is no file.
    pub fn find(
        &mut self,
        mapped: &Mapped<'_>,
        [process, parent]: [u32; 2],
        time: u64,
    ) -> Option<Rc<File>> {
        if mapped.path == VDSO {
            return self.vdso(mapped, process);
        }
        let path = mapped.path.strip_suffix(DELETED).unwrap_or(mapped.path);
        let is_shared_memory = path == b"/dev/zero" || path.starts_with(b"/SYSV");
        if mapped.inode == 0 || is_shared_memory || path.starts_with(b"/anon_hugepage") {
            return None;
        }
        let (key, now) = ((mapped.device, mapped.inode), SystemTime::now());
        let then = now - Duration::from_nanos(super::super::now().saturating_sub(time));
        // Overlays report another device, and may put theirs into the inode's upper half.
        let is_it = |file: &Metadata| file.is_file() && file.ino() as u32 == mapped.inode as u32;
        let with_metadata =
            |place: PathBuf| Some((fs::metadata(&place).ok().filter(is_it)?, place));
        let found = places(mapped, path, process, parent).find_map(with_metadata);
        let modified = found.as_ref().and_then(|(file, _)| file.modified().ok());
        let is_rebuilt = modified.is_some_and(|modified| (then..now).contains(&modified));
        // A file that is held open keeps its inode, so that is no other's.
        let is_same = |known: &&Rc<File>| found.is_none() || known.modified == modified;
        if let Some(known) = self.files.get(&key).filter(is_same).filter(|of| of.path == path) {
            return Some(known.clone());
        }
        let open = found.and_then(|(_, place)| fs::File::open(place).ok());
        let is_memory = path.starts_with(b"/memfd:");
        let open = open.filter(|_| !is_rebuilt || is_memory).or_else(|| copy(mapped, process));
        if open.is_none() {
            // No other file at its path may lend it names.
            return (!is_memory).then(|| File::new(&[path, DELETED].concat(), None));
        }
        if self.files.len() >= MOST_FILES {
            self.files.retain(|_, file| Rc::strong_count(file) > 1);
        }
        Some(self.files.entry(key).insert_entry(File::new(path, open)).get().clone())
    }

    fn vdso(&mut self, mapped: &Mapped<'_>, process: u32) -> Option<Rc<File>> {
        let is_64 = mapped.addresses.start > u32::MAX.into();
        let known = &mut self.vdsos[usize::from(is_64)];
        if known.is_none() {
            let (memory, start) = match is_64 {
                // SAFETY: takes a plain number.
                true => (std::process::id(), unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) }),
                false => (process, mapped.addresses.start),
            };
            let addresses = start..start + (mapped.addresses.end - mapped.addresses.start);
            let file = copy_parts(&[Mapped { addresses, offset: 0, ..*mapped }], memory);
            *known = file.map(|file| File::new(VDSO, Some(file)));
        }
        known.clone()
    }
}

/// Where the file may be, the likeliest first. A brief process is gone by now, but not its parent.
fn places(
    mapped: &Mapped<'_>,
    path: &[u8],
    process: u32,
    parent: u32,
) -> impl Iterator<Item = PathBuf> {
    let below = |root: String| PathBuf::from(OsStr::from_bytes(&[root.as_bytes(), path].concat()));
    let Range { start, end } = mapped.addresses;
    let places = [
        below(format!("/proc/{process}/root")),
        format!("/proc/{process}/map_files/{start:x}-{end:x}").into(),
        format!("/proc/{process}/exe").into(),
        below(format!("/proc/{parent}/root")),
        below(String::new()),
    ];
    let descriptors = std::iter::once_with(move || fs::read_dir(format!("/proc/{process}/fd")));
    places.into_iter().chain(descriptors.flatten().flatten().flatten().map(|entry| entry.path()))
}

/// As much of a file that cannot be opened as the process has in memory. That has its unwind tables
/// and its build id, and no symbols.
fn copy(mapped: &Mapped<'_>, process: u32) -> Option<fs::File> {
    let maps = fs::read(format!("/proc/{process}/maps")).ok()?;
    let all = maps.split(|&byte| byte == b'\n').filter_map(Mapped::from_line).map(|of| of.0);
    let parts =
        Vec::from_iter(all.filter(|of| (of.inode, of.device) == (mapped.inode, mapped.device)));
    let header = parts.iter().find(|part| part.offset == 0)?.addresses.start;
    let is_elf = LiveMemory(process).word(header, 4)? as u32 == u32::from_le_bytes(*b"\x7fELF");
    is_elf.then(|| copy_parts(&parts, process))?
}

fn copy_parts(parts: &[Mapped<'_>], process: u32) -> Option<fs::File> {
    let (file, mut room) = (tempfile::tempfile().ok()?, LARGEST_COPY);
    // Where data shares a page of the file with what comes before it, that has the true bytes.
    for Mapped { addresses, offset, .. } in parts.iter().rev() {
        room = room.checked_sub(addresses.end - addresses.start)?;
        let mut bytes = vec![0; (addresses.end - addresses.start) as usize];
        let length = LiveMemory(process).read(addresses.start, &mut bytes);
        file.write_all_at(&bytes[..length], *offset).ok()?;
    }
    Some(file).filter(|file| file.metadata().is_ok_and(|about| about.len() > 0))
}
