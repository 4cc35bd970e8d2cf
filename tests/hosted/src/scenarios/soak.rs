//! Sampling flat out while everything else races it, checking every sample as it is written.
//!
//! Each worker has its own label, and allocates `SIZE + depth` bytes `depth` calls deep. So a sample
//! that was torn, or mixed with another, contradicts itself.

use std::collections::HashMap;
use std::hint::black_box;
use std::io::{self, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, RwLock};
use std::thread;
use std::time::Duration;

use tickprof::format::{self, Flags, Record, Sample};
use tickprof::hosted::{self, Builder, Clock};
use tickprof::{Code, Store, WhenFull};

use super::hazards::beside;
use super::stacks::run_plugin;
use super::{Outcome, scenarios};
use crate::work::{join, named, spin};

scenarios!(soak);

/// Over the interval, so that every one is sampled; and no other allocation is as large.
const SIZE: usize = 1 << 31;
const MAX_DEPTH: usize = 24;
const SAMPLES_PER_PROFILER: u64 = 20_000;

/// Reads a dump as it is written.
#[derive(Default)]
struct Checker {
    labels: HashMap<u64, u64>,
    frames_at_depth_0: Option<usize>,
    /// For time, and for allocations.
    kept: [u64; 2],
    taken: [u64; 2],
    lost: [u64; 2],
    /// Samples of the workers' allocations, and of all others.
    allocations: [u64; 2],
    lines: u64,
    is_whole: bool,
}

impl Checker {
    fn read(&mut self, text: &[u8]) {
        for (_, line) in format::lines(text) {
            let line = line.expect("no line is damaged");
            assert_eq!(line.sequence, self.lines);
            self.lines += 1;
            let read = line.records(|record| match record {
                Record::Sample(sample) => self.check(sample),
                Record::Counts(counts) => {
                    self.taken[counts.stream as usize] = counts.taken;
                    self.lost[counts.stream as usize] = counts.lost.iter().sum();
                }
                Record::End(_) => self.is_whole = true,
                _ => {}
            });
            read.expect("no record is malformed");
        }
    }

    fn check(&mut self, Sample { head, callers }: Sample<'_>) {
        let is_allocation = head.flags.contains(Flags::ALLOCATION);
        self.kept[usize::from(is_allocation)] += head.count;
        if head.label != 0 {
            assert_eq!(
                Some(*self.labels.entry(head.label).or_insert(head.thread.unwrap())),
                head.thread,
                "{head:?}"
            );
        }
        let size = head.weight / head.count;
        if is_allocation && size >= SIZE as u64 {
            self.allocations[0] += head.count;
            let base = callers.len() - (size as usize - SIZE);
            assert!(
                head.label != 0 && base == *self.frames_at_depth_0.get_or_insert(base),
                "{head:?} {callers:x?}"
            );
        } else if is_allocation {
            self.allocations[1] += head.count;
        }
    }

    fn assert_adds_up(&self) {
        assert!(self.is_whole);
        assert_eq!(self.taken, [0, 1].map(|stream| self.kept[stream] + self.lost[stream]));
    }
}

#[derive(Clone, Default)]
struct Shared(Arc<Mutex<Checker>>);

