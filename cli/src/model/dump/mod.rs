//! One dump's records, added up. Addresses have no names yet.

mod add_lines;
mod line_checksums;
pub mod pace;
mod wrapping_clock;

use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use tickprof::Loss;
use tickprof::format::{self, Flags, Header, Origin, Status};

use self::line_checksums::LineChecksums;
use self::pace::{Intervals, Pace};
use self::wrapping_clock::{Track, WrappingClock};
use super::event::EventKind;
use super::layout::{CodeLayout, file_name};
use super::process::{Process, Thread};
use super::recording::{Recorded, Recording};
use super::stack::RawStack;
use super::tally::Tally;
use super::timeline::RawTimeline;
use crate::{Map, Set};

/// How much to keep. The first two need no memory for each sample or event.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Detail {
    #[default]
    Totals,
    /// The text of the lines too, in a temporary file.
    Lines,
    /// The time of each sample, only until it is known whether the run was idle at its end.
    Ending,
    Events,
    /// Events, and the time of each sample.
    Timeline,
}

#[derive(Default)]
pub struct Dump {
    pub kind: Origin,
    /// That of its lines.
    pub id: u32,
    pub detail: Detail,
    pub lines: LineCounts,
    /// The same for dumps that say the same.
    pub fingerprint: u64,
    /// Empty unless the dump may be merged with another, since it grows with each line.
    pub identity: LineChecksums,
    pub has_ended: bool,
    /// Where the text of its lines is in the spool.
    pub extents: Vec<Range<u64>>,
    /// For a dump that is part of a recording.
    pub recorded: Option<Recorded>,
    /// The same, also in a partial recording, which has no names for it.
    pub part_of: Option<Rc<Recording>>,
    /// Which run of a repeated command it is of, from 1.
    pub repetition: u64,
    /// For the lines of a recording's names, which are read as a dump is.
    pub recording: Option<Box<Recording>>,

    /// The sequence number of the line that each was taken from.
    latest: Map<Repeated, u64>,
    pub header: Option<Header<'static>>,
    pub status: Status,
    pub source: format::Source,
    pub emulator: Option<format::Emulator<'static>>,
    pub counting: Option<format::Counting<'static>>,
    pub window: Option<format::Window<'static>>,
    /// By the index of a stack that is an instruction alone, its CPU, and whether that was at rest.
    pub executed: Map<(u32, u64, bool), Executed>,
    /// The latest counts of time samples and of allocation samples.
    pub counts: [format::Counts<'static>; 2],
    /// How many of each it has.
    pub samples: [u64; 2],
    pub layout: CodeLayout,
    pub modules: Set<Module>,
    pub thread_names: Map<u64, Rc<str>>,
    /// The threads that are processes: a machine's, or those that share the dump.
    processes: Set<u64>,
    pub names: Map<u64, Rc<str>>,
    pub unsampled_micros: Map<Option<u64>, u64>,
    /// The part of that which a later record replaces.
    unsettled_micros: u64,

    pub stacks: Set<Stack>,
    /// By their hash. Stacks that differ only at the top share these.
    callers: HashMap<u64, Rc<[u64]>>,
    /// In all of `stacks` together.
    pub frames: u64,
    pub contexts: Set<Context>,
    /// The index of the latest sample's context, which the next is likely to have too.
    last_context: usize,
    pub entries: Vec<Entry>,
    /// The index of each entry by a hash of its stack, and the index of its context. Most of
    /// reading is waiting for memory, and this table is small enough for the caches.
    known_entries: HashMap<Key, u32>,
    hasher: RandomState,
    /// Samples that are not in `entries` yet. Added together, they wait for memory together.
    pending: Vec<(u32, Tally, Intervals)>,
    pub timeline: RawTimeline,
    pub pace: Pace,
    times: WrappingClock,
    /// Whether the line that is being read was overtaken by another, and the highest number so far.
    is_late: bool,
    last_sequence: u64,
    /// The earliest time of any record, in this dump or in another of its run.
    pub origin: Option<u64>,
    /// The first and last time of any sample of time.
    pub span: Option<(u64, u64)>,

    /// How many events, marks and frames there are, kept or not.
    pub event_counts: [u64; 3],
    pub events: Vec<Stamped<EventKind>>,
    /// Each with the index of its stack.
    pub snapshots: Vec<Stamped<u32>>,
}

/// The samples that have one stack and one context, by their indices.
pub struct Entry {
    pub stack: u32,
    pub context: u32,
    pub tally: Tally,
    /// Those that these samples end.
    pub intervals: Intervals,
}

#[derive(Clone, Copy)]
pub struct Executed {
    pub count: u64,
    pub calls: u64,
}

#[derive(Default)]
pub struct LineCounts {
    pub read: u64,
    /// Broken or missing.
    pub damaged: u64,
    /// Those of them that no gap in the sequence tells of.
    pub broken: u64,
    pub repeated: u64,
}

impl LineCounts {
    pub fn add_broken(&mut self, lines: u64) {
        self.damaged = self.damaged.saturating_add(lines);
        self.broken = self.broken.saturating_add(lines);
    }
}

#[derive(PartialEq, Eq, Hash)]
pub struct Module {
    pub path: Rc<str>,
    pub build_id: Vec<u8>,
    pub start: u64,
    pub end: u64,
    pub program: u64,
    /// In nanoseconds since 1970, or 0.
    pub modified: u64,
}

/// What a dump says again and again, with the highest sequence number holding.
#[derive(PartialEq, Eq, Hash)]
enum Repeated {
    Header,
    Counts(u64),
    Status,
    Source,
    Unsettled,
    Emulator,
    Thread(u64),
    Name(u64),
}

/// What decides a stack's names, besides its callers.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Top {
    pc: u64,
    link: u64,
    program: u64,
    generation: u64,
    flags: Flags,
}

