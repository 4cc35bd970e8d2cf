//! The scheduler's tick, threads' deadlines and sampling, on each CPU's one-shot timer.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use spin::Once;

use crate::arch::{self, TrapFrame};
use crate::{MAX_CPUS, scheduler};

/// The scheduler ticks at every multiple of this on the clock.
pub const TICK: u64 = abi::CLOCK_HZ / 1000;

/// The interrupt that samples.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    /// The ordinary timer, which waits while interrupts are masked.
    Timer,
    /// An NMI on x86_64, an FIQ on aarch64. A riscv64 kernel has nothing of the kind.
    Unmaskable,
}

/// Takes a sample of the interrupted frame, and gives the time until the next.
pub type SampleHook = fn(&TrapFrame) -> u64;

static SAMPLING: Once<(Source, SampleHook)> = Once::new();
static NEXT_TICK: [AtomicU64; MAX_CPUS] = [const { AtomicU64::new(0) }; MAX_CPUS];
/// 0 until the CPU has seen that sampling started.
static NEXT_SAMPLE: [AtomicU64; MAX_CPUS] = [const { AtomicU64::new(0) }; MAX_CPUS];

/// Has `source` call `hook` on every CPU from its next tick on.
pub fn start_sampling(source: Source, hook: SampleHook) {
    assert!(!SAMPLING.is_completed(), "sampling has started already");
    SAMPLING.call_once(|| (source, hook));
}

pub(crate) fn on_interrupt(frame: &TrapFrame) {
    let (cpu, now) = (arch::cpu(), arch::now());
    match (SAMPLING.get(), NEXT_SAMPLE[cpu].load(Relaxed)) {
        (Some((source, _)), 0) => {
            NEXT_SAMPLE[cpu].store(now + TICK, Relaxed);
            if *source == Source::Unmaskable {
                arch::start_unmaskable_timer(now + TICK);
            }
        }
        (Some((Source::Timer, hook)), due) if due <= now => _ = sample(*hook, frame),
        _ => {}
    }
    if NEXT_TICK[cpu].load(Relaxed) <= now {
        NEXT_TICK[cpu].store((now + 1).next_multiple_of(TICK), Relaxed);
        scheduler::next_turn();
    }
}

/// Takes the sample of an NMI or FIQ, and gives the time of the next.
pub fn on_unmaskable_interrupt(frame: &TrapFrame) -> u64 {
    let (_, hook) = SAMPLING.get().expect("only sampling starts that timer");
    sample(*hook, frame)
}

/// Calls the hook, and gives the time of the next sample.
fn sample(hook: SampleHook, frame: &TrapFrame) -> u64 {
    let next = &NEXT_SAMPLE[arch::cpu()];
    let interval = hook(frame);
    // Counting from the last deadline keeps the rate. After a long delay, catching up would
    // take a burst of samples in one place.
    let (on_time, now) = (next.load(Relaxed) + interval, arch::now());
    let due = if (now..=now + interval).contains(&on_time) { on_time } else { now + interval };
    next.store(due, Relaxed);
    due
}

/// Sets this CPU's timer for the next tick, the next sample or `deadline`, whichever is first.
pub(crate) fn arm(deadline: u64) {
    let cpu = arch::cpu();
    let mut first = deadline.min(NEXT_TICK[cpu].load(Relaxed));
    if let (Some((Source::Timer, _)), due @ 1..) = (SAMPLING.get(), NEXT_SAMPLE[cpu].load(Relaxed))
    {
        first = first.min(due);
    }
    arch::set_timer(first);
}
