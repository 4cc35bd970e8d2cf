//! What the other three CPUs do while the first one drains.

use core::sync::atomic::{AtomicU64, Ordering::Relaxed};

use kernel_stub::{arch, thread};
use tickprof::{Phase, Profiler};

use crate::check::Checker;
use crate::source::{self, Origin, Random, Round};

pub const OTHERS: [fn(); 3] = [|| race(0, dump), || race(1, read), || race(2, control)];

static COUNTS: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];
static CLEARED: AtomicU64 = AtomicU64::new(0);

/// How often each of [`OTHERS`] has had its go.
pub fn counts() -> [u64; 3] {
    COUNTS.each_ref().map(|count| count.load(Relaxed))
}

/// The samples that `clear` has said it forgot, since the last call.
pub fn take_cleared() -> u64 {
    CLEARED.swap(0, Relaxed)
}

fn race(index: usize, action: fn(Round, &mut Random)) {
    let mut random = Random::seeded();
    loop {
        record_some(&mut random);
        source::in_round(Origin::Thread, |round| {
            action(round, &mut random);
            COUNTS[index].fetch_add(1, Relaxed);
        });
        // Leaves the host's cores to the others, and to QEMU's timers.
        thread::sleep_until(arch::now() + random.below(400) as u64);
    }
}

fn record_some(random: &mut Random) {
    (0..random.below(16)).for_each(|_| source::record(Origin::Thread));
}

fn dump(round: Round, _: &mut Random) {
    let mut checker = Checker::new(round);
    round.profiler().dump(&mut checker).unwrap();
    checker.counts();
}

fn read(round: Round, _: &mut Random) {
    let mut checker = Checker::new(round);
    let outcome = round.profiler().read(&mut [0; 32], |sample| {
        let callers = sample.callers().iter().copied();
        checker.sample(
            sample.cpu(),
            sample.thread().unwrap().0,
            sample.pc(),
            callers,
            sample.count(),
        );
    });
    outcome.unwrap();
    assert!(round.profiler().status().percent_full() <= 100);
}

fn control(round: Round, random: &mut Random) {
    let profiler = round.profiler();
    let off_for_a_while = |off: fn(&Profiler), on: fn(&Profiler) -> Result<(), tickprof::Error>| {
        source::switch(|| off(profiler));
        record_some(&mut Random::seeded());
        source::switch(|| on(profiler).unwrap());
    };
    match random.below(64) {
        // It is refused while a drain has the profiler.
        0 => _ = CLEARED.fetch_add(profiler.clear().unwrap_or(0) as u64, Relaxed),
        1..16 if round.pauses => off_for_a_while(Profiler::pause, Profiler::resume),
        16..32 if round.pauses => off_for_a_while(Profiler::stop, Profiler::start),
        // The first profiler is spared the calls that would take it off the shortest path for good.
        32..40 if round.profiler != 0 => {
            profiler.set_rate(500 + random.below(1000) as u32).unwrap()
        }
        40..44 if round.profiler != 0 => {
            profiler.set_phase(tickprof::Name::from_raw(1).map(Phase::dropped));
            record_some(random);
            profiler.set_phase(None);
        }
        _ => {
            // A size that this store cannot take is refused.
            _ = profiler.set_capacity_kib(1 + random.below(profiler.status().max_capacity_kib()));
        }
    }
}
