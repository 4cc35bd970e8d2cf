//! One build of a file, and the private copy from which it is read.
//!
//! People rebuild while the command runs. A mapping of their file would then fault, or show the new
//! code under the old names, so only copies are read. A copy leaves out the large sections that
//! are not needed, and lasts until the command ends: what is read from it can borrow freely.

use std::fs::{self, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, ReadCache, elf};

/// A smaller section is copied even if it is not needed.
const SMALLEST_HOLE: u64 = 1 << 20;
/// A larger copy goes into a temporary file, of which only the pages that are read take memory.
const LARGEST_IN_MEMORY: u64 = 8 << 20;

/// A larger file's debug information is not copied while a machine waits. The file is held open instead.
const LARGEST_COPIED_EARLY: u64 = 64 << 20;

/// The builds that stay at hand, whatever becomes of their files. The latest is last.
static KEPT: Mutex<Vec<Build>> = Mutex::new(Vec::new());

/// How much of an ELF64 a copy has. Each includes those before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    Code,
    Symbols,
    DebugInfo,
    Everything,
}

#[derive(Clone)]
pub struct Build {
    pub version: Version,
    /// An open file can still be read when it has been deleted or replaced.
    held: Option<Arc<fs::File>>,
    copy: Option<(Extent, &'static [u8])>,
}

/// What tells one build of a file from the next.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Version {
    pub path: PathBuf,
    pub modified: SystemTime,
    pub length: u64,
    /// Unlike `modified`, no build tool can set this. But deleting the file also moves it.
    changed: (i64, i64),
}

impl Version {
    fn of(path: &Path, file: &Metadata) -> io::Result<Self> {
        // Paths also come from dumps, and opening a pipe or a device could block for ever.
        if !file.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        #[cfg(unix)]
        let changed = (MetadataExt::ctime(file), MetadataExt::ctime_nsec(file));
        #[cfg(not(unix))]
        let changed = (0, 0);
        Ok(Self { path: path.into(), modified: file.modified()?, length: file.len(), changed })
    }

    /// As a module record has it.
    pub fn modified_nanos(&self) -> u64 {
        self.modified.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |age| age.as_nanos() as u64)
    }
}

impl Build {
    /// The one that is at `path` now.
    pub fn at(path: &Path) -> io::Result<Self> {
        Ok(Self { version: Version::of(path, &fs::metadata(path)?)?, held: None, copy: None })
    }

    /// The one that is at `source` now, called `path`. It stays open until it is copied.
    pub fn hold(path: &Path, source: &Path) -> io::Result<Self> {
        Self::at(source)?;
        let file = fs::File::open(source)?;
        let version = Version::of(path, &file.metadata()?)?;
        Ok(Self { version, held: Some(Arc::new(file)), copy: None })
    }

    /// Offers it to every symbolizer that is made from now on.
    pub fn keep(&self) {
        let mut kept = lock_kept();
        match kept.iter_mut().find(|other| other.version == self.version) {
            Some(other) if other.extent() >= self.extent() => {}
            Some(other) => *other = self.clone(),
            None => kept.push(self.clone()),
        }
    }

    /// What to copy before a machine runs it. If a large one is then overwritten in place, and not
    /// replaced as by a linker, its functions keep their names and lose their lines.
    pub fn early_extent(&self) -> Extent {
        if self.version.length > LARGEST_COPIED_EARLY { Extent::Symbols } else { Extent::DebugInfo }
    }

    pub fn kept() -> Vec<Self> {
        lock_kept().clone()
    }

    pub fn extent(&self) -> Option<Extent> {
        self.copy.map(|(extent, _)| extent)
    }

    /// Its copy, in which what was left out reads as zeros. Empty until it has one.
    pub fn bytes(&self) -> &'static [u8] {
        self.copy.map_or(&[], |(_, bytes)| bytes)
    }

    /// What `read` makes of the file itself, unless that is another build by then.
    pub fn peek<T>(&self, read: impl FnOnce(&mut fs::File) -> io::Result<T>) -> io::Result<T> {
        let Version { path, modified, length, .. } = &self.version;
        let changed = || io::Error::other("it changed while it was being read");
        let mut file = match &self.held {
            Some(held) => held.try_clone()?,
            None if Self::at(path)?.version == self.version => fs::File::open(path)?,
            None => return Err(changed()),
        };
        file.rewind()?;
        let (result, after) = (read(&mut file), file.metadata()?);
        if (after.modified()?, after.len()) == (*modified, *length) {
            result
        } else {
            Err(changed())
        }
    }

    /// The same build, with a copy that has at least `wanted`.
    pub fn copied(&self, wanted: Extent) -> io::Result<Self> {
        let is_enough =
            |build: &&Self| build.version == self.version && build.extent() >= Some(wanted);
        if let Some(known) = [self].into_iter().chain(&*lock_kept()).find(is_enough) {
            return Ok(known.clone());
        }
        let length = self.version.length;
        let read = self.peek(|file| {
            let (extent, parts) = parts_to_copy(file, length, wanted);
            let on_disk = (length > LARGEST_IN_MEMORY).then(|| on_disk(file, length, &parts));
            let in_memory = || in_memory(file, length, &parts);
            let bytes = on_disk.and_then(Result::ok).map_or_else(in_memory, Ok)?;
            let is_held = wanted == self.early_extent() && extent < Extent::DebugInfo;
            Ok((extent, bytes, is_held.then(|| file.try_clone().map(Arc::new)).transpose()?))
        });
        let (extent, bytes, held) = match read {
            Err(_) if self.extent() >= Some(self.early_extent()) => return Ok(self.clone()),
            read => read?,
        };
        let copied = Self { held, copy: Some((extent, bytes)), ..self.clone() };
        if length > LARGEST_IN_MEMORY && wanted >= self.early_extent() {
            // So that it is copied only once.
            copied.keep();
        }
        Ok(copied)
    }
}

