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
        account.advance(now, ran);
        if ran == 0 && account.stay() {
            weights[held] += account.take_held(MILLI);
        } else if cycle.pc_kind_at(now) == Wait {
            weights[held] += account.leave(MILLI, MILLI);
            held = cycle.step_at(now).0;
            weights[held] += account.pending();
            account.hold();
        } else {
            weights[held] += account.leave(0, MILLI);
            account.found_runnable(true, MILLI);
        }
    }
    assert_eq!(account.take_queued(), 0);
    weights
}

#[test]
fn each_wait_has_its_wall_time_and_none_is_lost() {
    for (first, second, work) in [(60_000, 30_000, 10_001), (3_000, 700, 101), (300, 100, 57)] {
        let work = (Program, work * MICRO);
        let cycle = Cycle([(Wait, first * MICRO), work, (Wait, second * MICRO), work]);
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
    account.advance(4 * MILLI, MILLI);
    account.found_runnable(true, MILLI);
    assert_eq!(account.take_queued(), 0);
    account.advance(5 * MILLI, 0);
    account.found_runnable(false, MILLI);
    assert_eq!((account.take_queued(), account.pending()), (3 * MILLI, 0));
}
