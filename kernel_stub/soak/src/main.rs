//! A kernel in which four CPUs sample as fast as they can while each also races the others: one
//! drains, one dumps, one reads and one makes control calls.
//!
//! It panics at the first sample that is torn, repeated or unaccounted for. Options: `interrupts=`
//! (how many samples to take from interrupts), `way=`, `seed=`, and `plant=torn|uncounted`, which
//! plants a fault to show that it is found.

#![no_std]
#![no_main]

extern crate alloc;

mod check;
mod racers;
mod source;

use kernel_stub::heap::Heap;
use kernel_stub::thread::{self, Job, Priority};
use kernel_stub::{arch, options, println, timer};
use tickprof::{Config, StaticProfiler, Store, WhenFull};

use crate::check::Checker;
use crate::source::{Origin, Random, Round};

#[global_allocator]
// SAFETY: this is the only heap.
static HEAP: Heap = unsafe { Heap::new() };

/// Small, so that they are full again and again. Rounds use them by turns.
static PROFILERS: [StaticProfiler<192>; 3] = [const { StaticProfiler::new() }; 3];
const COUNTED: usize = 2;

/// Rounds go through each profiler without pauses, and then with them.
const KINDS_OF_ROUND: usize = 2 * PROFILERS.len();

kernel_stub::entry!(main);

fn main() {
    let goal =
        options::number("interrupts").expect("interrupts= says how many samples to take") as u64;
    let config = Config::new().cpus(kernel_stub::MAX_CPUS).rate(1000).depth(32);
    let configs = [config, config.when_full(WhenFull::Refuse), config.store(Store::Counted)];
    for (profiler, config) in PROFILERS.iter().zip(configs) {
        profiler.init(config).unwrap();
    }
    for (cpu, racer) in (1..).zip(racers::OTHERS) {
        thread::spawn_on(cpu, Priority::Normal, "racer", Job::new(racer)).unwrap();
    }
    timer::start_sampling(
        options::source().expect("way= names an interrupt"),
        source::on_interrupt,
    );

    let per_round = (goal / (2 * KINDS_OF_ROUND) as u64).min(20_000);
    let mut random = Random::seeded();
    let mut totals = Totals::default();
    while source::interrupts() < goal || totals.rounds < KINDS_OF_ROUND {
        let kind = totals.rounds % KINDS_OF_ROUND;
        let round = Round { profiler: kind % PROFILERS.len(), pauses: kind >= PROFILERS.len() };
        run_round(round, per_round, &mut random, &mut totals);
    }
    let Totals { rounds, kept, lost, cleared, exact } = totals;
    let [dumps, reads, controls] = racers::counts();
    println!(
        "rounds={rounds} interrupts={} dumps={dumps} reads={reads} controls={controls}",
        source::interrupts()
    );
    println!(
        "taken={} kept={kept} lost={lost} cleared={cleared} exact={exact}",
        kept + lost + cleared
    );
    println!("checked={}", check::checked());
}

#[derive(Default)]
struct Totals {
    rounds: usize,
    kept: u64,
    lost: u64,
    cleared: u64,
    /// Samples of the rounds in which the kernel's own count had no doubt in it.
    exact: u64,
}

fn run_round(round: Round, interrupts: u64, random: &mut Random, totals: &mut Totals) {
    let profiler = round.profiler();
    let mut drain = Checker::new(round);
    let goal = source::interrupts() + interrupts;
    let before = racers::counts();
    let all_have_raced =
        || racers::counts().into_iter().zip(before).all(|(now, before)| now > before);
    source::begin(round);
    while source::interrupts() < goal || !all_have_raced() {
        source::record(Origin::Thread);
        // Both fail when a `clear` has the profiler.
        _ = match random.below(8) {
            0 => profiler.drain(&mut drain),
            _ => profiler.drain_some(&mut drain, 200 + random.below(2000)),
        };
    }
    let own = source::end();
    profiler.finish(&mut drain).unwrap();

    // The profiler's counts agree with what came out of it, and both with the kernel's own.
    let (kept, (taken, lost)) = (drain.kept(), drain.counts());
    assert_eq!(taken, drain.kept_in_dump() + lost, "the dump's counts do not add up");
    let cleared = racers::take_cleared();
    let accounted = kept + lost + cleared;
    assert!(
        (own.certain..=own.certain + own.doubtful).contains(&accounted),
        "samples went uncounted: {kept} kept, {lost} lost and {cleared} cleared against {own:?} in {round:?}"
    );
    assert!(round.pauses || own.doubtful == 0);

    totals.rounds += 1;
    totals.kept += kept;
    totals.lost += lost;
    totals.cleared += cleared;
    totals.exact += if own.doubtful == 0 { accounted } else { 0 };
    if totals.rounds.is_multiple_of(4 * KINDS_OF_ROUND) {
        println!(
            "{} interrupts after {} s",
            source::interrupts(),
            arch::now() / (1000 * timer::TICK)
        );
    }
}
