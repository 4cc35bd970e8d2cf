//! Finding dumps in whatever people have: logs, archives, memory images and lists of addresses.

mod addresses;
mod console;
mod follow;
mod lines;
mod log;
pub mod magic;
pub mod places;
mod recordings;
mod source;
pub mod source_code;
mod spool;
mod streams;

use std::io::Read;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use self::follow::Follower;
pub use self::places::{DEFAULT_FILE, PREVIOUS_FILE};
use self::spool::Spool;
use crate::model::dump::{Detail, Dump};
use crate::model::dumps::{Dumps, Found, Usage};
use crate::model::recording::WHOLE_RUN;
use crate::model::units::counted;

/// A file of fewer bytes may end inside its first line.
const LESS_THAN_A_DUMP: u64 = 400;

/// What a command shows, which decides the dump that it reads unless told.
#[derive(Clone, Copy)]
pub enum Subject {
    Samples,
    Events,
    Snapshots,
}

impl Subject {
    fn is_in(self, dump: &Dump) -> bool {
        match self {
            Self::Samples => !dump.entries.is_empty() || !dump.executed.is_empty(),
            Self::Events => dump.event_counts != [0; 3],
            Self::Snapshots => !dump.snapshots.is_empty(),
        }
    }
}

pub struct Request<'a> {
    /// Which of each file's dumps to use, counted from 1. None means the usual ones.
    pub numbers: &'a [NonZeroUsize],
    /// Whether to copy other output to standard error.
    pub console: bool,
    pub subject: Subject,
    pub detail: Detail,
}

impl Request<'_> {
    /// For the samples of the usual dumps.
    pub fn of(detail: Detail) -> Self {
        Self { numbers: &[], console: false, subject: Subject::Samples, detail }
    }
}

/// Of copies, the one with the most lines is used. Returns whether that is `dump`.
fn make_way_for(all: &mut Dumps, dump: &Dump) -> bool {
    let is_copy = |found: &&mut Found| found.usage.is_used() && found.dump.is_copy_of(dump);
    let copies: Vec<&mut Found> = all.found.iter_mut().filter(is_copy).collect();
    let is_fullest = copies.iter().all(|copy| copy.dump.lines.read < dump.lines.read);
    if is_fullest {
        copies.into_iter().for_each(|copy| copy.usage = Usage::Duplicate);
    }
    is_fullest
}

/// The dumps of the files that have been read so far.
struct Reader<'a> {
    request: &'a Request<'a>,
    dumps: Dumps,
    spool: Option<Spool>,
}

impl<'a> Reader<'a> {
    fn new(request: &'a Request<'a>) -> Result<Self> {
        let spool = (request.detail == Detail::Lines).then(Spool::new).transpose()?;
        Ok(Self { request, dumps: Dumps::default(), spool })
    }

    /// `is_alone` says that there is no other file.
    fn add(&mut self, file: &str, reader: impl Read, is_alone: bool) -> Result<()> {
        let Request { numbers, subject, .. } = *self.request;
        let may_merge = !is_alone || numbers.len() > 1;
        let dumps = log::read(reader, self.request, may_merge, self.spool.as_mut())?;
        for number in numbers {
            ensure!(
                number.get() <= dumps.len(),
                "it has {} and no dump {number}: `tickprof info` lists them",
                counted(dumps.len() as u64, "dump")
            );
        }
        if let Some(recording) = dumps.iter().find_map(|of| Some(&of.recorded.as_ref()?.recording))
        {
            let names = recording.head.empty_files.iter().filter_map(|&id| recording.text(id));
            self.dumps.empty_files.extend(names.map(|name| name.to_string()));
            let command = recording.text(recording.head.command).map(|text| text.to_string());
            self.dumps.command = self.dumps.command.take().or(command);
            self.dumps.warnings.extend_from_slice(recording.warnings(WHOLE_RUN));
        }
        let defaults = defaults(&dumps, subject);
        for ((dump, is_default), number) in dumps.into_iter().zip(defaults).zip(1..) {
            let usage = match numbers {
                [] if is_default => Usage::Latest,
                asked if asked.iter().any(|asked| asked.get() == number) => Usage::Asked,
                _ => Usage::Unused,
            };
            self.push(file, number, usage, dump);
        }
        Ok(())
    }

