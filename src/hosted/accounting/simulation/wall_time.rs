//! Wall time goes to where a thread waits.

use super::cycle::Cycle;
use super::{DURATION, MICRO, MILLI, ticks};
use crate::hosted::accounting::PcKind::{Program, Wait};
use crate::hosted::accounting::WallAccount;

/// Follows a thread on the wall clock as Linux does, reading it every `interval`. Returns the time
/// of each step that is a wait.
fn waits<const N: usize>(cycle: Cycle<N>, interval: u64) -> [u64; N] {
    let (mut account, mut weights, mut held, mut clock) = (WallAccount::default(), [0; N], 0, 0);
    for now in ticks(interval) {
        let ran = cycle.cpu_at(now) - core::mem::replace(&mut clock, cycle.cpu_at(now));
        let tick = account.advance_beside(now, ran, MILLI);
        if ran == 0 && account.stay() {
            weights[held] += account.take_held(MILLI);
        } else if cycle.pc_kind_at(now) == Wait {
            weights[held] += account.leave(tick, MILLI);
            held = cycle.step_at(now).0;
            weights[held] += account.found_blocked(MILLI);
            account.hold();
        } else {
            weights[held] += account.leave(tick, MILLI);
            account.found_runnable(true, MILLI);
        }
    }
    assert_eq!(account.take_queued(), 0);
    weights
}

#[test]
fn each_wait_has_its_wall_time_and_none_is_lost() {
    let cycles = [[60_000, 10_001, 30_000, 10_001], [3_000, 101, 700, 101], [300, 57, 100, 57]];
    // In the last, a wait that is shorter than a period follows most of the work.
    for [first, work, second, more] in cycles.into_iter().chain([[350, 3, 2_150, 600]]) {
        let steps = [(Wait, first), (Program, work), (Wait, second), (Program, more)];
        let cycle = Cycle(steps.map(|(kind, micros)| (kind, micros * MICRO)));
        let [found_first, 0, found_second, 0] = waits(cycle, MILLI) else {
            panic!("work has waited")
        };
        assert!((found_first + found_second).abs_diff(cycle.spent(Wait, DURATION)) < 10 * MILLI);
        let error = found_first as f64 / (found_first + found_second) as f64
            - first as f64 / (first + second) as f64;
        assert!(error.abs() < 0.02, "{error} for waits of {first} and {second} µs");
    }
}

#[test]
fn time_spent_waiting_for_a_cpu_goes_to_the_next_sample() {
    let mut account = WallAccount::starting_at(MILLI);
    account.advance_beside(4 * MILLI, MILLI, MILLI);
    account.found_runnable(true, MILLI);
    assert_eq!(account.take_queued(), 0);
    account.advance_beside(5 * MILLI, 0, MILLI);
    account.found_runnable(false, MILLI);
    assert_eq!((account.take_queued(), account.pending()), (MILLI, 0));
    // What ticks found no place for is taken for such time too, once it is more than chance.
    account.advance_beside(13 * MILLI, MILLI, MILLI);
    account.found_runnable(true, MILLI);
    assert_eq!(account.take_queued(), 9 * MILLI);
}
