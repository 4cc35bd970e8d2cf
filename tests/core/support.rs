//! Profilers on the heap, and dumps read back.

use std::fmt;
use std::mem::MaybeUninit;

use proptest::test_runner::{Config as Cases, RngSeed};
use tickprof::format::{self, Record, SampleHead};
use tickprof::{Config, Frames, Loss, Profiler, Sample};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.
pub fn seeded(cases: u32) -> Cases {
    let defaults = Cases::default();
    let rng_seed = match defaults.rng_seed {
        RngSeed::Random => RngSeed::Fixed(1),
        asked => asked,
    };
    Cases { cases, rng_seed, failure_persistence: None, ..defaults }
}

/// Memory for a profiler, which starts at a page boundary.
pub struct Buffer(Box<[MaybeUninit<u8>]>, usize);

impl Buffer {
    pub fn new(kib: usize) -> Self {
        let mut bytes = Box::new_uninit_slice(kib * 1024 + 4096);
        // SAFETY: the length is the slice's own. A loop would take Miri minutes.
        unsafe { bytes.as_mut_ptr().write_bytes(0xa5, bytes.len()) };
        Self(bytes, kib * 1024)
    }

    fn aligned(&mut self) -> &mut [MaybeUninit<u8>] {
        let skipped = self.0.as_ptr().addr().wrapping_neg() % 4096;
        &mut self.0[skipped..][..self.1]
    }

    pub fn untouched(&mut self) -> &Profiler {
        Profiler::in_memory(self.aligned()).unwrap()
    }

    pub fn profiler(&mut self, config: Config<'_>) -> &Profiler {
        let profiler = self.untouched();
        profiler.init(config).unwrap();
        profiler
    }

    pub fn bytes(&mut self) -> Vec<u8> {
        let bytes = self.aligned();
        // SAFETY: `new` set every byte.
        unsafe { std::slice::from_raw_parts(bytes.as_ptr().cast(), bytes.len()) }.to_vec()
    }
}

pub fn untouched(kib: usize) -> &'static Profiler {
    Box::leak(Box::new(Buffer::new(kib))).untouched()
}

pub fn profiler(kib: usize, config: Config<'_>) -> &'static Profiler {
    Box::leak(Box::new(Buffer::new(kib))).profiler(config)
}

pub fn record_pcs(profiler: &Profiler, pcs: impl IntoIterator<Item = usize>) {
    pcs.into_iter().for_each(|pc| profiler.record(Sample::new(pc)));
}

/// Runs `interrupt` in the middle of recording a sample at `pc`.
pub fn record_interrupted(profiler: &Profiler, pc: usize, mut interrupt: impl FnMut()) {
    profiler.record_stack(Sample::new(pc), |_: &mut Frames<'_>| interrupt());
}

/// Callers that follow from `pc`, so that a torn sample shows.
pub fn callers_of(pc: usize, count: usize) -> Vec<usize> {
    (1..=count).map(|depth| (pc.wrapping_mul(0x9e37) ^ (depth << 12)) | 1).collect()
}

/// A writer that shows each piece of text to a function first, which may refuse it.
pub struct Tap<F>(pub String, pub F);

impl<F: FnMut(&str) -> fmt::Result> fmt::Write for Tap<F> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.1)(text)?;
        self.0.push_str(text);
        Ok(())
    }
}

/// Accepts `pieces` pieces of text, and no more.
pub fn failing_after(mut pieces: usize) -> Tap<impl FnMut(&str) -> fmt::Result> {
    Tap(String::new(), move |_: &str| {
        pieces = pieces.checked_sub(1).ok_or(fmt::Error)?;
        Ok(())
    })
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    pub head: SampleHead,
    pub callers: Vec<usize>,
}

impl From<format::Sample<'_>> for Stack {
    fn from(sample: format::Sample<'_>) -> Self {
        let callers = sample.callers.iter().map(|&address| address as usize).collect();
        Self { head: sample.head, callers }
    }
}

/// The lines of one dump. Of the repeated records, it has the last.
#[derive(Debug, Default)]
pub struct Dump {
    pub id: Option<u32>,
    pub sequences: Vec<u64>,
    pub damaged: usize,
    pub header: Option<format::Header<'static>>,
    pub taken: [u64; 2],
    pub lost: [Vec<u64>; 2],
    pub status: format::Status,
    pub end: Option<u64>,
    pub samples: Vec<Stack>,
    pub snapshots: Vec<Stack>,
    /// All other records, as [`shown`] gives them.
    pub notes: Vec<String>,
}

