//! One dump's records, added up as they are read. Addresses have no names yet.

use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::FixedState;
use indexmap::Equivalent;
use serde::Serialize;
use tickprof::Loss;
use tickprof::format::{
    self, Clock, Flags, Header, Line, Record, Sample, SampleHead, Status, System, WayIn,
};

use super::Detail;
use super::clock::{Order, Timekeeper, Track};
use super::identity::Identity;
use super::pace::{Intervals, Pace};
use crate::profile::EventKind;
use crate::profile::tally::Tally;
use crate::symbols::{Layout, RawStack};
use crate::{Map, Set};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Dump,
    MemoryImage,
    JosLine,
    AddressList,
}

pub struct Dump {
    pub kind: Kind,
    detail: Detail,
    pub lines: LineCounts,
    /// The same for dumps that say the same.
    fingerprint: u64,
    /// Empty unless the dump may be merged with another, since it grows with each line.
    pub identity: Identity,
    pub has_ended: bool,

    /// The sequence number of the line that each was taken from.
    latest: Map<Restated, u64>,
    pub header: Option<Header<'static>>,
    pub status: Status,
    pub source: format::Source,
    /// The latest counts of time samples and of allocation samples.
    pub counts: [format::Counts<'static>; 2],
    pub layout: Layout,
    pub modules: Set<Module>,
    pub thread_names: Map<u64, Rc<str>>,
    pub names: Map<u64, Rc<str>>,
    pub unsampled_micros: Map<Option<u64>, u64>,

    pub stacks: Set<Stack>,
    /// Stacks that differ only at the top share these.
    callers: Set<Rc<[u64]>>,
    /// In all of `stacks` together.
    pub frames: u64,
    pub contexts: Set<Context>,
    /// The index of the latest sample's context, which the next is likely to have too.
    last_context: usize,
    /// By the indices of a stack and a context.
    pub entries: Map<(u32, u32), Tally>,
    /// A sample's time and the index of its entry.
    pub timeline: Vec<(u64, usize, Tally)>,
    pub pace: Pace,
    times: Timekeeper,
    /// Whether the line that is being read was overtaken by another, and the highest number so far.
    is_late: bool,
    last_sequence: u64,
    /// The earliest time of any record.
    origin: Option<u64>,
    /// The first and last time of any sample of time.
    pub span: Option<(u64, u64)>,

    /// How many events, marks and frames there are, kept or not.
    pub event_counts: [u64; 3],
    pub events: Vec<Happening<EventKind>>,
    /// Each with the index of its stack.
    pub snapshots: Vec<Happening<u32>>,
}

#[derive(Default)]
pub struct LineCounts {
    pub read: u64,
    /// Broken or missing.
    pub damaged: u64,
    pub repeated: u64,
}

#[derive(PartialEq, Eq, Hash)]
pub struct Module {
    pub path: Rc<str>,
    pub build_id: Vec<u8>,
    pub start: u64,
    pub end: u64,
    pub program: u64,
}

/// What a dump says again and again, with the highest sequence number holding.
#[derive(PartialEq, Eq, Hash)]
enum Restated {
    Header,
    Counts(u64),
    Status,
    Source,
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

#[derive(PartialEq, Eq, Hash)]
pub struct Stack(Top, Rc<[u64]>);

/// Hashes as a [`Stack`] does, to find one without making one.
#[derive(Hash)]
struct StackKey<'a>(Top, &'a [u64]);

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

pub struct Happening<T> {
    pub time: Option<u64>,
    pub thread: Option<u64>,
    pub what: T,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Dump => "dump",
            Self::MemoryImage => "memory image",
            Self::JosLine => "JOS line",
            Self::AddressList => "address list",
        }
    }
}

impl Context {
    pub fn is_allocation(&self) -> bool {
        self.flags.contains(Flags::ALLOCATION)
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

impl Equivalent<Stack> for StackKey<'_> {
    fn equivalent(&self, stack: &Stack) -> bool {
        self.0 == stack.0 && *self.1 == *stack.1
    }
}

fn text(bytes: &[u8]) -> Rc<str> {
    String::from_utf8_lossy(bytes).into()
}

impl Dump {
    pub fn new(kind: Kind, detail: Detail) -> Self {
        Self {
            kind,
            detail,
            lines: LineCounts::default(),
            fingerprint: 0,
            identity: Identity::default(),
            has_ended: kind == Kind::AddressList,
            latest: Map::default(),
            header: None,
            status: Status::default(),
            source: format::Source::default(),
            counts: Default::default(),
            layout: Layout::default(),
            modules: Set::default(),
            thread_names: Map::default(),
            names: Map::default(),
            unsampled_micros: Map::default(),
            stacks: Set::default(),
            callers: Set::default(),
            frames: 0,
            contexts: Set::default(),
            last_context: 0,
            entries: Map::default(),
            timeline: Vec::new(),
            pace: Pace::default(),
            times: Timekeeper::default(),
            is_late: false,
            last_sequence: 0,
            origin: None,
            span: None,
            event_counts: [0; 3],
            events: Vec::new(),
            snapshots: Vec::new(),
        }
    }

