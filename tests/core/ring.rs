//! The ring, against a model that is a list.

use std::collections::VecDeque;

use proptest::prelude::*;
use tickprof::format::{Flags, SampleHead};
use tickprof::{Config, Error, Loss, Phase, Profiler, Sample, StaticProfiler, WhenFull};

use crate::support::*;

const CPUS: usize = 2;
const DEPTH: usize = 40;

#[derive(Clone, Debug)]
enum Step {
    Record { cpu: usize, samples: usize, callers: usize },
    Dump,
    Drain,
    DrainSome(usize),
    DrainFailingAfter(usize),
    Finish,
    Clear,
    SetCapacity(usize),
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let record = (0..CPUS, 1..120_usize, 0..DEPTH + 5);
    let step = prop_oneof![
        10 => record.prop_map(|(cpu, samples, callers)| Step::Record { cpu, samples, callers }),
        2 => Just(Step::Dump),
        1 => Just(Step::Drain),
        3 => (0..2000_usize).prop_map(Step::DrainSome),
        2 => (0..6_usize).prop_map(Step::DrainFailingAfter),
        1 => Just(Step::Finish),
        1 => Just(Step::Clear),
        1 => (2..=4_usize).prop_map(Step::SetCapacity),
    ];
    prop::collection::vec(step, 0..30)
}

#[derive(Default)]
struct Model {
    overwrites: bool,
    /// By CPU, the PC and number of callers of all that was accepted and has not been drained.
    held: [VecDeque<(usize, usize)>; CPUS],
    next_pc: usize,
    taken: u64,
    refused: u64,
    drained: String,
}

impl Model {
    /// A page holds at least this many of the longest samples.
    const SURELY_KEPT: usize = 500 / (DEPTH + 14);

    fn record(&mut self, profiler: &Profiler, cpu: usize, callers: usize) {
        self.next_pc += 1;
        self.taken += 1;
        let stack = callers_of(self.next_pc, callers);
        profiler.record_stack(Sample::new(self.next_pc).cpu(cpu), stack.as_slice());
        if !self.overwrites && profiler.status().lost_to(Loss::Full) > self.refused {
            assert!(self.held[cpu].len() >= Self::SURELY_KEPT, "refused with room to spare");
            self.refused += 1;
        } else {
            self.held[cpu].push_back((self.next_pc, callers));
        }
    }

    /// Takes `samples` out of `held`, oldest first. Only overwriting may pass over any.
    fn take(&self, held: &mut [VecDeque<(usize, usize)>; CPUS], samples: &[Stack]) {
        let mut seen = [false; CPUS];
        for Stack { head, callers } in samples {
            let cpu = head.cpu as usize;
            let passed = held[cpu].iter().position(|&(pc, _)| pc as u64 == head.pc);
            let passed = passed.expect("a sample came twice, or was never recorded");
            let may_pass = self.overwrites && !std::mem::replace(&mut seen[cpu], true);
            assert!(passed == 0 || (may_pass && held[cpu].len() - passed >= Self::SURELY_KEPT));
            let (pc, count) = held[cpu].drain(..=passed).next_back().unwrap();
            assert_eq!(*callers, callers_of(pc, count.min(DEPTH - 1)));
            assert_eq!(head.flags.contains(Flags::TRUNCATED), count >= DEPTH);
        }
    }

    fn drained(&mut self, text: &str) {
        let mut held = std::mem::take(&mut self.held);
        self.take(&mut held, &Dump::parse(text).samples);
        self.held = held;
        self.drained += text;
    }

