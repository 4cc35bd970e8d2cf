//! Reading on in a file that grows, without keeping what has been read.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use same_file::Handle;
use tickprof::format;

use super::lines::Lines;
use super::places::later_partial;
use super::source::refuse_other_kinds;
use super::streams::Streams;
use crate::model::dump::{Detail, Dump};
use crate::model::dumps::{Dumps, Found, Usage};
use crate::model::recording::{Recorded, Recording};

const PIECE: u64 = 1 << 18;
/// Of a long way to the file's end, only about the last so many bytes give samples.
const RECENT_BYTES: u64 = 1 << 19;
/// So many bytes at each end of what has been read show whether a file was written anew.
const COMPARED: usize = 4096;

pub struct Follower {
    wanted: PathBuf,
    /// `None` until there is a file.
    open: Option<Open>,
}

struct Open {
    path: PathBuf,
    file: Handle,
    bytes_read: u64,
    /// The first of those, and the last.
    ends: [Vec<u8>; 2],
    lines: Lines,
    streams: Streams<'static>,
    /// How many lines of each dump have been handed out.
    lines_seen: Vec<u64>,
    /// The names that the following dumps have.
    recording: Option<Rc<Recording>>,
}

impl Follower {
    /// It follows the recording that `record` is making for `wanted`, where there is one.
    pub fn new(wanted: &Path) -> Result<Self> {
        ensure!(
            wanted != Path::new("-") && (wanted.is_file() || !wanted.exists()),
            "{} is not a plain file: send the output to one, as with QEMU's `-serial \
             file:serial.log` or with `tee`, and follow that",
            wanted.display()
        );
        Ok(Self { wanted: wanted.to_owned(), open: None })
    }

    /// The file that is read, once there is one.
    pub fn path(&self) -> Option<&Path> {
        self.open.as_ref().map(|open| &*open.path)
    }

    /// Turns to a file that has appeared, been replaced or been written anew. Returns whether it did.
    pub fn start_over_if_replaced(&mut self) -> Result<bool> {
        let path = later_partial(&self.wanted).unwrap_or_else(|| self.wanted.clone());
        if !path.is_file() {
            return Ok(false);
        }
        let file = File::open(&path).and_then(Handle::from_file);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        if self.open.as_ref().is_some_and(|open| open.goes_on_in(&file)) {
            return Ok(false);
        }
        let streams = Streams::new(Detail::Timeline, false, None);
        let (bytes_read, ends, lines, lines_seen, recording) = Default::default();
        file.as_file().rewind()?;
        self.open =
            Some(Open { path, file, bytes_read, ends, lines, streams, lines_seen, recording });
        Ok(true)
    }

    /// The dumps that have grown, with the samples that are new. Each must be given back.
    pub fn read_on(&mut self) -> Result<Dumps> {
        let Some(open) = &mut self.open else { return Ok(Dumps::default()) };
        open.read_on().with_context(|| open.path.display().to_string())?;
        Ok(Dumps { found: open.lend(), ..Dumps::default() })
    }

    pub fn give_back(&mut self, Found { number, dump, .. }: Found) {
        if let Some(open) = &mut self.open {
            open.streams.dumps_mut()[number - 1] = dump;
            open.streams.forget_samples(number - 1);
        }
    }

    /// Whether there are dumps, and all have their end.
    pub fn has_ended(&mut self) -> bool {
        let dumps = self.open.as_mut().map_or(&mut [][..], |open| open.streams.dumps_mut());
        let mut dumps = dumps.iter().filter(|dump| dump.header.is_some()).peekable();
        dumps.peek().is_some() && dumps.all(|dump| dump.has_ended)
    }
}

impl Open {
    /// Whether `file` is the same, and still has what was read.
    fn goes_on_in(&self, file: &Handle) -> bool {
        let has = |expected: &[u8], at: u64| -> io::Result<bool> {
            let mut found: Vec<u8> = vec![0; expected.len()];
            file.as_file().seek(SeekFrom::Start(at))?;
            file.as_file().read_exact(&mut found)?;
            Ok(found == expected)
        };
        let [first, last]: &[Vec<u8>; 2] = &self.ends;
        let places: [(&[u8], u64); 2] = [(first, 0), (last, self.bytes_read - last.len() as u64)];
        self.file == *file && places.iter().all(|&(bytes, at)| has(bytes, at).unwrap_or(false))
    }

    fn read_on(&mut self) -> Result<()> {
        let (end, mut piece, mut kept) = (self.file.as_file().metadata()?.len(), Vec::new(), 0);
        while self.bytes_read < end && self.file.as_file().take(PIECE).read_to_end(&mut piece)? > 0
        {
            if self.bytes_read == 0 {
                refuse_other_kinds(&piece)?;
            }
            if kept > RECENT_BYTES && end - self.bytes_read > RECENT_BYTES {
                kept = 0;
                (0..self.streams.dumps_mut().len()).for_each(|of| self.streams.forget_samples(of));
            }
            self.lines.feed(&piece, |text| {
                format::lines(text).try_for_each(|(range, line)| {
                    kept += range.len() as u64;
                    line.map_or(Ok(()), |line| self.streams.add(&line, &text[range]))
                })
            })?;
            self.bytes_read += piece.len() as u64;
            let [first, last]: &mut [Vec<u8>; 2] = &mut self.ends;
            first.extend(piece.iter().take(COMPARED - first.len()));
            last.extend_from_slice(&piece[piece.len().saturating_sub(COMPARED)..]);
            last.drain(..last.len().saturating_sub(COMPARED));
            piece.clear();
        }
        Ok(())
    }

    fn lend(&mut self) -> Vec<Found> {
        let dumps = self.streams.dumps_mut();
        self.lines_seen.resize(dumps.len(), 0);
        let mut found = Vec::new();
        for ((dump, seen), number) in dumps.iter_mut().zip(&mut self.lines_seen).zip(1..) {
            if std::mem::replace(seen, dump.lines.read) == dump.lines.read {
                continue;
            }
            if let Some(mut names) = dump.recording.take_if(|_| dump.has_ended) {
                names.texts = std::mem::take(&mut dump.names);
                self.recording = Some(names.into());
            }
            if dump.entries.is_empty() {
                dump.events.clear();
                continue;
            }
            let names =
                self.recording.clone().filter(|of| of.members.contains_key(&u64::from(dump.id)));
            dump.recorded = names.map(|recording| Recorded { recording, dump: dump.id });
            dump.finish();
            // Times must compare from one look to the next, and between processes.
            dump.origin = dump.origin.and(Some(0));
            let (file, dump): (_, Dump) = (self.path.display().to_string(), std::mem::take(dump));
            found.push(Found { file, number, usage: Usage::Latest, is_empty: false, dump });
        }
        // Each boot, and each machine, has a clock of its own.
        let last_kernel = found.iter().rfind(|of| !of.dump.layout.is_hosted()).map(|of| of.number);
        for earlier in found.extract_if(.., |of| Some(of.number) < last_kernel) {
            self.streams.dumps_mut()[earlier.number - 1] = earlier.dump;
            self.streams.forget_samples(earlier.number - 1);
        }
        found
    }
}
