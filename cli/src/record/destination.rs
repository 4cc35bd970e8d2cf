//! Where a recording goes, and what becomes of the one that was there.
//!
//! Only two kinds of regular file are ever given up: an empty one, and a recording that was there
//! when the run began. Where anything else is in the way at the end, the new one goes beside it.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempPath;

use super::system::files;
use crate::input;
use crate::input::magic::RECORDING_START;
use crate::input::places::{DEFAULT_FILE, PREVIOUS_FILE, beside, folder_of, resolve};
use crate::render::output;

/// A failed run with fewer samples is taken for a false start, such as a mistyped flag.
const FALSE_START_SAMPLES: u64 = 100;
const FAILED: &str = "failed";
/// A turn that has lasted this long is that of a `record` that was killed.
const LONGEST_TURN: Duration = Duration::from_secs(5);

pub struct Destination {
    path: PathBuf,
    /// Whether the user named none, so that the recording before is kept.
    is_default: bool,
    /// The recordings that could be replaced when the run began.
    earlier: Vec<Occupant>,
}

/// What decides whether a run displaces the recording before it.
pub struct Merit {
    pub samples: u64,
    pub is_of_machine: bool,
    pub has_failed: bool,
}

pub struct Saved {
    pub path: PathBuf,
    pub placement: Placement,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    AsAsked,
    /// The same, and the recording before it is now [`PREVIOUS_FILE`].
    AfterPrevious,
    /// The rest lie beside the destination.
    TooShort,
    NoMachine,
    /// A file that appeared during the run would have been lost.
    Taken,
}

#[derive(PartialEq)]
enum Occupant {
    /// Or an empty file.
    Nothing,
    /// A pipe or a terminal, which is written to and not replaced.
    Stream,
    /// Known by when it was written, and by its length.
    Recording(SystemTime, u64),
    Other,
}