    fn step(&mut self, profiler: &Profiler, step: Step) {
        let mut text = String::new();
        match step {
            Step::Record { cpu, samples, callers } => {
                (0..samples).for_each(|_| self.record(profiler, cpu, callers));
            }
            Step::Dump => {
                let (dump, mut held) = (Dump::of(profiler), self.held.clone());
                self.take(&mut held, &dump.samples);
                assert!(held.iter().all(VecDeque::is_empty), "the newest are missing");
                assert_eq!(profiler.status().samples(), dump.samples.len() as u64);
            }
            Step::Drain => {
                assert_eq!(profiler.drain(&mut text), Ok(text.len()));
                self.drained(&text);
                assert!(self.held.iter().all(VecDeque::is_empty));
                assert_eq!(Dump::parse(&text).taken[0], self.taken);
            }
            Step::DrainSome(max_bytes) => {
                assert_eq!(profiler.drain_some(&mut text, max_bytes), Ok(text.len()));
                assert!(text.len() <= max_bytes || text.lines().count() == 1);
                self.drained(&text);
            }
            Step::DrainFailingAfter(lines) => {
                let mut out = failing_after(lines);
                assert!(matches!(profiler.drain(&mut out), Ok(_) | Err(Error::Write)));
                self.drained(&out.0);
            }
            Step::Finish => {
                profiler.finish(&mut text).unwrap();
                self.drained(&text);
                assert!(self.held.iter().all(VecDeque::is_empty));
                let dump = Dump::whole(&self.drained).accounting_for(self.taken as usize);
                assert_eq!(dump.lost_to(Loss::Full), self.refused);
                self.start_afresh();
            }
            Step::Clear => {
                let not_drained = self.taken - Dump::parse(&self.drained).samples.len() as u64;
                assert_eq!(profiler.clear(), Ok(not_drained as usize));
                self.start_afresh();
            }
            Step::SetCapacity(pages) => {
                profiler.set_capacity_kib(pages * size_of::<usize>() / 2).unwrap();
            }
        }
        assert_eq!(profiler.status().taken(), self.taken);
    }

    fn start_afresh(&mut self) {
        *self = Self { overwrites: self.overwrites, next_pc: self.next_pc, ..Self::default() };
    }
}

proptest! {
    #![proptest_config(seeded(96))]

    #[test]
    fn behaves_like_a_list(overwrites: bool, steps in steps()) {
        let when_full = if overwrites { WhenFull::Overwrite } else { WhenFull::Refuse };
        let mut memory = Buffer::new(6 * size_of::<usize>());
        let profiler = memory.profiler(Config::new().cpus(CPUS).depth(DEPTH).when_full(when_full));
        let mut model = Model { overwrites, ..Model::default() };
        for step in steps.into_iter().chain([Step::Dump, Step::Finish]) {
            model.step(profiler, step);
        }
    }
}

#[test]
fn jos_s_4096_pcs_fit_in_96_kib_and_make_its_line() {
    static PROFILER: StaticProfiler<96> = StaticProfiler::new();
    PROFILER.init(Config::new().rate(100).stop_after(4096)).unwrap();
    record_pcs(&PROFILER, (0..5000).map(|index| 0x80_0000 + 7 * index));

    let mut line = String::new();
    PROFILER.dump_jos(&mut line).unwrap();
    let pcs: String = (0..4096).map(|index| format!(" {:x}", 0x80_0000 + 7 * index)).collect();
    assert_eq!(line, format!("Profiling samples:{pcs}\n"));
    assert_eq!(PROFILER.status().lost(), 0);
}

#[test]
fn jos_s_line_has_the_ends_of_the_address_range() {
    let profiler = profiler(64, Config::new());
    record_pcs(profiler, [0, 0x10, usize::MAX]);
    let mut line = String::new();
    profiler.dump_jos(&mut line).unwrap();
    assert_eq!(line, format!("Profiling samples: 0 10 {:x}\n", usize::MAX));
    assert_eq!(profiler.dump_jos(&mut failing_after(3)), Err(Error::Write));
}

// Miri would take minutes to make the static.
#[cfg(not(miri))]
#[test]
fn a_static_takes_no_space_in_the_image() {
    const KIB: usize = 256 * 1024;
    static PROFILER: StaticProfiler<KIB> = StaticProfiler::new();
    assert!(!std::hint::black_box(&PROFILER).is_running());
    let image = std::fs::metadata(std::env::current_exe().unwrap()).unwrap();
    assert!(image.len() < KIB as u64 * 1024 / 2, "the test has {} bytes", image.len());
}

