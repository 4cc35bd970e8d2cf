//! Finding dumps in whatever people have: logs, archives, memory images and lists of addresses.

mod addresses;
mod console;
mod lines;
mod log;
pub mod magic;
mod source;
pub mod source_code;
mod streams;

use std::io::Read;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::model::dump::{Detail, Dump};
use crate::model::dumps::{Dumps, Found, Usage};
use crate::model::units::counted;

/// Where `record` writes, and what the other commands read, unless told.
pub const DEFAULT_FILE: &str = "profile.tickprof";
/// Where `record` keeps the recording that it replaces.
pub const PREVIOUS_FILE: &str = "profile.old.tickprof";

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
            Self::Samples => !dump.entries.is_empty(),
            Self::Events => dump.event_counts != [0; 3],
            Self::Snapshots => !dump.snapshots.is_empty(),
        }
    }
}

pub struct Request<'a> {
    /// Which of each file's dumps to use, counted from 1. None means its last with `subject`.
    pub numbers: &'a [NonZeroUsize],
    /// Whether to copy other output to standard error.
    pub console: bool,
    pub subject: Subject,
    pub detail: Detail,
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

/// `is_alone` says that there is no other file.
fn add(
    all: &mut Dumps,
    file: String,
    reader: impl Read,
    request: &Request<'_>,
    is_alone: bool,
) -> Result<()> {
    let dumps = log::read(reader, request, !is_alone || request.numbers.len() > 1)?;
    for number in request.numbers {
        ensure!(
            number.get() <= dumps.len(),
            "it has {} and no dump {number}: `tickprof info` lists them",
            counted(dumps.len() as u64, "dump")
        );
    }
    let last_with = |subject: Subject| dumps.iter().rposition(|dump| subject.is_in(dump));
    let latest = last_with(request.subject).or(last_with(Subject::Samples));
    let latest = latest.unwrap_or(dumps.len() - 1);
    // A process writes a dump for each program that it runs. Together they are its profile.
    let first = dumps[..=latest].iter().rposition(|dump| !dump.continues()).unwrap_or(0);
    let last = latest + dumps[latest + 1..].iter().take_while(|dump| dump.continues()).count();
    for (dump, number) in dumps.into_iter().zip(1..) {
        let mut usage = match request.numbers {
            [] if (first..=last).contains(&(number - 1)) => Usage::Latest,
            asked if asked.iter().any(|asked| asked.get() == number) => Usage::Asked,
            _ => Usage::Unused,
        };
        if usage.is_used() && !make_way_for(all, &dump) {
            usage = Usage::Duplicate;
        }
        let is_empty = !request.subject.is_in(&dump) && !Subject::Samples.is_in(&dump);
        all.found.push(Found { file: file.clone(), number, usage, is_empty, dump });
    }
    Ok(())
}

pub fn read(paths: &[PathBuf], request: &Request<'_>) -> Result<Dumps> {
    let is_stdin = |path: &&PathBuf| path.as_os_str() == "-";
    ensure!(paths.iter().filter(is_stdin).count() < 2, "give `-` once: it can be read only once");
    let mut dumps = Dumps::default();
    let is_empty = |path: &PathBuf| path.metadata().is_ok_and(|of| of.is_file() && of.len() == 0);
    let has_content = !paths.iter().all(is_empty);
    for path in paths {
        if has_content && is_empty(path) {
            dumps.empty_files.push(path.display().to_string());
            continue;
        }
        let name = if is_stdin(&path) { "standard input".into() } else { path.to_string_lossy() };
        source::open(path, !request.console)
            .and_then(|reader| add(&mut dumps, name.to_string(), reader, request, paths.len() == 1))
            .with_context(|| name.to_string())?;
    }
    Ok(dumps)
}

pub fn read_bytes(bytes: &[u8], request: &Request<'_>) -> Result<Dumps> {
    let mut dumps = Dumps::default();
    add(&mut dumps, "input".to_owned(), bytes, request, true)?;
    Ok(dumps)
}