impl Write for Shared {
    fn write(&mut self, text: &[u8]) -> io::Result<usize> {
        self.0.lock().expect("every sample so far was sound").read(text);
        Ok(text.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[inline(never)]
fn allocate_at(depth: usize, size: usize) -> u64 {
    if depth == 0 {
        hosted::allocated(size);
        spin(black_box(2000))
    } else {
        black_box(allocate_at(black_box(depth - 1), size)) + 1
    }
}

/// One control call. Whether the profiler runs changes only while no worker is allocating.
fn control(choice: u64, is_running: &RwLock<bool>, in_memory: bool) -> Outcome {
    match choice % 8 {
        0 | 1 => {
            let calls = [
                (hosted::pause as fn() -> _, hosted::resume as fn() -> _),
                (hosted::stop, hosted::start),
            ];
            let (halt, go_on) = calls[choice as usize % 2];
            for (call, runs) in [(halt, false), (go_on, true)] {
                let mut is_running = is_running.write().expect("no worker panics");
                call()?;
                *is_running = runs;
                drop(is_running);
                thread::sleep(Duration::from_micros(choice % 300));
            }
        }
        2 => hosted::set_rate(5000 + (choice % 5000) as u32)?,
        3 => hosted::flush()?,
        4 if in_memory => {
            let dump = Shared::default();
            hosted::dump(dump.clone())?;
            dump.0.lock().expect("every sample was sound").assert_adds_up();
        }
        4 => _ = hosted::status()?,
        5 => _ = hosted::snapshot()?,
        6 => hosted::register_code(Code::new("generated", 0x1000..0x1040))?,
        _ => hosted::mark("meanwhile"),
    }
    Ok(())
}

/// Runs one profiler, and returns how many samples of time and of allocations it took.
fn one_profiler(
    round: u64,
    seed: u64,
    plugins: &[String],
) -> Result<[u64; 2], Box<dyn std::error::Error>> {
    let (out, in_memory) = (Shared::default(), round % 4 >= 2);
    let mut builder = Builder::new().rate(10_000).allocation_interval(1 << 30).writer(out.clone());
    builder = match round % 4 {
        0 => builder.clock(Clock::Cpu),
        1 => builder.clock(Clock::Wall),
        2 => builder.in_memory_kib(256).when_full(WhenFull::Overwrite),
        _ => builder.store(Store::Counted),
    };
    let guard = builder.guard()?;
    let (is_running, allocated) = (RwLock::new(true), AtomicU64::new(0));
    let worker = || {
        hosted::set_label(Some(hosted::name(&format!("{:?}", hosted::current_thread()))));
        let is_running = is_running.read().expect("the controller does not panic");
        (0..MAX_DEPTH).for_each(|depth| _ = black_box(allocate_at(black_box(depth), SIZE + depth)));
        allocated.fetch_add(if *is_running { MAX_DEPTH as u64 } else { 0 }, Relaxed);
    };
    let churn = || {
        join(named("brief", || spin(black_box(20_000))));
        plugins.iter().for_each(|plugin| _ = run_plugin(plugin, 20_000));
        thread::sleep(Duration::from_millis(2));
    };
    beside(&[&worker, &worker, &|| _ = black_box(spin(black_box(100_000))), &churn], || {
        let mut choices =
            (0..).map(|step| spin(64 + step % 64).wrapping_mul((seed + round + step) | 1) >> 32);
        while allocated.load(Relaxed) < SAMPLES_PER_PROFILER {
            control(choices.next().expect("they do not end"), &is_running, in_memory)?;
            thread::sleep(Duration::from_millis(5));
        }
        Outcome::Ok(())
    })?;
    guard.finish()?;
    let checker = out.0.lock().expect("every sample was sound");
    checker.assert_adds_up();
    // Against the workers' own count. Now and then one of the program's real allocations is chosen
    // too, and of those that were lost it is not known whose they were.
    let (allocated, [own, other]) = (allocated.into_inner(), checker.allocations);
    let extra = checker.taken[1].checked_sub(allocated + other);
    assert!(
        own <= allocated && extra.is_some_and(|extra| extra <= checker.lost[1].min(8)),
        "{allocated}: {:?}",
        checker.taken
    );
    Ok(checker.taken)
}

/// The arguments are how many samples to take, a seed, and the plugins.
fn soak(arguments: &[String]) -> Outcome {
    let (samples, seed): (u64, u64) = (arguments[0].parse()?, arguments[1].parse()?);
    let (mut taken, mut round) = ([0; 2], 0);
    while taken[0] + taken[1] < samples || round < 4 {
        let more = one_profiler(round, seed, &arguments[2..])?;
        (taken, round) = ([taken[0] + more[0], taken[1] + more[1]], round + 1);
    }
    println!("of_time={}\nof_allocations={}\nprofilers={round}", taken[0], taken[1]);
    Ok(())
}
