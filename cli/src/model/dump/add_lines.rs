//! Adding a dump's lines to it.

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::rc::Rc;

use foldhash::fast::FixedState;
use tickprof::format::{
    self, Clock, Flags, Header, Line, Part, Record, Sample, SampleHead, Samples, System, TakenBy,
};

use super::pace::Intervals;
use super::wrapping_clock::{Order, Track};
use super::{Context, Detail, Dump, Entry, Executed, Key, Module, Repeated, Stack, Stamped, Top};
use crate::model::event::EventKind;
use crate::model::tally::Tally;

/// How many samples may wait to be added to their entries.
const MOST_PENDING: usize = 128;

/// How many samples look for their entries together, and so wait for memory together.
const AT_A_TIME: usize = 32;

thread_local! {
    /// Only so that its memory serves line after line.
    static SAMPLES: RefCell<Samples> = RefCell::default();
}

/// A sample's callers: their hash, and what lists them.
type Callers<F> = (u64, F);

fn listed(callers: &[u64]) -> Callers<impl Fn() -> Rc<[u64]>> {
    (Samples::hash_of(callers), || callers.into())
}

fn text(bytes: &[u8]) -> Rc<str> {
    String::from_utf8_lossy(bytes).into()
}

impl Context {
    #[inline]
    fn of(head: &SampleHead) -> Self {
        let SampleHead { thread, cpu, program, label, phase, flags, .. } = *head;
        Self {
            thread,
            cpu,
            program,
            label,
            phase,
            flags: flags - Flags::AFTER_GAP,
            is_weighted: head.weight > 0,
            is_timed: head.time.is_some(),
            counts_allocations: false,
        }
    }
}

