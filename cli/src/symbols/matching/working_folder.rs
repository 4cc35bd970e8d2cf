//! The binaries below the working folder, any of which may be what a machine runs.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::fs::{self, DirEntry, FileType, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use object::{BinaryFormat, Object, ObjectKind, ObjectSection, ReadCache};
use tickprof_unwind::Arch;

use crate::input::magic::is_binary;
use crate::model::architecture;
use crate::symbols::binary::{Build, is_listing};

/// The folder may be a whole home, or on a slow disk.
const PATIENCE: Duration = Duration::from_secs(5);
/// Of all files together. Only the code of a large one is read, so it counts as `LARGE`.
const MOST_BYTES: u64 = 256 << 20;
const LARGE: u64 = 8 << 20;
/// The same two for the rest of the project.
const QUICK_LOOK: (Duration, u64) = (Duration::from_millis(500), 128 << 20);
/// A module may be called `.o`. But most such files are parts of another, so only so many are taken,
/// and only for this part of the bytes.
const MOST_OBJECTS: usize = 512;
const OBJECTS_PART: u64 = 8;
/// Opening every file would take too long. After so many with one ending that were no binaries, the
/// rest are opened only if they are executable, as linkers mark theirs.
const MOST_MISSES: u32 = 256;
const ALWAYS_OPENED: [&str; 7] = ["", "debug", "efi", "elf", "ko", "map", "sym"];
/// Reading a file of these can block, or work a device.
const NEVER_ENTERED: [&str; 3] = ["/dev", "/proc", "/sys"];

/// The files that may make a folder the top of a project that is not in Git.
const BUILD_FILES: [&str; 5] =
    ["Makefile", "CMakeLists.txt", "Cargo.toml", "meson.build", "build.zig"];

/// Those for an architecture that `runs`, the newest first, and whether they are all there are.
pub fn binaries_below(folder: &Path, runs: &dyn Fn(&Arch) -> bool) -> (Vec<Build>, bool) {
    search(folder, None, runs, (PATIENCE, MOST_BYTES))
}

/// Those in the rest of `folder`'s project, as far as a quick look goes. A kernel is often run from its
/// own folder or the build's, and its programs lie beside that.
pub fn binaries_around(folder: &Path, runs: &dyn Fn(&Arch) -> bool) -> Vec<Build> {
    let Ok(folder) = std::path::absolute(folder) else { return Vec::new() };
    let home = std::env::home_dir();
    let mut above =
        folder.ancestors().take_while(|of| of.parent().is_some() && Some(*of) != home.as_deref());
    let is_top = |of: &&Path| BUILD_FILES.iter().any(|name| of.join(name).is_file());
    let in_git = above.clone().find(|of| of.join(".git").exists());
    let top = in_git.or_else(|| above.nth(1).filter(is_top)).filter(|top| *top != folder);
    top.map_or(Vec::new(), |top| search(top, Some(&folder), runs, QUICK_LOOK).0)
}

fn search(
    folder: &Path,
    left_out: Option<&Path>,
    runs: &dyn Fn(&Arch) -> bool,
    (patience, most_bytes): (Duration, u64),
) -> (Vec<Build>, bool) {
    let (started, mut builds, mut objects) = (Instant::now(), Vec::new(), Vec::new());
    let mut misses: HashMap<OsString, u32> = HashMap::default();
    let mut folders = VecDeque::from_iter(std::path::absolute(folder));
    let is_entered = |folder: &PathBuf| {
        !NEVER_ENTERED.iter().map(Path::new).chain(left_out).any(|never| folder == never)
    };
    let has_time = || started.elapsed() < patience;
    while let Some(below) = folders.pop_front_if(|_| has_time()) {
        let entries = fs::read_dir(below).into_iter().flatten().flatten();
        for entry in entries.take_while(|_| has_time()) {
            let name = PathBuf::from(entry.file_name());
            let ending = name.extension().unwrap_or_default();
            match entry.file_type() {
                _ if name.as_os_str().as_encoded_bytes().starts_with(b".") => {}
                Ok(kind) if kind.is_dir() => folders.extend(Some(entry.path()).filter(is_entered)),
                _ if ending == "o" => {
                    objects.extend(file(&entry).and_then(|at| Build::at(&at).ok()))
                }
                _ if may_be_binary(&entry, ending, misses.get(ending)) => {
                    match file(&entry).filter(|path| is_candidate(path, runs)) {
                        Some(path) => builds.extend(Build::at(&path)),
                        None => *misses.entry(ending.into()).or_default() += 1,
                    }
                }
                _ => {}
            }
        }
    }
    let is_complete = has_time() & keep_newest(&mut builds, most_bytes);
    keep_newest(&mut objects, most_bytes / OBJECTS_PART);
    objects.truncate(MOST_OBJECTS);
    builds.extend(objects.into_iter().filter(|of| is_candidate(&of.version.path, runs)));
    (builds, is_complete)
}

