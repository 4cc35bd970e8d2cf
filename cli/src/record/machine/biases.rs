//! Measuring what makes an emulator's time differ from its guest's.

use std::time::{Duration, Instant};

use tickprof::format;

use super::connection::Fault;
use super::host;
use super::stub::{Stub, monitor};
use crate::Set;

/// What can no longer be read once QEMU has exited is read this often.
const READING_PERIOD: Duration = Duration::from_millis(250);

/// A counter's first and latest readings.
#[derive(Clone, Copy, Default)]
struct Growth(Option<(u64, u64)>);

impl Growth {
    fn read(&mut self, value: u64) {
        self.0.get_or_insert((value, value)).1 = value;
    }

    fn total(self) -> u64 {
        self.0.map_or(0, |(first, last)| last.saturating_sub(first))
    }
}

/// In nanoseconds.
#[derive(Default)]
struct HostThread {
    id: u32,
    ran: Growth,
    waited: Growth,
}

pub struct Biases {
    version: String,
    icount: bool,
    cpus_take_turns: bool,
    /// The host's threads that run CPUs.
    threads: Vec<HostThread>,
    /// The time that busy samples and stops stand for, so far and as of the latest reading.
    explained: Duration,
    explained_when_read: Duration,
    last_stop: Option<Instant>,
    disk_requests: Growth,
    has_disks: bool,
    last_reading: Option<Instant>,
    stops: u64,
    stopped: Duration,
}

impl Biases {
    /// The machine is held.
    pub fn new(stub: &mut Stub) -> Result<Self, Fault> {
        let version = stub.ask_monitor("info version")?;
        let threads = Vec::from_iter(numbers(&stub.ask_monitor("info cpus")?, "thread_id="));
        let distinct = Set::from_iter(threads.iter().map(|&id| id as u32));
        let ours = distinct.iter().copied().filter(|&id| host::is_qemu(id));
        Ok(Self {
            version: version.chars().take_while(|c| c.is_ascii_digit() || *c == '.').collect(),
            // The two clocks' drift is given only under `-icount`.
            icount: stub.ask_monitor("info jit")?.contains("Host - Guest clock"),
            cpus_take_turns: distinct.len() < threads.len(),
            threads: ours.map(|id| HostThread { id, ..HostThread::default() }).collect(),
            explained: Duration::ZERO,
            explained_when_read: Duration::ZERO,
            last_stop: None,
            disk_requests: Growth::default(),
            has_disks: !stub.ask_monitor("info blockstats")?.trim().is_empty(),
            last_reading: None,
            stops: 0,
            stopped: Duration::ZERO,
        })
    }

    pub fn host_thread(&self) -> Option<u32> {
        self.threads.first().map(|thread| thread.id)
    }

    pub fn has_icount(&self) -> bool {
        self.icount
    }

    /// What to ask at the next stop. Loading the kernel is not the kernel's wait for a disk.
    pub fn requests(&mut self, is_booting: bool) -> Vec<String> {
        if self.last_reading.is_some_and(|last| last.elapsed() < READING_PERIOD) {
            return Vec::new();
        }
        self.last_reading = Some(Instant::now());
        self.explained_when_read = self.explained;
        for thread in &mut self.threads {
            if let Some((ran, waited)) = host::times(thread.id) {
                thread.ran.read(ran);
                thread.waited.read(waited);
            }
        }
        Vec::from_iter((self.has_disks && !is_booting).then(|| monitor("info blockstats")))
    }

    /// Counts a stop that found `busy` CPUs not halted, with the answers to its
    /// [`requests`](Self::requests).
    pub fn add_stop(&mut self, length: Duration, busy: usize, answers: &[Vec<u8>]) {
        (self.stops, self.stopped) = (self.stops + 1, self.stopped + length);
        let interval = self.last_stop.replace(Instant::now()).map(|last| last.elapsed());
        self.explained += interval.unwrap_or_default() * busy as u32;
        // A halted CPU's thread is woken to be stopped.
        self.explained += length * self.threads.len().saturating_sub(busy) as u32 / 2;
        if let Some(text) = answers.first().map(|answer| String::from_utf8_lossy(answer)) {
            let requests =
                numbers(&text, " rd_operations=").chain(numbers(&text, " wr_operations="));
            self.disk_requests.read(requests.fold(0, u64::saturating_add));
        }
    }

    /// For a run of this `length`.
    pub fn record(&self, length: Duration) -> format::Emulator<'_> {
        let starved = self.threads.iter().map(|thread| thread.waited.total()).max();
        let ran: u64 = self.threads.iter().map(|thread| thread.ran.total()).sum();
        format::Emulator {
            version: self.version.as_bytes().into(),
            icount: self.icount.into(),
            cpus_take_turns: self.cpus_take_turns.into(),
            micros: length.as_micros() as u64,
            stopped_micros: self.stopped.as_micros() as u64,
            starved_micros: starved.unwrap_or(0) / 1000,
            ran_micros: ran / 1000,
            seen_micros: self.explained_when_read.as_micros() as u64,
            stops: self.stops,
            disk_requests: self.disk_requests.total(),
            ..Default::default()
        }
    }
}

/// The numbers that follow `key` in `text`.
fn numbers<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = u64> + 'a {
    text.split(key).skip(1).filter_map(|rest| rest.split_whitespace().next()?.parse().ok())
}