    /// `follows_on` says that no line is missing before this one. Records are dropped once the
    /// dump has more than `most_frames`, since even one line can hold any number.
    pub fn add_line(&mut self, line: &Line<'_>, follows_on: bool, most_frames: u64) {
        self.count_line(line.checksum);
        self.is_late = line.sequence < self.last_sequence;
        self.last_sequence = self.last_sequence.max(line.sequence);
        if !follows_on {
            self.pace.interrupt();
        }
        let add = |record: Record<'_>| {
            if self.frames <= most_frames && self.is_current(&record, line.sequence) {
                self.add(record);
            }
        };
        if line.records(add).is_err() {
            self.lines.damaged = self.lines.damaged.saturating_add(1);
        }
    }

    /// Adds a line of samples that are PCs alone.
    pub fn add_addresses(&mut self, addresses: &[u64]) {
        self.count_line(addresses);
        for &pc in addresses {
            let head = SampleHead { pc, count: 1, ..SampleHead::default() };
            self.add(Record::Sample(Sample { head, callers: &[] }));
        }
    }

    /// Settles what depends on all of its lines.
    pub fn finish(&mut self) {
        if self.header.as_ref().is_some_and(|header| header.marks_gaps == 0) {
            self.pace.leave_out_pauses(self.status.interruptions);
        }
        self.origin = self.times.span(|_| true).map(|(first, _)| first);
        self.span = self.times.span(|track| matches!(track, Track::Cpu(_)));
        let shifts = self.times.shifts();
        let shift = |time: &mut u64, track| *time = time.saturating_add(shifts[&track]);
        for (time, entry, _) in &mut self.timeline {
            let (&(_, context), _) = self.entries.get_index(*entry).expect("entries stay");
            shift(time, self.contexts[context as usize].track());
        }
        self.events.iter_mut().flat_map(|of| &mut of.time).for_each(|at| shift(at, Track::Events));
        let snapshots = self.snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.time);
        snapshots.for_each(|time| shift(time, Track::Snapshots));
    }

    /// Whether merging the two would count samples twice.
    pub fn is_copy_of(&self, other: &Self) -> bool {
        self.fingerprint == other.fingerprint || self.identity.overlaps(&other.identity)
    }

    pub fn rate(&self) -> Option<u32> {
        let rate = u32::try_from(self.header.as_ref()?.rate).ok()?;
        (rate > 0).then_some(rate)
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

    /// Each entry's context and tally, with allocations once.
    pub fn tallies(&self) -> impl Iterator<Item = (&Context, &Tally)> {
        let all = self.entries.iter().map(|(key, tally)| (&self.contexts[key.1 as usize], tally));
        all.filter(|(context, _)| !context.counts_allocations)
    }

    fn count_line(&mut self, content: impl std::hash::Hash) {
        self.lines.read += 1;
        self.fingerprint = FixedState::default().hash_one((self.fingerprint, content));
    }

    /// False for a record of a late line, if one that overtook it has said the same anew.
    fn is_current(&mut self, record: &Record<'_>, sequence: u64) -> bool {
        let what = match record {
            Record::Header(_) => Restated::Header,
            Record::Counts(counts) => Restated::Counts(counts.stream),
            Record::Status(_) => Restated::Status,
            Record::Source(_) => Restated::Source,
            Record::Thread(thread) => Restated::Thread(thread.id),
            Record::Name(name) => Restated::Name(name.id),
            _ => return true,
        };
        let latest = self.latest.entry(what).or_default();
        *latest = sequence.max(*latest);
        *latest == sequence
    }

    fn add(&mut self, record: Record<'_>) {
        self.layout.add(&record);
        match record {
            Record::Sample(sample) => self.add_sample(&sample),
            Record::Snapshot(sample) => {
                let SampleHead { time, thread, .. } = sample.head;
                let time = self.unwrap_time(Track::Snapshots, time);
                let what = self.stack(&sample);
                self.snapshots.push(Happening { time, thread, what });
            }
            Record::Header(header) => {
                self.header = Some(Header { build_id: header.build_id.to_vec().into(), ..header });
            }
            Record::Counts(counts) => {
                if counts.stream == 0 {
                    self.pace.first_taken.get_or_insert(counts.taken);
                }
                if let Some(latest) = self.counts.get_mut(counts.stream as usize) {
                    *latest = format::Counts { lost: counts.lost.to_vec().into(), ..counts };
                }
            }
            Record::Status(status) => self.status = status,
            Record::Source(source) => self.source = source,
            Record::End(_) => self.has_ended = true,
            Record::Module(format::Module { path, build_id, start, end, program, .. }) => {
                let (path, build_id) = (text(&path), build_id.into_owned());
                self.modules.insert(Module { path, build_id, start, end, program });
            }
            Record::Thread(thread) => _ = self.thread_names.insert(thread.id, text(&thread.name)),
            Record::Name(name) => _ = self.names.insert(name.id, text(&name.text)),
            Record::Unsampled(unsampled) => {
                let sum = self.unsampled_micros.entry(unsampled.thread).or_default();
                *sum = sum.saturating_add(unsampled.micros);
            }
            Record::Event(format::Event { time, thread, code, bytes }) => {
                self.add_event(time, thread, EventKind::Data { code, bytes: bytes.into() });
            }
            Record::Mark(mark) => {
                self.add_event(mark.time, mark.thread, EventKind::Mark(text(&mark.text)))
            }
            Record::Frame(frame) => {
                self.add_event(frame.time, frame.thread, EventKind::Frame { seconds: None });
            }
            Record::Unload(_) | Record::Code(_) | Record::CodeMove(_) | Record::CodeRetire(_) => {}
        }
    }

    fn add_sample(&mut self, sample: &Sample<'_>) {
        let SampleHead { thread, cpu, program, label, phase, flags, count, time, .. } = sample.head;
        let (weight, size) = (sample.head.weight as f64, sample.head.size as f64);
        let (is_weighted, is_timed) = (weight > 0.0, time.is_some());
        let context = Context {
            thread,
            cpu,
            program,
            label,
            phase,
            flags: flags - Flags::AFTER_GAP,
            is_weighted,
            is_timed,
            counts_allocations: false,
        };
        let stack = self.stack(sample);
        let time = self.unwrap_time(context.track(), time);
        if context.is_allocation() {
            let tally = Tally::of_bytes(count, weight, size);
            self.tally(stack, context, time, tally);
            let context = Context { counts_allocations: true, ..context };
            self.tally(stack, context, time, tally.scaled(1.0 / size.max(1.0)));
        } else {
            if let Some(time) = time {
                self.pace.add_sample(&sample.head, time, stack);
            }
            let weight = if is_weighted { weight } else { count as f64 };
            // A late answer is one look that stands for several ticks. A counted stack was seen
            // each time, and a blocked thread is known not to have moved.
            let is_wall = self.header.as_ref().is_some_and(|header| header.clock == Clock::Wall);
            let looks = if is_timed && !is_wall { 1 } else { count };
            self.tally(
                stack,
                context,
                time,
                Tally { samples: count, ..Tally::of_time(looks, weight) },
            );
        }
    }

    fn tally(&mut self, stack: u32, context: Context, time: Option<u64>, tally: Tally) {
        if self.contexts.get_index(self.last_context) != Some(&context) {
            self.last_context = self.contexts.insert_full(context).0;
        }
        let entry = self.entries.entry((stack, self.last_context as u32));
        if let (Detail::Timeline, Some(time)) = (self.detail, time) {
            self.timeline.push((time, entry.index(), tally));
        }
        *entry.or_default() += tally;
    }

    fn stack(&mut self, sample: &Sample<'_>) -> u32 {
        let SampleHead { pc, link, program, generation, flags, .. } = sample.head;
        let top = Top { pc, link, program, generation, flags: flags - Flags::AFTER_GAP };
        let known = self.stacks.get_index_of(&StackKey(top, sample.callers));
        known.unwrap_or_else(|| {
            let callers = self.callers.get_index_of(sample.callers);
            let callers =
                callers.unwrap_or_else(|| self.callers.insert_full(sample.callers.into()).0);
            self.frames += 1 + sample.callers.len() as u64;
            self.stacks.insert_full(Stack(top, self.callers[callers].clone())).0
        }) as u32
    }

    fn add_event(&mut self, time: Option<u64>, thread: Option<u64>, what: EventKind) {
        let time = self.unwrap_time(Track::Events, time);
        self.event_counts[match what {
            EventKind::Data { .. } => 0,
            EventKind::Mark(_) => 1,
            EventKind::Frame { .. } => 2,
        }] += 1;
        if self.detail >= Detail::Events {
            self.events.push(Happening { time, thread, what });
        }
    }

    fn unwrap_time(&mut self, track: Track, time: Option<u64>) -> Option<u64> {
        let order = match (&self.header, track) {
            (Some(header), _) if header.system != System::None => Order::Irrelevant,
            (Some(header), Track::Cpu(_)) if header.way_in == WayIn::Handler && !self.is_late => {
                Order::Sure
            }
            _ => Order::Likely,
        };
        Some(self.times.unwrap(track, time?, order))
    }
}