impl Dump {
    /// `follows_on` says that no line is missing before this one. Records are dropped once the
    /// dump has more than `most_frames`, since even one line can hold any number.
    pub fn add_line(&mut self, line: &Line<'_>, follows_on: bool, most_frames: u64) {
        self.id = line.id;
        self.count_line(line.checksum);
        self.is_late = line.sequence < self.last_sequence;
        self.last_sequence = self.last_sequence.max(line.sequence);
        if !follows_on {
            self.pace.interrupt();
        }
        let add = |part: Part<'_>| match part {
            _ if self.frames > most_frames => {}
            Part::Samples(samples) => self.add_samples(samples, most_frames),
            Part::Other(record) if self.is_current(&record, line.sequence) => self.add(record),
            Part::Other(_) => {}
        };
        if SAMPLES.with_borrow_mut(|samples| line.parts(samples, add)).is_err() {
            self.lines.damaged = self.lines.damaged.saturating_add(1);
        }
        if self.has_ended {
            self.flush();
            self.pending = Vec::new();
        }
    }

    /// Adds a line of samples that are PCs alone.
    pub fn add_addresses(&mut self, addresses: &[u64]) {
        self.count_line(addresses);
        for &pc in addresses {
            let head = SampleHead { pc, count: 1, ..SampleHead::default() };
            self.add_sample(&head, &listed(&[]), None);
        }
        self.flush();
    }

    /// Settles what depends on all of its lines.
    pub fn finish(&mut self) {
        self.flush();
        let marks_gaps = self.header.as_ref().is_some_and(|header| header.marks_gaps != 0);
        if !marks_gaps && self.status.interruptions > 0 {
            // A pause cannot be told from ticks that never came.
            self.entries.iter_mut().for_each(|entry| entry.intervals = Intervals::default());
        }
        self.origin = self.times.span(|_| true).map(|(first, _)| first);
        self.span = self.times.span(|track| matches!(track, Track::Cpu(_)));
        let shifts = self.times.shifts();
        let shift = |time: &mut u64, track| *time = time.saturating_add(shifts[&track]);
        if shifts.values().any(|&shift| shift > 0) {
            for tick in &mut self.timeline.ticks {
                let context: u32 = self.entries[tick.entry as usize].context;
                shift(&mut tick.time, self.contexts[context as usize].track());
            }
        }
        self.events.iter_mut().flat_map(|of| &mut of.time).for_each(|at| shift(at, Track::Events));
        let snapshots = self.snapshots.iter_mut().flat_map(|snapshot| &mut snapshot.time);
        snapshots.for_each(|time| shift(time, Track::Snapshots));
    }

    fn count_line(&mut self, content: impl std::hash::Hash) {
        self.lines.read += 1;
        self.fingerprint = FixedState::default().hash_one((self.fingerprint, content));
    }

    /// False for a record of a late line, if one that overtook it has said the same anew.
    fn is_current(&mut self, record: &Record<'_>, sequence: u64) -> bool {
        let what = match record {
            Record::Header(_) => Repeated::Header,
            Record::Counts(counts) => Repeated::Counts(counts.stream),
            Record::Status(_) => Repeated::Status,
            Record::Source(_) => Repeated::Source,
            Record::Unsettled(_) => Repeated::Unsettled,
            Record::Emulator(_) => Repeated::Emulator,
            Record::Thread(thread) => Repeated::Thread(thread.id),
            Record::Name(name) => Repeated::Name(name.id),
            _ => return true,
        };
        let latest = self.latest.entry(what).or_default();
        *latest = sequence.max(*latest);
        *latest == sequence
    }

    fn add(&mut self, record: Record<'_>) {
        if !matches!(record, Record::Sample(_) | Record::Snapshot(_)) {
            self.layout.add(&record);
        }
        match record {
            Record::Sample(sample) => self.add_sample(&sample.head, &listed(sample.callers), None),
            Record::Snapshot(sample) => {
                let SampleHead { time, thread, .. } = sample.head;
                let time = self.unwrap_time(Track::Snapshots, time);
                let what = self.stack(&sample);
                self.snapshots.push(Stamped { time, thread, what });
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
            Record::Emulator(emulator) => {
                let version = emulator.version.to_vec().into();
                let wrong_binary = emulator.wrong_binary.to_vec().into();
                let kernel = emulator.kernel.into_owned().into();
                self.emulator =
                    Some(format::Emulator { version, wrong_binary, kernel, ..emulator });
            }
            Record::Executed(executed) => self.add_executed(&executed),
            Record::Counting(counting) => {
                let changed_disk = counting.changed_disk.to_vec().into();
                self.counting = Some(format::Counting { changed_disk, ..counting });
            }
            Record::Window(window) => {
                let [start, stop] = [&window.start, &window.stop].map(|name| name.to_vec().into());
                self.window = Some(format::Window { start, stop, ..window });
            }
            Record::End(_) => self.has_ended = true,
            Record::Module(format::Module {
                path,
                build_id,
                start,
                end,
                program,
                modified,
                ..
            }) => {
                let (path, build_id) = (text(&path), build_id.into_owned());
                self.modules.insert(Module { path, build_id, start, end, program, modified });
            }
            Record::Thread(thread) => _ = self.thread_names.insert(thread.id, text(&thread.name)),
            Record::Process(process) => {
                self.thread_names.insert(process.id, text(&process.name));
                self.processes.insert(process.id);
            }
            Record::Name(name) => _ = self.names.insert(name.id, text(&name.text)),
            Record::Unsampled(unsampled) => {
                let sum = self.unsampled_micros.entry(unsampled.thread).or_default();
                *sum = sum.saturating_add(unsampled.micros);
            }
            Record::Unsettled(format::Unsettled { micros }) => {
                let before: u64 = std::mem::replace(&mut self.unsettled_micros, micros);
                let sum: &mut u64 = self.unsampled_micros.entry(None).or_default();
                *sum = sum.saturating_add(micros).saturating_sub(before);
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
            Record::Recording(_)
            | Record::Member(_)
            | Record::Function(_)
            | Record::Location(_)
            | Record::Stack(_)
            | Record::SourceFile(_)
            | Record::Listing(_)
            | Record::Warning(_) => self.recording.get_or_insert_default().add(record),
            Record::Unload(_) | Record::Section(_) => {}
            Record::Code(_) | Record::CodeMove(_) | Record::CodeRetire(_) => {}
        }
    }

    fn add_samples(&mut self, samples: &Samples, most_frames: u64) {
        let (mut ahead, mut keys) = (samples.heads(), [Key::default(); AT_A_TIME]);
        let mut entries = [None; AT_A_TIME];
        for (index, (head, hash)) in samples.heads().enumerate() {
            if index % AT_A_TIME == 0 {
                let next = keys.iter_mut().zip(&mut ahead);
                let next =
                    next.map(|(key, (head, hash))| *key = self.key(head, hash, Context::of(head)));
                let count = next.count();
                for (entry, key) in entries.iter_mut().zip(&keys[..count]) {
                    *entry = self.known_entries.get(key).copied();
                }
            }
            if self.frames > most_frames {
                return;
            }
            let callers = (hash, || samples.callers(index).collect());
            self.add_sample(head, &callers, entries[index % AT_A_TIME]);
        }
    }

    /// `entry` is the sample's, where that has been found already.
    #[inline]
    fn add_sample(
        &mut self,
        head: &SampleHead,
        callers: &Callers<impl Fn() -> Rc<[u64]>>,
        entry: Option<u32>,
    ) {
        if head.check.0 != 0 {
            self.layout.add_check(&Sample { head: *head, callers: &callers.1() });
        }
        let SampleHead { count, time, .. } = *head;
        let (weight, size) = (head.weight as f64, head.size as f64);
        let context @ Context { is_weighted, is_timed, .. } = Context::of(head);
        let entry = entry.unwrap_or_else(|| self.entry(head, callers, context));
        let time = self.unwrap_time(context.track(), time);
        let samples = &mut self.samples[usize::from(context.is_allocation())];
        *samples = samples.saturating_add(count);
        if context.is_allocation() {
            let tally = Tally::of_bytes(count, weight, size);
            self.tally(entry, context, time, tally, None);
            let context = Context { counts_allocations: true, ..context };
            let entry = self.entry(head, callers, context);
            self.tally(entry, context, time, tally.scaled(1.0 / size.max(1.0)), None);
        } else {
            let weight = if is_weighted { weight } else { count as f64 };
            // A late answer is one look that stands for several ticks. A counted stack was seen
            // each time, and a blocked thread is known not to have moved.
            let is_wall = self.header.as_ref().is_some_and(|header| header.clock == Clock::Wall);
            let looks = if is_timed && !is_wall { 1 } else { count };
            let tally = Tally { samples: count, ..Tally::of_time(looks, weight) };
            let interval: Option<Intervals> = time.and_then(|at| self.pace.add_sample(head, at));
            self.tally(entry, context, time, tally, interval);
        }
        if self.pending.len() >= MOST_PENDING {
            self.flush();
        }
    }

    fn add_executed(&mut self, record: &format::Executed<'_>) {
        let &format::Executed { cpu, program, generation, mut pc, count, mut calls, .. } = record;
        let flags = Flags::from_bits_truncate(record.flags as u16)
            & (Flags::USER | Flags::FIRMWARE | Flags::IDLE);
        for &length in record.lengths.iter() {
            let head =
                SampleHead { pc, program, generation, flags, count: 1, ..SampleHead::default() };
            let key = (self.stack(&Sample { head, callers: &[] }), cpu, record.at_rest != 0);
            self.executed.insert(key, Executed { count, calls: std::mem::take(&mut calls) });
            pc = pc.wrapping_add(length.into());
        }
    }

    #[inline]
    fn key(&mut self, head: &SampleHead, callers: u64, context: Context) -> Key {
        if self.contexts.get_index(self.last_context) != Some(&context) {
            self.last_context = self.contexts.insert_full(context).0;
        }
        // The context has the flags and the program.
        let hash = self.hasher.hash_one((head.pc, head.link, head.generation, callers));
        Key([hash as u32, (hash >> 32) as u32], self.last_context as u32)
    }

    /// Its index.
    #[inline(never)]
    fn entry(
        &mut self,
        head: &SampleHead,
        callers: &Callers<impl Fn() -> Rc<[u64]>>,
        context: Context,
    ) -> u32 {
        let key = self.key(head, callers.0, context);
        let next: u32 = self.entries.len() as u32;
        let index: u32 = *self.known_entries.entry(key).or_insert(next);
        if index == next {
            let (stack, (tally, intervals)) = (self.stack_of(head, callers), Default::default());
            self.entries.push(Entry { stack, context: key.1, tally, intervals });
        }
        index
    }

    #[inline]
    fn tally(
        &mut self,
        entry: u32,
        context: Context,
        time: Option<u64>,
        tally: Tally,
        interval: Option<Intervals>,
    ) {
        if let (Detail::Ending | Detail::Timeline, Some(time)) = (self.detail, time) {
            self.timeline.add(time, entry, tally, context.is_in_intervals());
        }
        self.pending.push((entry, tally, interval.unwrap_or_default()));
    }

    fn flush(&mut self) {
        for (index, tally, interval) in &self.pending {
            let entry: &mut Entry = &mut self.entries[*index as usize];
            entry.tally += *tally;
            entry.intervals += *interval;
        }
        self.pending.clear();
    }

    fn stack(&mut self, sample: &Sample<'_>) -> u32 {
        self.stack_of(&sample.head, &listed(sample.callers))
    }

    fn stack_of(
        &mut self,
        head: &SampleHead,
        (hash, list): &Callers<impl Fn() -> Rc<[u64]>>,
    ) -> u32 {
        let SampleHead { pc, link, program, generation, flags, .. } = *head;
        let top = Top { pc, link, program, generation, flags: flags - Flags::AFTER_GAP };
        let callers = &*self.callers.entry(*hash).or_insert_with(list);
        let (index, is_new) = self.stacks.insert_full(Stack(top, callers.clone()));
        if is_new {
            self.layout.add(&Record::Sample(Sample { head: *head, callers }));
            self.frames += 1 + callers.len() as u64;
        }
        index as u32
    }

    fn add_event(&mut self, time: Option<u64>, thread: Option<u64>, what: EventKind) {
        let time = self.unwrap_time(Track::Events, time);
        self.event_counts[match what {
            EventKind::Data { .. } => 0,
            EventKind::Mark(_) => 1,
            EventKind::Frame { .. } => 2,
        }] += 1;
        if self.detail >= Detail::Events {
            self.events.push(Stamped { time, thread, what });
        }
    }

    #[inline]
    fn unwrap_time(&mut self, track: Track, time: Option<u64>) -> Option<u64> {
        let order = match (&self.header, track) {
            (Some(header), _) if header.system != System::None => Order::Irrelevant,
            (Some(header), Track::Cpu(_))
                if header.taken_by == TakenBy::Handler && !self.is_late =>
            {
                Order::Sure
            }
            _ => Order::Likely,
        };
        Some(self.times.unwrap(track, time?, order))
    }
}
