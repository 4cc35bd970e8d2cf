//! The binaries below the working folder, any of which may be what a machine runs.

use std::cmp::Reverse;
use std::collections::VecDeque;
use std::fs::{self, DirEntry, Metadata};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use object::{BinaryFormat, Object, ObjectKind, ObjectSection, ReadCache};
use tickprof_unwind::Arch;

use crate::model::architecture;
use crate::symbols::binary::Build;

/// The folder may be a whole home, or on a slow disk.
const PATIENCE: Duration = Duration::from_secs(5);
/// Of all files together. Only the code of a large one is read, so it counts as `LARGE`.
const MOST_BYTES: u64 = 256 << 20;
const LARGE: u64 = 8 << 20;
/// Reading a file of these can block, or work a device.
const NEVER_ENTERED: [&str; 3] = ["/dev", "/proc", "/sys"];

/// The ELFs for an architecture that `runs`, the newest first, and whether they are all there are.
pub fn binaries_below(folder: &Path, runs: impl Fn(&Arch) -> bool) -> (Vec<Build>, bool) {
    let (started, mut builds) = (Instant::now(), Vec::new());
    let mut folders = VecDeque::from_iter(std::path::absolute(folder));
    while let Some(below) = folders.pop_front_if(|_| started.elapsed() < PATIENCE) {
        for entry in fs::read_dir(below).into_iter().flatten().flatten() {
            let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            match entry.file_type() {
                _ if is_hidden => {}
                Ok(kind) if kind.is_dir() => folders.extend(Some(entry.path()).filter(is_entered)),
                Ok(kind) if kind.is_file() && may_be_linked(&entry) => {
                    builds.extend(Build::at(&entry.path()).ok().filter(|of| can_run(of, &runs)));
                }
                _ => {}
            }
        }
    }
    builds.sort_by_cached_key(|of| (Reverse(of.version.modified), of.version.path.clone()));
    let mut bytes = 0;
    builds.retain(|build| {
        bytes += build.version.length.min(LARGE);
        bytes <= MOST_BYTES
    });
    (builds, folders.is_empty() && bytes <= MOST_BYTES)
}

fn is_entered(folder: &PathBuf) -> bool {
    !NEVER_ENTERED.iter().any(|never| folder == Path::new(never))
}

/// Opening every file would take too long. Linkers mark theirs as executable.
fn may_be_linked(entry: &DirEntry) -> bool {
    #[cfg(unix)]
    let is_executable = |file: Metadata| std::os::unix::fs::MetadataExt::mode(&file) & 0o111 != 0;
    #[cfg(not(unix))]
    let is_executable = |_: Metadata| false;
    let name = PathBuf::from(entry.file_name());
    name.extension().is_none_or(|end| ["elf", "sym", "debug"].iter().any(|known| end == *known))
        || entry.metadata().is_ok_and(is_executable)
}

fn can_run(build: &Build, runs: impl Fn(&Arch) -> bool) -> bool {
    let by_headers = |file: &mut fs::File| {
        let data = &ReadCache::new(file);
        let Ok(object) = object::File::parse(data) else { return Ok(false) };
        // Such are the build's own tools, which can be many and large.
        let strings = object.section_by_name(".dynstr").and_then(|section| section.data().ok());
        let needs_glibc = memchr::memmem::find(strings.unwrap_or(&[]), b"libc.so.6\0").is_some();
        Ok(object.format() == BinaryFormat::Elf
            && matches!(object.kind(), ObjectKind::Executable | ObjectKind::Dynamic)
            && architecture::of_file(object.architecture()).is_some_and(runs)
            && !needs_glibc)
    };
    build.peek(by_headers).unwrap_or(false)
}