fn lock_kept() -> MutexGuard<'static, Vec<Build>> {
    KEPT.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The offsets that hold `wanted`, and all that a copy of those has.
fn parts_to_copy(file: &fs::File, length: u64, wanted: Extent) -> (Extent, Vec<Range<u64>>) {
    let mut holes = large_sections(file).unwrap_or_default();
    holes.retain(|(needed_for, hole)| *needed_for > wanted && hole.end <= length);
    holes.sort_by_key(|(_, hole)| hole.start);
    let (mut parts, mut start) = (Vec::new(), 0);
    for (_, hole) in &holes {
        parts.push(start..hole.start.max(start));
        start = hole.end.max(start);
    }
    parts.push(start..length);
    let lacks = |extent: Extent| holes.iter().any(|(needed_for, _)| *needed_for <= extent);
    let more = [Extent::Everything, Extent::DebugInfo, Extent::Symbols];
    (more.into_iter().find(|&extent| !lacks(extent)).unwrap_or(wanted), parts)
}

/// Each with the least extent that has it.
fn large_sections(file: &fs::File) -> Option<Vec<(Extent, Range<u64>)>> {
    let data = &ReadCache::new(file);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let table = header.sections(endian, data).ok()?;
    let is_module = header.e_type(endian) == elf::ET_REL;
    let describe = |section: &elf::SectionHeader64<Endianness>| {
        let (start, size) = section.file_range(endian).filter(|at| at.1 >= SMALLEST_HOLE)?;
        let (name, flags) = (table.section_name(endian, section).ok()?, section.sh_flags(endian));
        let name = str::from_utf8(name).ok()?;
        let extent = match name {
            _ if flags.contains(elf::SHF_EXECINSTR) => Extent::Code,
            _ if flags.contains(elf::SHF_ALLOC) => Extent::Symbols,
            ".shstrtab" => Extent::Code,
            // A module's relocations go with their sections, and need the symbols.
            ".rela.debug_frame" if is_module => Extent::Symbols,
            _ if is_module && name.starts_with(".rela.debug_") => Extent::DebugInfo,
            _ if is_module && !name.contains("debug_") => Extent::Code,
            ".symtab" | ".strtab" | ".gnu_debugdata" | ".debug_frame" => Extent::Symbols,
            name if is_read_as_dwarf(name) => Extent::DebugInfo,
            _ => Extent::Everything,
        };
        Some((extent, start..start.checked_add(size)?))
    };
    Some(table.iter().filter_map(describe).collect())
}

/// The other sections of DWARF can be large and compressed, and say nothing about code.
pub fn is_read_as_dwarf(section: &str) -> bool {
    const UNREAD: [&str; 6] = ["loc", "mac", "names", "types", "pub", "gnu_pub"];
    let kind = section.strip_prefix(".debug_").or(section.strip_prefix(".zdebug_"));
    kind.is_some_and(|kind| !UNREAD.iter().any(|unread| kind.starts_with(unread)))
}

fn in_memory(mut file: &fs::File, length: u64, parts: &[Range<u64>]) -> io::Result<&'static [u8]> {
    let mut copy = vec![0; usize::try_from(length).map_err(io::Error::other)?];
    for part in parts {
        file.seek(SeekFrom::Start(part.start))?;
        file.read_exact(&mut copy[part.start as usize..part.end as usize])?;
    }
    Ok(copy.leak())
}

fn on_disk(mut file: &fs::File, length: u64, parts: &[Range<u64>]) -> io::Result<&'static [u8]> {
    // Beyond `ulimit -f`, writing is to fail, and not to end the command.
    #[cfg(unix)]
    signal_hook::flag::register(libc::SIGXFSZ, Arc::default())?;
    let mut copy = tempfile::tempfile()?;
    copy.set_len(length)?;
    for part in parts {
        file.seek(SeekFrom::Start(part.start))?;
        copy.seek(SeekFrom::Start(part.start))?;
        io::copy(&mut file.take(part.end - part.start), &mut copy)?;
    }
    // SAFETY: the file has no name, and its only handle is dropped here, so nothing can write to it.
    Ok(Box::leak(Box::new(unsafe { memmap2::Mmap::map(&copy) }?)))
}