pub struct Stack(Top, Rc<[u64]>);

// A dump keeps each list of callers once.
impl PartialEq for Stack {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && Rc::ptr_eq(&self.1, &other.1)
    }
}

impl Eq for Stack {}

impl Hash for Stack {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.0, self.1.as_ptr()).hash(state);
    }
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Key([u32; 2], u32);

impl Hash for Key {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.0[0]) << 32 | u64::from(self.0[1] ^ self.1));
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    pub thread: Option<u64>,
    pub cpu: u64,
    pub program: u64,
    pub label: u64,
    pub phase: u64,
    pub flags: Flags,
    /// Whether the weight is in microseconds, not intervals.
    pub is_weighted: bool,
    /// So that an entry is either all on the timeline or not at all.
    is_timed: bool,
    /// Allocations are tallied twice: by bytes, and by how many they stand for.
    pub counts_allocations: bool,
}

pub struct Stamped<T> {
    pub time: Option<u64>,
    pub thread: Option<u64>,
    pub what: T,
}

impl Context {
    pub fn is_allocation(&self) -> bool {
        self.flags.contains(Flags::ALLOCATION)
    }

    /// Whether its weights are counts of the dump's intervals.
    pub fn is_in_intervals(&self) -> bool {
        !self.is_allocation() && !self.is_weighted
    }

    fn track(&self) -> Track {
        if self.is_allocation() { Track::Allocations(self.cpu) } else { Track::Cpu(self.cpu) }
    }
}

impl Stack {
    pub fn as_raw(&self) -> RawStack<'_> {
        let Self(Top { pc, link, program, generation, flags }, ref callers) = *self;
        RawStack { pc, callers, link, program, generation, flags }
    }
}

impl Dump {
    pub fn new(kind: Origin, detail: Detail) -> Self {
        Self { kind, detail, has_ended: kind == Origin::AddressList, ..Self::default() }
    }

    /// Drops its samples and events, and keeps their counts and all that later ones need.
    pub fn forget_samples(&mut self) {
        (self.stacks, self.callers, self.frames, self.contexts) = Default::default();
        (self.entries, self.known_entries, self.timeline, self.executed) = Default::default();
        (self.events, self.snapshots, self.unsampled_micros, self.pending) = Default::default();
    }