    fn push(&mut self, file: &str, number: usize, mut usage: Usage, dump: Dump) {
        if usage.is_used() && !make_way_for(&mut self.dumps, &dump) {
            usage = Usage::Duplicate;
        }
        let is_empty = !self.request.subject.is_in(&dump) && !Subject::Samples.is_in(&dump);
        self.dumps.found.push(Found { file: file.to_owned(), number, usage, is_empty, dump });
    }

    fn finish(self) -> Result<Dumps> {
        Ok(Dumps { spool: self.spool.map(Spool::finish).transpose()?, ..self.dumps })
    }
}

/// Which of a file's dumps are read unless told: all of a recording, or else the last with `subject`.
fn defaults(dumps: &[Dump], subject: Subject) -> Vec<bool> {
    let is_member = |dump: &Dump| dump.part_of.is_some();
    if dumps.iter().any(is_member) {
        return dumps.iter().map(is_member).collect();
    }
    let last_with = |subject: Subject| dumps.iter().rposition(|dump| subject.is_in(dump));
    let latest = last_with(subject).or(last_with(Subject::Samples)).unwrap_or(dumps.len() - 1);
    // A process writes a dump for each program that it runs. Together they are its profile.
    let first = dumps[..=latest].iter().rposition(|dump| !dump.continues()).unwrap_or(0);
    let last = latest + dumps[latest + 1..].iter().take_while(|dump| dump.continues()).count();
    (0..dumps.len()).map(|index| (first..=last).contains(&index)).collect()
}

pub fn read(paths: &[PathBuf], request: &Request<'_>) -> Result<Dumps> {
    let is_stdin = |path: &&PathBuf| path.as_os_str() == "-";
    ensure!(paths.iter().filter(is_stdin).count() < 2, "give `-` once: it can be read only once");
    let mut reader = Reader::new(request)?;
    let is_empty = |path: &PathBuf| path.metadata().is_ok_and(|of| of.is_file() && of.len() == 0);
    let has_content = !paths.iter().all(is_empty);
    for path in paths {
        if has_content && is_empty(path) {
            reader.dumps.empty_files.push(path.display().to_string());
            continue;
        }
        let name = if is_stdin(&path) { "standard input".into() } else { path.to_string_lossy() };
        let first = reader.dumps.found.len();
        source::open(path, !request.console)
            .and_then(|file| reader.add(&name, file, paths.len() == 1))
            .with_context(|| name.to_string())?;
        let written = source::written(path);
        reader.dumps.found[first..]
            .iter_mut()
            .for_each(|found| found.dump.layout.written = written);
    }
    reader.finish()
}

/// Reads one file as `report` does.
pub fn read_totals(path: &Path) -> Result<Dumps> {
    let request = Request::of(Detail::Totals);
    read(&[path.to_owned()], &request)
}

/// Whether the file has a kernel's samples, and not a program's.
pub fn is_of_machine(path: &Path) -> bool {
    read_totals(path).is_ok_and(|dumps| dumps.used().any(|dump| !dump.layout.is_hosted()))
}

/// Every dump that the processes of one run wrote to `paths`, with its lines. A process that was
/// killed before it wrote a whole line does not cost the others.
pub fn read_run(paths: &[PathBuf]) -> Result<Dumps> {
    let request = Request::of(Detail::Lines);
    let mut reader = Reader::new(&request)?;
    for path in paths {
        let name = path.to_string_lossy();
        let read = |file| log::read(file, &request, false, reader.spool.as_mut());
        match source::open(path, true).and_then(read) {
            Ok(dumps) => {
                let numbered = dumps.into_iter().zip(1..);
                numbered.for_each(|(dump, number)| reader.push(&name, number, Usage::Latest, dump));
            }
            Err(_) if path.metadata().is_ok_and(|file| file.len() < LESS_THAN_A_DUMP) => {
                reader.dumps.empty_files.push(name.into_owned());
            }
            Err(error) => return Err(error.context(name.into_owned())),
        }
    }
    ensure!(
        !reader.dumps.found.is_empty(),
        "nothing was recorded: the command ended before it could write a sample"
    );
    reader.finish()
}

pub fn read_bytes(bytes: &[u8], request: &Request<'_>) -> Result<Dumps> {
    let mut reader = Reader::new(request)?;
    reader.add("input", bytes, true)?;
    reader.finish()
}
