//! The folder in which each process writes `<pid>.tickprof`, for as long as the file `on` is there.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use memchr::{memmem, memrchr};
use tickprof::format::{self, Flags, Record};

use crate::record::system::process;

const SWITCH: &str = "on";
/// Has the processes mark their dumps as of a set length.
const LIMIT: &str = "limit";
/// How long processes have to end their dumps. One that is stopped or paused never does.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Dumps {
    folder: PathBuf,
    files: BTreeMap<u32, ReadPosition>,
    totals: Totals,
}

/// How far a file has been read.
#[derive(Default)]
struct ReadPosition {
    bytes: u64,
    is_whole: bool,
}

#[derive(Default)]
struct Totals {
    samples: u64,
    micros: u64,
    has_wall_clock: bool,
    has_emulator: bool,
}

impl Dumps {
    pub fn open(parent: &Path) -> io::Result<Self> {
        // A process may change its directory.
        let folder = std::path::absolute(parent)?.join("dumps");
        fs::create_dir(&folder)?;
        File::create(folder.join(SWITCH))?;
        Ok(Self { folder, files: BTreeMap::new(), totals: Totals::default() })
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Reads what has been written since the last call, and returns how many samples that has.
    pub fn read_on(&mut self) -> u64 {
        let before = self.totals.samples;
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let process = name.to_str().and_then(|it| it.strip_suffix(".tickprof")?.parse().ok());
            let Some(file) = process.map(|process| self.files.entry(process).or_default()) else {
                continue;
            };
            if entry.metadata().is_ok_and(|now| now.len() != file.bytes) {
                // Only counts depend on this. Making the recording reports what cannot be read.
                let _ = file.read_on(&entry.path(), &mut self.totals);
            }
        }
        self.totals.samples - before
    }

    /// Has the processes that still run end their dumps, and returns how many they are.
    pub fn close(&mut self, is_time_up: bool) -> usize {
        self.read_on();
        let mut running: Vec<u32> = self.unfinished().collect();
        if is_time_up {
            let _ = File::create(self.folder.join(LIMIT));
        }
        let _ = fs::remove_file(self.folder.join(SWITCH));
        let closed = Instant::now();
        while self.unfinished().next().is_some() && closed.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(20));
            self.read_on();
        }
        running.retain(|&process| process::is_alive(process));
        running.len()
    }

    fn unfinished(&self) -> impl Iterator<Item = u32> {
        let open = self.files.iter().filter(|(_, file)| !file.is_whole);
        open.map(|(&process, _)| process).filter(|&process| process::is_alive(process))
    }

    /// Every dump, with that of process `first` first.
    pub fn paths(&self, first: u32) -> Vec<PathBuf> {
        let written = self.files.iter().filter(|(_, file)| file.bytes > 0);
        let mut processes: Vec<u32> = written.map(|(&process, _)| process).collect();
        processes.sort_by_key(|process| process.wrapping_sub(first));
        processes.iter().map(|process| self.folder.join(format!("{process}.tickprof"))).collect()
    }

    /// What the dumps account for, unless they count real time.
    pub fn cpu_time(&self) -> Option<Duration> {
        (!self.totals.has_wall_clock).then(|| Duration::from_micros(self.totals.micros))
    }

    pub fn has_emulator(&self) -> bool {
        self.totals.has_emulator
    }
}

impl ReadPosition {
    fn read_on(&mut self, path: &Path, totals: &mut Totals) -> io::Result<()> {
        let mut file = File::open(path)?;
        // `clear` cuts a file back.
        self.bytes = self.bytes.min(file.metadata()?.len());
        file.seek(SeekFrom::Start(self.bytes))?;
        let mut text = Vec::new();
        while file.by_ref().take(1 << 20).read_to_end(&mut text)? > 0 {
            let whole = memrchr(b'\n', &text).map_or(0, |end| end + 1);
            for line in format::lines(&text[..whole]).filter_map(|(_, line)| line.ok()) {
                self.is_whole = false;
                let _ = line.records(|record| {
                    self.is_whole |= matches!(record, Record::End(_));
                    totals.add(&record);
                });
            }
            self.bytes += whole as u64;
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
            Record::Unsampled(time) => self.micros = self.micros.saturating_add(time.micros),
            Record::Header(header) => self.has_wall_clock |= header.clock == format::Clock::Wall,
            Record::Module(module) => {
                self.has_emulator |= memmem::find(&module.path, b"qemu-system-").is_some();
            }
            _ => {}
        }
    }
}