impl Destination {
    /// Fails now for what could not be written after the run.
    pub fn new(named: Option<PathBuf>) -> Result<Self> {
        let is_default = named.is_none();
        let path = named.unwrap_or_else(|| DEFAULT_FILE.into());
        ensure!(path != Path::new("-"), "a recording is a file: give -o its name");
        let mut earlier = vec![check(&path, true)?];
        if is_default {
            earlier.push(check(Path::new(PREVIOUS_FILE), false)?);
        }
        earlier.extend(beside(&resolve(&path), FAILED).take(1).flat_map(|it| Occupant::of(&it)));
        Ok(Self { path, is_default, earlier })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The regular file that it stands for, unless it is a stream.
    pub fn file(&self) -> Option<PathBuf> {
        (self.earlier[0] != Occupant::Stream).then(|| resolve(&self.path))
    }

    /// Puts the recording `draft` in its place, or beside it.
    pub fn save(&self, draft: &Path, merit: &Merit) -> Result<Saved> {
        let Some(file) = self.file() else {
            output::to(Some(&self.path), |out| io::copy(&mut File::open(draft)?, out))?;
            return Ok(Saved { path: self.path.clone(), placement: Placement::AsAsked });
        };
        self.save_to(&file, draft, merit).with_context(|| {
            format!("cannot write {} (check its folder, permissions and space)", file.display())
        })
    }

    fn save_to(&self, file: &Path, draft: &Path, merit: &Merit) -> Result<Saved> {
        let create = |name: &Path| files::create_like(name, file);
        let mut copy = tempfile::Builder::new().make_in(folder_of(file), create)?;
        io::copy(&mut File::open(draft)?, copy.as_file_mut())?;
        let (copy, objection) = (copy.into_temp_path(), merit.objection(file));

        let _turn = take_turn(file);
        let previous = resolve(Path::new(PREVIOUS_FILE));
        let is_kept = self.is_default && matches!(Occupant::of(file), Ok(Occupant::Recording(..)));
        let placement = match objection {
            Some(objection) => objection,
            None if is_kept && self.may_replace(&previous) => Placement::AfterPrevious,
            None if !is_kept && self.may_replace(file) => Placement::AsAsked,
            None => Placement::Taken,
        };
        let free = |word: &str| {
            let name = beside(file, word).find(|name| self.may_replace(name));
            name.context("every name beside it is taken")
        };
        let path = match placement {
            Placement::AsAsked | Placement::AfterPrevious => self.path.clone(),
            Placement::TooShort | Placement::NoMachine => free(FAILED)?,
            Placement::Taken => free("new")?,
        };
        if placement == Placement::AfterPrevious {
            replace(file, &previous)
                .with_context(|| format!("cannot keep it as {PREVIOUS_FILE}"))?;
        }
        replace(&copy, &resolve(&path))?;
        Ok(Saved { path, placement })
    }

    fn may_replace(&self, path: &Path) -> bool {
        !path.is_symlink()
            && Occupant::of(path).is_ok_and(|occupant| match occupant {
                Occupant::Nothing => true,
                Occupant::Recording(..) => self.earlier.contains(&occupant),
                Occupant::Stream | Occupant::Other => false,
            })
    }
}

impl Merit {
    /// Why the run should not displace the recording at `file`, if one is there.
    fn objection(&self, file: &Path) -> Option<Placement> {
        let is_failed_program = self.has_failed && !self.is_of_machine;
        if !matches!(Occupant::of(file), Ok(Occupant::Recording(..))) {
            None
        } else if is_failed_program && input::is_of_machine(file) {
            Some(Placement::NoMachine)
        } else {
            let least = if is_failed_program { FALSE_START_SAMPLES } else { 1 };
            (self.samples < least).then_some(Placement::TooShort)
        }
    }
}

impl Occupant {
    /// Fails for what may not be written.
    fn of(path: &Path) -> io::Result<Self> {
        let found = match fs::metadata(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::Nothing),
            found => found?,
        };
        if found.is_dir() {
            return Err(ErrorKind::IsADirectory.into());
        } else if !found.is_file() {
            return Ok(if files::is_disk(&found) { Self::Other } else { Self::Stream });
        } else if found.permissions().readonly() {
            return Err(ErrorKind::PermissionDenied.into());
        }
        let mut start = Vec::new();
        File::open(path)?.take(RECORDING_START.len() as u64).read_to_end(&mut start)?;
        Ok(match &start[..] {
            [] => Self::Nothing,
            _ if start == RECORDING_START.as_bytes() => {
                Self::Recording(found.modified()?, found.len())
            }
            _ => Self::Other,
        })
    }
}

fn check(path: &Path, may_be_stream: bool) -> Result<Occupant> {
    let advice = || format!("cannot write {}; name another file with -o", path.display());
    ensure!(!path.to_string_lossy().ends_with(std::path::is_separator), advice());
    match Occupant::of(path).with_context(advice)? {
        Occupant::Stream if may_be_stream => Ok(Occupant::Stream),
        Occupant::Stream | Occupant::Other => bail!(
            "{} is not a recording, and would be overwritten: move it, or name another file with -o",
            path.display()
        ),
        occupant => {
            tempfile::tempfile_in(folder_of(&resolve(path))).with_context(advice)?;
            Ok(occupant)
        }
    }
}

/// Waits for any other `record` that is saving to `file`. The turn lasts until it is dropped.
fn take_turn(file: &Path) -> Option<TempPath> {
    let (lock, started) = (file.with_added_extension("tickprof-lock"), Instant::now());
    let is_held = || File::create_new(&lock).is_err_and(|it| it.kind() == ErrorKind::AlreadyExists);
    while is_held() && started.elapsed() < LONGEST_TURN {
        sleep(Duration::from_millis(5));
    }
    TempPath::try_from_path(lock).ok()
}

/// What is then at `to` is open to nobody who could not read both.
fn replace(from: &Path, to: &Path) -> io::Result<()> {
    files::restrict(from, to)?;
    fs::rename(from, to).or_else(|error| match error.kind() {
        ErrorKind::CrossesDevices => fs::copy(from, to).map(drop),
        _ => Err(error),
    })
}
