//! The recording as it grows beside its destination: the lines of every dump, and no names yet.
//!
//! It is what remains if `record` is killed. Otherwise the finished recording takes over.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tickprof::format::{End, RECORDING_VERSION, Record, Recording, Writer};

use super::say;
use super::system::files;
use crate::input::magic::RECORDING_START;
use crate::input::places::{PARTIAL, beside};

pub struct Partial {
    /// `None` where nothing can grow beside it.
    destination: Option<PathBuf>,
    file: Option<(PathBuf, File)>,
    /// What has come before the first sample.
    unwritten: String,
    /// The last id that a dump was given. The head has 0.
    last_id: u32,
}

impl Partial {
    pub fn new(destination: Option<PathBuf>) -> Self {
        Self { destination, file: None, unwritten: head(true), last_id: 0 }
    }

    /// Drops what it has. The dumps that follow are each on a clock of their own.
    pub fn start_over_for_machines(&mut self) {
        self.remove();
        self.unwritten = head(false);
    }

    /// Two processes can choose the same id, and their lines would then be taken for one dump's.
    pub fn new_id(&mut self) -> u32 {
        self.last_id += 1;
        self.last_id
    }

    /// The file appears with the first `lines` that have a sample.
    pub fn add(&mut self, lines: &str, has_samples: bool) {
        let Some(destination) = self.destination.clone() else { return };
        self.unwritten.push_str(lines);
        if (has_samples || self.file.is_some())
            && let Err(error) = self.write(&destination)
        {
            let name = destination.display();
            say(&format!("cannot write beside {name}, so nothing is saved until the end: {error}"));
            self.remove();
            self.destination = None;
        }
    }

    fn write(&mut self, destination: &Path) -> io::Result<()> {
        let (_, file) = match &mut self.file {
            Some(file) => file,
            none => none.insert(create(destination)?),
        };
        file.write_all(std::mem::take(&mut self.unwritten).as_bytes())
    }

    pub fn remove(&mut self) {
        if let Some((path, _)) = self.file.take() {
            // The command may have cleaned up already.
            let _ = fs::remove_file(path);
        }
    }
}

/// A head that lists no dumps stands for all that follow it.
fn head(is_one_run: bool) -> String {
    let (version, one_run) = (RECORDING_VERSION, is_one_run.into());
    let mut writer = Writer::new(0);
    writer.write(&[Record::Recording(Recording { version, one_run, ..Recording::default() })]);
    writer.write(&[Record::End(End { lines: writer.sequence() + 1 })]);
    format!("{RECORDING_START} It is unfinished, and has no names.\n{}", writer.take())
}

fn create(destination: &Path) -> io::Result<(PathBuf, File)> {
    for path in beside(destination, PARTIAL) {
        match files::create_like(&path, destination) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            created => return Ok((path, created?)),
        }
    }
    Err(ErrorKind::AlreadyExists.into())
}