    /// Whether merging the two would count samples twice.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint || self.identity.overlaps(&other.identity)
    }

    pub fn rate(&self) -> Option<u32> {
        let rate = u32::try_from(self.header.as_ref()?.rate).ok()?;
        (rate > 0 && !self.is_counted()).then_some(rate)
    }

    pub fn thread(&self, id: Option<u64>) -> Option<Thread> {
        let name = self.thread_names.get(&id?).filter(|name| !name.is_empty());
        Some(Thread { id: id?, name: name.cloned() })
    }

    /// `None` for a kernel.
    pub fn process(&self) -> Option<Process> {
        let id = self.header.as_ref().filter(|_| self.layout.is_hosted())?.process;
        let executable = self.layout.first_module.as_ref().map(|module| file_name(&module.path));
        let main_thread = self.thread_names.get(&id).map(|name| &**name);
        (id != 0).then(|| Process::new(id, main_thread, executable))
    }

    /// The dump's own, or the one that `thread` is.
    pub fn process_of(&self, thread: Option<u64>) -> Option<Process> {
        let own: Option<Process> = self.process();
        let Some(id) = thread.filter(|id| self.processes.contains(id)) else { return own };
        let name: Option<&str> = self.thread_names.get(&id).map(|name| &**name);
        Some(Process::new(id, name, own.as_ref().map(|own| &*own.executable).or(name)))
    }

    /// The same for dumps that were recorded side by side, on one clock.
    pub fn run(&self) -> Option<(*const Recording, u64)> {
        let recording = self.part_of.as_ref().filter(|recording| recording.head.one_run != 0)?;
        Some((Rc::as_ptr(recording), self.repetition))
    }

    /// Each of `stacks` with how many samples had it. That of a snapshot counts as one, and
    /// an instruction that was counted as its count.
    pub fn stacks_with_samples(&self) -> impl Iterator<Item = (RawStack<'_>, u64)> {
        let mut samples = vec![0u64; self.stacks.len()];
        for &Entry { stack, context, tally, .. } in &self.entries {
            if !self.contexts[context as usize].counts_allocations && self.executed.is_empty() {
                samples[stack as usize] = samples[stack as usize].saturating_add(tally.samples);
            }
        }
        for (&(stack, ..), executed) in &self.executed {
            samples[stack as usize] = samples[stack as usize].saturating_add(executed.count);
        }
        self.stacks.iter().zip(samples).map(|(stack, samples)| (stack.as_raw(), samples.max(1)))
    }

    pub fn is_counted(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.clock == format::Clock::Instructions)
    }

    pub fn continues(&self) -> bool {
        self.source.continues != 0
    }

    pub fn is_drained(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.drained != 0)
    }

    /// Samples of time that were lost for any of `reasons`.
    pub fn lost(&self, reasons: [Loss; 2]) -> f64 {
        let lost = reasons.iter().filter_map(|&reason| self.counts[0].lost.get(reason as usize));
        lost.map(|&lost| lost as f64).sum()
    }

    /// A length on the dump's clock, in seconds.
    pub fn seconds(&self, length: u64) -> Option<f64> {
        let clock_hz = self.header.as_ref()?.clock_hz;
        (clock_hz > 0).then(|| length as f64 / clock_hz as f64)
    }

    pub fn intervals(&self) -> Intervals {
        let mut all: Intervals = Intervals::default();
        self.entries.iter().for_each(|entry| all += entry.intervals);
        all
    }

    /// How many of its timer's ticks were due in `intervals`.
    pub fn ticks_due(&self, intervals: &Intervals) -> Option<f64> {
        let (rate, unit) = (f64::from(self.rate()?), self.seconds(1)?);
        // After a change of rate, a sample's weight is its interval. Before, it is the user's own.
        Some(match self.status.interruptions {
            0 => intervals.length * rate * unit,
            _ => (intervals.length_at_rate * rate + intervals.length_per_micro * 1e6) * unit,
        })
    }

    pub fn seconds_from_start(&self, time: u64) -> Option<f64> {
        self.seconds(time - self.origin?)
    }

    /// When sampling began, or else its first sample.
    pub fn began(&self) -> Option<u64> {
        Some(self.source.began).filter(|&time| time != 0).or(self.span.map(|(first, _)| first))
    }

    /// From the start, until when it was being sampled. A program that waits has no samples.
    pub fn seconds_to_end(&self) -> Option<f64> {
        let last = self.span.and_then(|(_, last)| self.seconds_from_start(last));
        let began = self.seconds(self.source.began).filter(|&began| began > 0.0);
        let from_start = began.zip(self.seconds(self.origin?)).map(|(began, start)| began - start);
        let end = from_start.map(|began| began + self.status.active_micros as f64 / 1e6);
        last.into_iter().chain(end).reduce(f64::max)
    }

    /// Whether a clock gave its samples of time their weights.
    pub fn has_weights(&self) -> bool {
        self.contexts.iter().any(|context| context.is_weighted && !context.is_allocation())
    }

    /// What the samples of each context come to, with allocations once.
    pub fn tallies_by_context(&self) -> impl Iterator<Item = (&Context, Tally)> {
        let mut sums = vec![Tally::default(); self.contexts.len()];
        self.entries.iter().for_each(|of| sums[of.context as usize] += of.tally);
        self.contexts.iter().zip(sums).filter(|(context, _)| !context.counts_allocations)
    }
}