#[test]
fn a_mebibyte_holds_8000_stacks_of_ten_frames() {
    let profiler = profiler(1024, Config::new().when_full(WhenFull::Refuse));
    (0..8000).for_each(|pc| profiler.record_stack(Sample::new(pc), [1; 9].as_slice()));
    assert_eq!(profiler.status().lost(), 0);
}

#[test]
fn every_value_of_a_sample_comes_back() {
    let profiler = profiler(128, Config::new().cpus(3));
    let (label, phase) = (profiler.name("request").unwrap(), profiler.name("gc").unwrap());
    let sample = Sample::new(usize::MAX).cpu(2).time(u64::MAX - 1).thread(0).user(5).weight(70);
    let sample = sample.idle(true).masked(true).label(Some(label));
    profiler.record_stack(sample.phase(Some(Phase::flagged(phase))), [3, usize::MAX].as_slice());

    let head = SampleHead {
        pc: usize::MAX as u64,
        flags: Flags::USER | Flags::IDLE | Flags::MASKED,
        time: Some(u64::MAX - 1),
        thread: Some(0),
        cpu: 2,
        program: 5,
        label: label.to_raw() as u64,
        phase: phase.to_raw() as u64,
        count: 1,
        weight: 70,
        ..SampleHead::default()
    };
    assert_eq!(Dump::after(1, profiler).samples, [Stack { head, callers: vec![3, usize::MAX] }]);

    let mut visits = 0;
    let read = profiler.read(&mut [0; 1], |read| {
        assert_eq!((read.pc(), read.cpu(), read.time()), (usize::MAX, 2, Some(u64::MAX - 1)));
        assert_eq!((read.thread(), read.program()), (Some(0.into()), Some(5)));
        assert_eq!((read.label(), read.phase()), (Some(label), Some(phase)));
        assert_eq!((read.count(), read.weight(), read.allocation_size()), (1, Some(70), None));
        assert!(read.is_idle() && read.is_masked() && !read.is_broken() && !read.is_guessed());
        assert!(read.callers() == [3] && read.is_truncated(), "the buffer holds only one");
        visits += 1;
    });
    assert_eq!((read, visits), (Ok(()), 1));
}

#[test]
fn a_sample_that_interrupts_another_is_counted() {
    let profiler = profiler(64, Config::new().cpus(2));
    record_interrupted(profiler, 1, || {
        profiler.record(Sample::new(2));
        profiler.record(Sample::new(3).cpu(1));
    });
    let dump = Dump::after(3, profiler);
    assert_eq!((dump.pcs(), dump.lost_to(Loss::Nested)), (vec![1, 3], 1));
}

#[test]
fn a_cpu_that_was_not_configured_is_counted() {
    let profiler = profiler(64, Config::new().cpus(2));
    for cpu in [2, 1 << 27, usize::MAX] {
        profiler.record(Sample::new(1).cpu(cpu));
    }
    let dump = Dump::after(3, profiler);
    assert_eq!((dump.pcs(), dump.lost_to(Loss::UnknownCpu)), (vec![], 3));
}

#[test]
fn the_deepest_stacks_go_round_the_ring() {
    let profiler = profiler(256, Config::new().depth(2048));
    for pc in 0..40 {
        profiler.record_stack(Sample::new(pc), callers_of(pc, 3000).as_slice());
    }
    let dump = Dump::after(40, profiler);
    assert!(dump.lost_to(Loss::Overwritten) > 0 && dump.pcs().ends_with(&[38, 39]));
    for Stack { head, callers } in dump.samples {
        assert_eq!((head.flags, callers), (Flags::TRUNCATED, callers_of(head.pc as usize, 2047)));
    }
}