pub fn shown<'a>(records: impl IntoIterator<Item = Record<'a>>) -> Vec<String> {
    records.into_iter().map(|record| format!("{record:?}")).collect()
}

impl Dump {
    /// Dumps a profiler to which the test has `offered` this many samples of time.
    #[track_caller]
    pub fn after(offered: usize, profiler: &Profiler) -> Self {
        Self::of(profiler).accounting_for(offered)
    }

    /// Ends the drain that has written `so_far`.
    #[track_caller]
    pub fn finished_after(offered: usize, profiler: &Profiler, mut so_far: String) -> Self {
        profiler.finish(&mut so_far).unwrap();
        Self::whole(&so_far).accounting_for(offered)
    }

    /// Holds the dump against the test's own count. The profiler has none: its `taken` is a sum of
    /// kept and lost, and would miss a sample that became neither.
    #[track_caller]
    pub fn accounting_for(self, offered: usize) -> Self {
        assert_eq!(self.taken[0], offered as u64, "kept and lost are not what was offered");
        self
    }

    /// For a test that cannot know how many samples have been offered by now.
    pub fn of(profiler: &Profiler) -> Self {
        let mut text = String::new();
        profiler.dump(&mut text).unwrap();
        Self::whole(&text)
    }

    /// Checks that no line is missing, and that `taken` is the samples on them and the losses.
    pub fn whole(text: &str) -> Self {
        let dump = Self::parse(text);
        assert_eq!(dump.damaged, 0);
        assert!(dump.sequences.iter().copied().eq(0..dump.end.expect("the dump has no end")));
        for (stream, is_allocation) in [false, true].into_iter().enumerate() {
            let heads = dump.samples.iter().map(|sample| sample.head);
            let heads = heads
                .filter(|head| head.flags.contains(format::Flags::ALLOCATION) == is_allocation);
            let kept: u64 = heads.map(|head| head.count).sum();
            assert_eq!(dump.taken[stream], kept + dump.lost[stream].iter().sum::<u64>());
        }
        dump
    }

    pub fn parse(text: &str) -> Self {
        let mut dump = Self::default();
        for (_, line) in format::lines(text.as_bytes()) {
            match line {
                Ok(line) => {
                    assert_eq!(*dump.id.get_or_insert(line.id), line.id, "two dumps are mixed");
                    dump.sequences.push(line.sequence);
                    line.records(|record| dump.add(record)).unwrap();
                }
                Err(format::Damage::Withdrawn) => {}
                Err(_) => dump.damaged += 1,
            }
        }
        dump
    }

    fn add(&mut self, record: Record<'_>) {
        match record {
            Record::Sample(sample) => self.samples.push(sample.into()),
            Record::Snapshot(sample) => self.snapshots.push(sample.into()),
            Record::Header(header) => {
                let format::Header { architecture, system, taken_by, clock, rate, .. } = header;
                let format::Header { clock_hz, cpus, depth, process, anchor, .. } = header;
                let format::Header { landmark, counted, allocation_interval, drained, .. } = header;
                #[rustfmt::skip]
                let header = format::Header {
                    architecture, system, taken_by, clock, rate, clock_hz, cpus, depth, process, anchor,
                    landmark, counted, allocation_interval, drained, marks_gaps: header.marks_gaps,
                    build_id: header.build_id.into_owned().into(),
                };
                self.header = Some(header);
            }
            Record::Counts(counts) => {
                self.taken[counts.stream as usize] = counts.taken;
                self.lost[counts.stream as usize] = counts.lost.into_owned();
            }
            Record::Status(status) => self.status = status,
            Record::End(end) => self.end = Some(end.lines),
            other => self.notes.extend(shown([other])),
        }
    }

    pub fn pcs(&self) -> Vec<usize> {
        self.samples.iter().map(|sample| sample.head.pc as usize).collect()
    }

    pub fn lost_to(&self, reason: Loss) -> u64 {
        self.lost[0][reason as usize]
    }

    /// How many samples those at `pc` stand for.
    pub fn count_at(&self, pc: usize) -> u64 {
        let heads = self.samples.iter().map(|sample| sample.head);
        heads.filter(|head| head.pc == pc as u64).map(|head| head.count).sum()
    }
}

/// The one sample that `record` leaves in a new profiler.
pub fn only_sample(config: Config<'_>, record: impl FnOnce(&Profiler)) -> Stack {
    let mut memory = Buffer::new(256);
    let profiler = memory.profiler(config);
    record(profiler);
    let [sample] = Dump::after(1, profiler).samples.try_into().unwrap();
    sample
}
