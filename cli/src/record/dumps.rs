//! A folder of dumps that are being written, and following them.
//!
//! Each is `<number>.tickprof`, by the id of its process or the number of its machine. All that are
//! recorded from outside share the number 0.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use memchr::memrchr;
use tickprof::format::{self, End, Flags, Record, State, Status, Writer};

use super::partial::Partial;
use super::system::process;

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
/// A pause lasts this many times as long as looking at the files took, of which there can be many.
const PAUSE_PER_LOOK: u32 = 50;

pub struct Dumps {
    folder: PathBuf,
    files: BTreeMap<u32, Followed>,
    totals: Totals,
    next_look: Instant,
}

#[derive(Default)]
struct Followed {
    bytes_read: u64,
    is_whole: bool,
    /// Whether its program exits without ending the dump.
    exits_unseen: bool,
    unsettled_micros: u64,
    /// The id and the sequence number of its last line, and its last status.
    last: (u32, u64, Status),
    /// The id of each of its dumps in the partial recording.
    ids: BTreeMap<u32, u32>,
}

#[derive(Default)]
struct Totals {
    samples: u64,
    micros: u64,
    has_wall_clock: bool,
}

pub fn path_in(folder: &Path, process: u32) -> PathBuf {
    folder.join(format!("{process}.tickprof"))
}

impl Dumps {
    pub fn create(folder: &Path) -> Result<Self> {
        // A process may change its directory.
        let folder = std::path::absolute(folder)?;
        fs::create_dir(&folder).context("cannot make a folder for the dumps; check TMPDIR")?;
        let (files, totals) = Default::default();
        Ok(Self { folder, files, totals, next_look: Instant::now() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn path(&self, process: u32) -> PathBuf {
        path_in(&self.folder, process)
    }

    /// Reads on, unless that was done too short a time ago. Returns the samples so far.
    pub fn follow(&mut self, partial: &mut Partial) -> u64 {
        if Instant::now() >= self.next_look {
            self.read_on(partial);
        }
        self.totals.samples
    }

    /// Passes on what has been written since the last call.
    pub fn read_on(&mut self, partial: &mut Partial) {
        let (started, mut changed) = (Instant::now(), Vec::new());
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let process = name.to_str().and_then(|it| it.strip_suffix(".tickprof")?.parse().ok());
            let Some(process) = process else { continue };
            let bytes_read = self.files.entry(process).or_default().bytes_read;
            if entry.metadata().is_ok_and(|now| now.len() != bytes_read) {
                changed.push(process);
            }
        }
        self.next_look = started + SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_LOOK);
        changed.sort_unstable();
        for process in changed {
            let (path, file) = (self.path(process), self.files.entry(process).or_default());
            // Making the recording reports what cannot be read.
            let _ = file.read_on(&path, &mut self.totals, partial);
        }
    }

    /// The processes that still run, and have not ended their dumps.
    pub fn unfinished(&self) -> impl Iterator<Item = u32> {
        let open = self.files.iter().filter(|(_, file)| !file.is_whole);
        open.map(|(&process, _)| process).filter(|&process| process::is_alive(process))
    }

    /// For a command that has exited by itself: says so in the dumps of programs that could not.
    pub fn end_unseen(&self) {
        for (&process, file) in self.files.iter().filter(|(_, of)| of.exits_unseen && !of.is_whole)
        {
            let (id, sequence, status) = file.last.clone();
            let (status, lines) = (Status { state: State::Ended, ..status }, sequence + 2);
            let mut writer = Writer::from_line(id, sequence + 1);
            writer.write(&[Record::Status(status), Record::End(End { lines })]);
            if !process::is_alive(process) {
                // Without it, the dump only reads as cut short.
                let file = File::options().append(true).open(self.path(process));
                let _ = file.and_then(|mut file| file.write_all(writer.take().as_bytes()));
            }
        }
    }

    /// Every dump, with that of process `first` first.
    pub fn paths(&self, first: u32) -> Vec<PathBuf> {
        let written = self.files.iter().filter(|(_, file)| file.bytes_read > 0);
        let mut processes: Vec<u32> = written.map(|(&process, _)| process).collect();
        processes.sort_by_key(|process| process.wrapping_sub(first));
        processes.into_iter().map(|process| self.path(process)).collect()
    }

    /// How many programs have run, as far as they have left dumps.
    pub fn count(&self) -> usize {
        self.files.values().map(|file| file.ids.len()).sum()
    }

    /// What the dumps account for, unless they count real time.
    pub fn cpu_time(&self) -> Option<Duration> {
        let micros: u64 = self
            .files
            .values()
            .fold(self.totals.micros, |sum, file| sum.saturating_add(file.unsettled_micros));
        (!self.totals.has_wall_clock).then(|| Duration::from_micros(micros))
    }
}

impl Followed {
    fn read_on(&mut self, path: &Path, totals: &mut Totals, to: &mut Partial) -> io::Result<()> {
        let mut file = File::open(path)?;
        // `clear` cuts a file back.
        self.bytes_read = self.bytes_read.min(file.metadata()?.len());
        file.seek(SeekFrom::Start(self.bytes_read))?;
        let mut text = Vec::new();
        while (&file).take(1 << 20).read_to_end(&mut text)? > 0 {
            let whole = memrchr(b'\n', &text).map_or(0, |end| end + 1);
            let mut lines = String::new();
            for line in format::lines(&text[..whole]).filter_map(|(_, line)| line.ok()) {
                (self.is_whole, self.last.0, self.last.1) = (false, line.id, line.sequence);
                let _ = line.records(|record| {
                    totals.add(&record);
                    match record {
                        Record::End(_) => self.is_whole = true,
                        Record::Source(source) => self.exits_unseen = source.exits_unseen != 0,
                        Record::Unsettled(time) => self.unsettled_micros = time.micros,
                        Record::Status(status) => self.last.2 = status,
                        _ => {}
                    }
                });
                lines += &line.with_id(*self.ids.entry(line.id).or_insert_with(|| to.new_id()));
            }
            to.add(&lines, totals.samples > 0);
            self.bytes_read += whole as u64;
            text.drain(..whole);
        }
        Ok(())
    }
}

impl Totals {
    fn add(&mut self, record: &Record<'_>) {
        match record {
            Record::Sample(sample) if !sample.head.flags.contains(Flags::ALLOCATION) => {
                self.samples = self.samples.saturating_add(sample.head.count);
                self.micros = self.micros.saturating_add(sample.head.weight);
            }
            Record::Executed(_) => self.samples = self.samples.max(1),
            Record::Unsampled(time) => self.micros = self.micros.saturating_add(time.micros),
            Record::Header(header) => self.has_wall_clock |= header.clock == format::Clock::Wall,
            _ => {}
        }
    }
}