/// The plain file that `entry` is, or is a link to. Links to folders may lead anywhere, and are left.
fn file(entry: &DirEntry) -> Option<PathBuf> {
    let kind: FileType = entry.file_type().ok()?;
    if !kind.is_symlink() {
        return kind.is_file().then(|| entry.path());
    }
    let target: PathBuf = fs::canonicalize(entry.path()).ok()?;
    let is_safe: bool = !NEVER_ENTERED.iter().any(|never| target.starts_with(never));
    (is_safe && target.is_file()).then_some(target)
}

/// Sorts them, and says whether all are left.
fn keep_newest(builds: &mut Vec<Build>, most_bytes: u64) -> bool {
    let age = |of: &Build| Reverse(of.version.modified);
    builds.sort_by(|a, b| age(a).cmp(&age(b)).then_with(|| a.version.path.cmp(&b.version.path)));
    builds.dedup_by(|a, b| a.version.path == b.version.path);
    let mut bytes = 0;
    builds.retain(|build| {
        bytes += build.version.length.min(LARGE);
        bytes <= most_bytes
    });
    bytes <= most_bytes
}

fn may_be_binary(entry: &DirEntry, ending: &OsStr, misses: Option<&u32>) -> bool {
    #[cfg(unix)]
    let is_executable = |file: Metadata| std::os::unix::fs::MetadataExt::mode(&file) & 0o111 != 0;
    #[cfg(not(unix))]
    let is_executable = |_: Metadata| false;
    misses.is_none_or(|&misses| misses < MOST_MISSES)
        || ALWAYS_OPENED.iter().any(|known| ending == *known)
        || entry.metadata().is_ok_and(is_executable)
}

fn is_candidate(path: &Path, runs: &dyn Fn(&Arch) -> bool) -> bool {
    let mut start = [0; 512];
    let Ok(mut file) = fs::File::open(path) else { return false };
    let length = file.read(&mut start).unwrap_or(0);
    if !is_binary(&start[..length]) {
        return is_listing(&start[..length]);
    }
    let data = &ReadCache::new(file);
    let Ok(object) = object::File::parse(data) else { return false };
    // The build's own tools can be many and large.
    let has = |section: &str, text: &[u8]| {
        let bytes = object.section_by_name(section).and_then(|section| section.data().ok());
        memchr::memmem::find(bytes.unwrap_or(&[]), text).is_some()
    };
    // A PE file without names is a boot loader, or a packed kernel such as `vmlinuz`.
    let has_names = object.symbols().next().is_some() || matches!(object.pdb_info(), Ok(Some(_)));
    let is_left_out = match object.format() {
        BinaryFormat::Elf => has(".dynstr", b"libc.so.6\0"),
        BinaryFormat::Pe if !has_names => true,
        BinaryFormat::Pe => [".idata", ".rdata"].iter().any(|of| has(of, b"KERNEL32.dll\0")),
        _ => true,
    };
    !is_left_out
        && object.kind() != ObjectKind::Core
        && architecture::of_file(object.architecture()).is_some_and(runs)
}
