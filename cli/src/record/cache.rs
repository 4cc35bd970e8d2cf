//! Files that other processes run, in a folder where nobody else can replace them.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

const IS_MACOS: bool = cfg!(target_os = "macos");
/// What the loader splits its list of libraries at. It has no quoting, and neither has `PATH`.
pub const SEPARATORS: &[u8] = if IS_MACOS { b":" } else { b": " };

/// Returns a folder that has these `files` at their paths below it. `temporary` is a private one.
///
/// The user's cache comes first: a process that outlives the recording passes the paths on to its
/// own children, which complain if the files are gone.
pub fn install(files: &[(PathBuf, Vec<u8>)], temporary: &Path) -> Result<PathBuf> {
    let cached = cache().and_then(|cache| write(files, &cache.join(version(files)), 0o700).ok());
    cached
        .map_or_else(|| write(files, temporary, 0o700), Ok)
        .context("set XDG_CACHE_HOME or TMPDIR to a folder of your own")
}

/// As [`install`], but root's go where a child that has become another user can still read them.
#[cfg(target_os = "linux")]
pub fn install_for_all(files: &[(PathBuf, Vec<u8>)], temporary: &Path) -> Result<PathBuf> {
    let shared = || write(files, &Path::new("/var/cache").join(version(files)), 0o755).ok();
    let shared = rustix::process::geteuid().is_root().then(shared).flatten();
    shared.map_or_else(|| install(files, temporary), Ok)
}

fn version(files: &[(PathBuf, Vec<u8>)]) -> String {
    let mut version = crc32fast::Hasher::new();
    files.iter().for_each(|(_, content)| version.update(content));
    format!("tickprof/{:08x}", version.finalize())
}

fn write(files: &[(PathBuf, Vec<u8>)], folder: &Path, mode: u32) -> Result<PathBuf> {
    files.iter().try_for_each(|(path, content)| write_one(content, &folder.join(path), mode))?;
    Ok(folder.canonicalize()?)
}

fn cache() -> Option<PathBuf> {
    let in_home =
        || Some(env::home_dir()?.join(if IS_MACOS { "Library/Caches" } else { ".cache" }));
    let named = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    named.into_iter().chain(in_home()).find(|cache| cache.is_absolute())
}

/// Nobody else can change it, whatever the `mode` lets them read.
fn write_one(content: &[u8], path: &Path, mode: u32) -> Result<()> {
    let folder = path.parent().unwrap_or(path);
    // Before making anything, or `sudo` would leave folders of root's in the user's home.
    let existing = folder.ancestors().find(|folder| folder.exists());
    check_private(&existing.unwrap_or(folder).canonicalize()?)?;
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut new = folder.ancestors().take_while(|&folder| Some(folder) != existing);
    new.try_for_each(|folder| fs::set_permissions(folder, Permissions::from_mode(mode)))?;
    let folder = folder.canonicalize()?;
    check_private(&folder)?;
    ensure!(
        !folder.as_os_str().as_bytes().iter().any(|byte| SEPARATORS.contains(byte)),
        "the loader cannot take the space or colon in {}",
        folder.display()
    );
    let is_ours = |file: fs::Metadata| file.is_file() && is_trusted(&file);
    if !fs::symlink_metadata(path).is_ok_and(is_ours) || fs::read(path)? != content {
        let mut draft = tempfile::NamedTempFile::new_in(&folder)?;
        draft.write_all(content)?;
        draft.as_file().set_permissions(Permissions::from_mode(mode))?;
        draft.persist(path)?;
    }
    // SAFETY: the mapping is never read.
    unsafe { memmap2::MmapOptions::new().map_exec(&fs::File::open(path)?) }
        .with_context(|| format!("no code may run from {}", folder.display()))?;
    Ok(())
}

/// Whoever can replace a file, or a folder above it, can run code as this user.
fn check_private(folder: &Path) -> Result<()> {
    folder.ancestors().try_for_each(|folder| {
        ensure!(is_trusted(&folder.metadata()?), "others can write to {}", folder.display());
        Ok(())
    })
}

fn is_trusted(entry: &fs::Metadata) -> bool {
    const OTHERS_WRITE: u32 = 0o022;
    const STICKY: u32 = 0o1000;
    // SAFETY: it takes nothing, and cannot fail.
    let user = unsafe { libc::geteuid() };
    let keeps_entries = entry.is_dir() && entry.mode() & STICKY != 0;
    [0, user].contains(&entry.uid()) && (entry.mode() & OTHERS_WRITE == 0 || keeps_entries)
}
