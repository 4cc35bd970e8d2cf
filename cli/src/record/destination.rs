//! Where a recording goes, and what becomes of the one that was there.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::input::{DEFAULT_FILE, PREVIOUS_FILE};
use crate::render::output;

/// A failed run with fewer samples is taken for a false start, such as a mistyped flag.
const FALSE_START_SAMPLES: u64 = 100;

pub struct Destination {
    path: PathBuf,
    /// Whether the user named none, so that the recording before is kept.
    is_default: bool,
}

pub struct Saved {
    pub path: PathBuf,
    /// Whether the recording before it is now [`PREVIOUS_FILE`].
    pub has_previous: bool,
}

impl Destination {
    /// Fails now for what could not be written after the run.
    pub fn new(named: Option<PathBuf>) -> Result<Self> {
        let is_default = named.is_none();
        let path = named.unwrap_or_else(|| DEFAULT_FILE.into());
        ensure!(path != Path::new("-"), "a recording is a file: give -o its name");
        let paths = [Some(path.as_path()), is_default.then_some(Path::new(PREVIOUS_FILE))];
        for path in paths.into_iter().flatten() {
            try_writing(path).with_context(|| {
                format!("cannot write {}; name another file with -o", path.display())
            })?;
        }
        Ok(Self { path, is_default })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Puts the recording `draft` in its place. One that is of no use goes beside a file that is
    /// there, and not over it.
    pub fn save(&self, draft: &Path, samples: u64, has_failed: bool) -> Result<Saved> {
        let is_useless = samples == 0 || (has_failed && samples < FALSE_START_SAMPLES);
        let is_taken = self.path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        let has_previous = is_taken && self.is_default && !is_useless;
        if has_previous {
            copy(&self.path, Path::new(PREVIOUS_FILE))?;
        }
        let path = match is_taken && is_useless {
            true => self.path.with_extension("failed.tickprof"),
            false => self.path.clone(),
        };
        copy(draft, &path)?;
        Ok(Saved { path, has_previous })
    }
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    output::to(Some(to), |out| io::copy(&mut File::open(from)?, out).map(drop))
}

fn try_writing(path: &Path) -> io::Result<()> {
    let ends_like_a_folder = path.to_string_lossy().ends_with(std::path::is_separator);
    match fs::metadata(path) {
        _ if path.is_dir() || ends_like_a_folder => return Err(io::ErrorKind::IsADirectory.into()),
        // A device or a pipe is not replaced, and opening it could wait.
        Ok(existing) if !existing.is_file() => return Ok(()),
        Ok(existing) if existing.permissions().readonly() => {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
        _ => {}
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    tempfile::tempfile_in(path.parent().unwrap_or(&path)).map(drop)
}
