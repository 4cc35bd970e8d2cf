//! Taking samples that can be checked, and counting them apart from the profiler.

use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicU64, AtomicUsize};

use kernel_stub::arch::{self, TrapFrame};
use kernel_stub::{MAX_CPUS, options, thread, timer};
use tickprof::{Frames, Profiler, Sample};

use crate::{COUNTED, PROFILERS};

#[derive(Clone, Copy, Debug)]
pub struct Round {
    pub profiler: usize,
    /// Whether the profiler is paused and stopped now and then.
    pub pauses: bool,
}

impl Round {
    pub fn profiler(self) -> &'static Profiler {
        &PROFILERS[self.profiler]
    }
}

/// Threads record too, so that interrupts land inside `record`.
#[derive(Clone, Copy)]
pub enum Origin {
    Interrupt,
    Thread,
}

/// The calls to `record` in a round that the profiler must have counted, and those that raced a
/// pause or a stop and may go either way.
#[derive(Debug)]
pub struct OwnCount {
    pub certain: u64,
    pub doubtful: u64,
}

/// What one origin on one CPU keeps. Nothing else writes to it during a round.
#[repr(align(64))]
struct Counters {
    serial: AtomicUsize,
    certain: AtomicU64,
    doubtful: AtomicU64,
    /// How deep it is in `in_round`.
    inside: AtomicUsize,
}

static COUNTERS: [[Counters; 2]; MAX_CPUS] = [const { [const { Counters::new() }; 2] }; MAX_CPUS];

impl Counters {
    const fn new() -> Self {
        let (serial, inside) = (AtomicUsize::new(0), AtomicUsize::new(0));
        Self { serial, inside, certain: AtomicU64::new(0), doubtful: AtomicU64::new(0) }
    }
}

/// 0 between rounds.
static ROUND: AtomicUsize = AtomicUsize::new(0);

/// Counts through on, turning off, off and turning on.
static SWITCH: AtomicUsize = AtomicUsize::new(0);
const ON: usize = 0;
const OFF: usize = 2;

pub fn begin(round: Round) {
    ROUND.store((round.profiler + 1) << 1 | usize::from(round.pauses), SeqCst);
}

/// Returns once nobody is using the round's profiler.
pub fn end() -> OwnCount {
    ROUND.store(0, SeqCst);
    let all = COUNTERS.as_flattened();
    for counters in all {
        while counters.inside.load(SeqCst) != 0 {
            thread::sleep_until(arch::now() + timer::TICK);
        }
    }
    OwnCount {
        certain: all.iter().map(|counters| counters.certain.swap(0, SeqCst)).sum(),
        doubtful: all.iter().map(|counters| counters.doubtful.swap(0, SeqCst)).sum(),
    }
}

/// Runs `action` if a round is on, which then cannot end before `action` has.
pub fn in_round(origin: Origin, action: impl FnOnce(Round)) {
    let inside = &COUNTERS[arch::cpu()][origin as usize].inside;
    if ROUND.load(Relaxed) != 0 {
        inside.fetch_add(1, SeqCst);
        if let code @ 1.. = ROUND.load(SeqCst) {
            action(Round { profiler: (code >> 1) - 1, pauses: code & 1 != 0 });
        }
        inside.fetch_sub(1, SeqCst);
    }
}

/// Wraps a call that turns sampling off if it is on, or on if it is off.
pub fn switch(call: impl FnOnce()) {
    SWITCH.fetch_add(1, SeqCst);
    call();
    SWITCH.fetch_add(1, SeqCst);
}

/// The samples that interrupts have offered during rounds.
pub fn interrupts() -> u64 {
    COUNTERS
        .iter()
        .map(|origins| origins[Origin::Interrupt as usize].serial.load(Relaxed) as u64)
        .sum()
}

/// QEMU's timers bring only a thousand interrupts a second on a busy host, so they come in bursts
/// that are due at once. The interrupted code then gets as long as the burst took.
pub fn on_interrupt(_: &TrapFrame) -> u64 {
    const BURST: usize = 32;
    static IN_BURST: [AtomicUsize; MAX_CPUS] = [const { AtomicUsize::new(0) }; MAX_CPUS];
    static BURST_START: [AtomicU64; MAX_CPUS] = [const { AtomicU64::new(0) }; MAX_CPUS];
    record(Origin::Interrupt);
    let (cpu, now) = (arch::cpu(), arch::now());
    match IN_BURST[cpu].fetch_add(1, Relaxed) % BURST {
        0 => BURST_START[cpu].store(now, Relaxed),
        place if place == BURST - 1 => {
            return (now - BURST_START[cpu].load(Relaxed)).clamp(100, timer::TICK);
        }
        _ => {}
    }
    0
}

pub fn record(origin: Origin) {
    in_round(origin, |round| {
        let cpu = arch::cpu();
        let counters = &COUNTERS[cpu][origin as usize];
        let serial = counters.serial.fetch_add(1, Relaxed);
        // Counted stacks have to repeat.
        let number = if round.profiler == COUNTED { serial % 97 } else { serial };
        let identity = number << 1 | origin as usize;
        let is_planted = |fault| serial % 128 == 100 && options::text("plant") == Some(fault);
        let stack_of = identity + usize::from(is_planted("torn"));

        let before = SWITCH.load(SeqCst);
        if !is_planted("uncounted") {
            let sample = Sample::new(pc(cpu, identity)).cpu(cpu).thread(identity);
            round.profiler().record_stack(sample, |frames: &mut Frames| {
                _ = callers(cpu, stack_of).all(|caller| frames.push(caller));
            });
        }
        match (before == SWITCH.load(SeqCst)).then_some(before % 4) {
            Some(ON) => _ = counters.certain.fetch_add(1, Relaxed),
            Some(OFF) => {}
            _ => _ = counters.doubtful.fetch_add(1, Relaxed),
        }
    });
}

/// Every word of a sample follows from its CPU and its identity, which travels as its thread.
pub fn pc(cpu: usize, identity: usize) -> usize {
    0x10_0000 + (scramble(identity * MAX_CPUS + cpu) & 0xf_ffff)
}

pub fn callers(cpu: usize, identity: usize) -> impl Iterator<Item = usize> {
    let pc = pc(cpu, identity);
    (1..=pc % 12).map(move |depth| pc + depth * (pc % 31 + 1))
}

fn scramble(value: usize) -> usize {
    value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

pub struct Random(usize);

impl Random {
    pub fn seeded() -> Self {
        Self(options::number("seed").unwrap_or(0) * MAX_CPUS + arch::cpu())
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        scramble(self.0) % limit
    }
}
