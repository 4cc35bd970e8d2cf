//! The profiler thread, against the scripted system. The rate is 1000 unless a test sets it.

use tickprof::format::{Clock, State, TakenBy};
use tickprof::{Config, Error, Loss, SysError, ThreadId};

use crate::scripted::*;
use crate::support::Dump;

const OTHER: usize = 2;

fn start() -> Run {
    Run::start(Config::new())
}

fn start_with_other(answer: Answer) -> Run {
    let run = start();
    run.sampler.watch(ThreadId(OTHER)).unwrap();
    answers(OTHER, answer);
    run
}

/// The last tick of a run may fall just after its end.
#[track_caller]
fn assert_about(actual: u64, expected: u64) {
    assert!(actual.abs_diff(expected) <= 1, "{actual} is not about {expected}");
}

fn lost(dump: &Dump) -> u64 {
    dump.lost[0].iter().sum()
}

#[test]
fn the_caller_is_sampled_with_its_stack_thread_and_the_handler_s_time() {
    let dump = start().until(SECOND, 1000);
    assert_about(dump.count_at(MAIN), 1000);
    for (sample, asked) in dump.samples.iter().zip(signal_times(MAIN)) {
        assert_eq!((sample.head.thread, &sample.callers[..]), (Some(1), &[0xca11][..]));
        assert_eq!(sample.head.time.unwrap() >> 13, (asked + 10 * MICRO) >> 13);
    }
    let header = dump.header.unwrap();
    assert_eq!((header.taken_by, header.clock), (TakenBy::ProfilerThread, Clock::Wall));
    assert_eq!((header.rate, header.clock_hz), (1000, SECOND));
    assert_eq!((dump.status.ticks, dump.status.active_micros), (1000, 1_000_000));
}

#[test]
fn deadlines_do_not_drift_however_late_each_wake_up_is() {
    for (rate, lateness) in [(1000, 0), (1000, 300 * MICRO), (100, 4 * MILLI), (3, MILLI)] {
        let run = Run::start(Config::new().rate(rate));
        world(|world| world.lateness = lateness);
        let period = SECOND / u64::from(rate);
        let dump = run.until(5000 * period + lateness, 5000);
        assert_about(dump.count_at(MAIN), 5000);
        for (time, index) in signal_times(MAIN).into_iter().zip(0..) {
            assert_eq!((time - lateness) / period, index, "the n-th tick is in the n-th period");
        }
    }
}

#[test]
fn intervals_are_jittered_so_that_ticks_cover_the_period() {
    start().until(10 * SECOND, 10_000);
    let times = signal_times(MAIN);
    assert!(
        times.windows(2).all(|pair| (MILLI / 2..=3 * MILLI / 2).contains(&(pair[1] - pair[0])))
    );
    for tenth in 0..10 {
        let ticks = times.iter().filter(|&time| time % MILLI * 10 / MILLI == tenth).count();
        assert!(ticks.abs_diff(1000) < 150, "{ticks} of 10,000 in tenth {tenth}");
    }
}

#[test]
fn spurious_and_lost_wake_ups_change_nothing() {
    let run_with = |spurious_after, loses_wakes| {
        let run = start();
        world(|world| (world.spurious_after, world.loses_wakes) = (spurious_after, loses_wakes));
        let dump = run.until(SECOND, 1000);
        (dump.samples, dump.lost, signal_times(MAIN))
    };
    let undisturbed = run_with(None, false);
    assert!(run_with(Some(7 * MICRO), false) == undisturbed);
    assert!(wake_ups_between(0, SECOND) > 100_000);
    assert!(run_with(None, true) == undisturbed);
    assert!(wake_ups_between(0, SECOND) <= 1000);
}

#[test]
fn a_late_answer_counts_for_the_ticks_that_it_waited_and_holds_up_nobody() {
    let dump = start_with_other(Answer::NotBefore(300 * MILLI)).until(SECOND, 2000);
    let late = dump.samples.iter().find(|sample| sample.head.pc == OTHER as u64).unwrap().head;
    assert_eq!((late.count, late.time.unwrap() >> 13), (300, (300 * MILLI) >> 13));
    assert_eq!(signal_times(OTHER).len(), 701, "it has one open request at most");
    assert_eq!((signal_times(MAIN).len(), dump.count_at(OTHER)), (1000, 1000));
}

#[test]
fn a_silent_target_costs_counted_samples_and_is_tried_again_every_second() {
    let dump = start_with_other(Answer::Never).until(3500 * MILLI, 7000);
    assert_eq!(signal_times(OTHER).len(), 4);
    assert_about(dump.count_at(MAIN), 3500);
    assert_about(dump.lost_to(Loss::Unanswered), 3500);
}

#[test]
fn an_answer_after_the_timeout_is_not_counted_twice() {
    let dump = start_with_other(Answer::NotBefore(1500 * MILLI)).until(2 * SECOND, 4000);
    assert_about(dump.lost_to(Loss::Unanswered), 1000);
    assert_about(dump.count_at(OTHER), 1000);
}

#[test]
fn a_dead_target_costs_one_sample_and_frees_its_place() {
    let run = start_with_other(Answer::AtOnce);
    at(100 * MILLI, || answers(OTHER, Answer::Fails(SysError::ThreadGone)));
    let dump = run.until(SECOND, 1101);
    assert_eq!((dump.count_at(OTHER), dump.lost_to(Loss::ThreadGone)), (100, 1));
    assert_eq!((signal_times(OTHER).len(), signal_times(MAIN).len()), (101, 1000));
    (10..13).for_each(|id| run.sampler.watch(ThreadId(id)).unwrap());
    assert_eq!(run.sampler.watch(ThreadId(13)), Err(Error::TooManyThreads));
}

#[test]
fn a_signal_that_fails_is_counted_and_tried_again() {
    let run = start_with_other(Answer::Fails(SysError::Other(11)));
    answers(MAIN, Answer::AtOnce);
    at(100 * MILLI, || answers(OTHER, Answer::AtOnce));
    let dump = run.until(SECOND, 2000);
    assert_eq!((dump.count_at(OTHER), dump.lost_to(Loss::Unanswered)), (900, 100));
}

#[test]
fn unwatching_a_thread_counts_its_open_request() {
    let run = start_with_other(Answer::NotBefore(200 * MILLI));
    at(50 * MILLI, || run.sampler.unwatch(ThreadId(OTHER)));
    let dump = run.until(SECOND, 1050);
    assert_eq!((dump.count_at(OTHER), dump.lost_to(Loss::ThreadGone)), (0, 50));
}

#[test]
fn a_signal_that_was_not_asked_for_records_nothing() {
    let run = start();
    [MAIN, OTHER].into_iter().for_each(handle_signal);
    assert_eq!(run.profiler.status().taken(), 0);
}

#[test]
fn ticks_that_pass_while_the_profiler_thread_cannot_run_are_counted() {
    let run = start();
    answers(MAIN, Answer::AtOnce);
    at(0, || {
        world(|world| world.stall = 200 * MILLI);
        run.profiler.pause();
        run.profiler.resume().unwrap();
    });
    let dump = run.until(SECOND, 1000);
    assert_eq!((dump.lost_to(Loss::Overrun), dump.count_at(MAIN)), (200, 800));
    assert_eq!((dump.status.ticks, dump.status.active_micros), (800, 1_000_000));
}

#[test]
fn shutting_down_ends_a_long_wait_at_once() {
    Run::start(Config::new().rate(1)).until(2 * SECOND + 1, 2);
    assert_eq!(world(|world| world.now), 2 * SECOND + 1);
}

#[test]
fn a_stopped_or_paused_profiler_does_not_wake_up_and_makes_nothing_up_afterwards() {
    for pauses in [false, true] {
        let run = start();
        answers(MAIN, Answer::AtOnce);
        at(SECOND, move || if pauses { run.profiler.pause() } else { run.profiler.stop() });
        at(60 * SECOND, move || {
            if pauses { run.profiler.resume() } else { run.profiler.start() }.unwrap();
        });
        let dump = run.until(61 * SECOND, 2000);
        assert_eq!(wake_ups_between(SECOND, 60 * SECOND), 0);
        assert_eq!((dump.count_at(MAIN), lost(&dump)), (2000, 0));
    }
}

#[test]
fn a_profiler_that_starts_paused_sleeps_until_it_is_enabled() {
    let run = Run::start(Config::new().paused(true));
    at(5 * SECOND, || run.profiler.resume().unwrap());
    run.until(6 * SECOND, 1000);
    assert_eq!(wake_ups_between(0, 5 * SECOND), 0);
}

#[test]
fn a_profiler_that_has_reached_its_limit_sleeps_and_a_late_answer_is_cut_to_fit() {
    let run = Run::start(Config::new().stop_after(100));
    answers(MAIN, Answer::NotBefore(300 * MILLI));
    let dump = run.until(10 * SECOND, 100);
    assert_eq!((dump.count_at(MAIN), dump.status.state), (100, State::StoppedAtLimit));
    assert_eq!(wake_ups_between(302 * MILLI, 10 * SECOND), 0);
}

#[test]
fn a_request_that_is_open_at_a_stop_is_counted_whoever_gets_to_it_first() {
    for target_is_first in [false, true] {
        let run = start();
        answers(MAIN, Answer::NotBefore(SECOND / 2));
        at(100 * MILLI, move || {
            run.profiler.stop();
            if target_is_first {
                handle_signal(MAIN);
            }
        });
        let dump = run.until(SECOND, 100);
        assert_eq!((dump.pcs(), dump.lost_to(Loss::Unanswered)), (vec![], 100));
    }
}

#[test]
fn a_new_rate_holds_at_once_and_weights_keep_the_time_true() {
    let run = Run::start(Config::new().rate(1));
    answers(MAIN, Answer::AtOnce);
    at(2 * SECOND, || run.profiler.set_rate(500).unwrap());
    let samples = run.until(3 * SECOND, 502).samples;
    let weights: Vec<u64> = samples.iter().map(|sample| sample.head.weight).collect();
    assert_eq!(weights, [vec![0; 2], vec![2000; 500]].concat());
}

#[test]
fn a_paused_thread_is_not_signalled() {
    let run = start_with_other(Answer::AtOnce);
    run.profiler.pause_thread(ThreadId(OTHER)).unwrap();
    at(900 * MILLI, || run.profiler.resume_thread(ThreadId(OTHER)).unwrap());
    let dump = run.until(SECOND, 1100);
    assert_eq!((signal_times(OTHER).len(), dump.count_at(OTHER)), (100, 100));
}

#[test]
fn a_snapshot_has_every_target_even_when_it_follows_a_stop() {
    for stops in [false, true] {
        let run = start_with_other(Answer::NotBefore(200 * MILLI));
        at(100 * MILLI, move || {
            if stops {
                run.profiler.stop();
            }
            run.sampler.snapshot().unwrap();
        });
        let dump = run.until(SECOND, if stops { 200 } else { 2000 });
        let threads: Vec<_> =
            dump.snapshots.iter().map(|s| (s.head.thread, s.head.count)).collect();
        assert_eq!(threads, [(Some(1), 1), (Some(2), 1)]);
    }
}

#[test]
fn a_second_init_is_an_error_and_starts_no_second_thread() {
    let run = start();
    assert_eq!(run.sampler.init(Config::new()), Err(Error::AlreadyInitialized));
    assert_eq!(world(|world| (world.threads.len(), world.exit_hooks.len())), (1, 1));
}

#[test]
fn a_failed_init_leaves_nothing_behind() {
    for (cpus, at_exit_fails, spawn_fails, message) in [
        (0, false, false, "cpus must be from 1 to 4096"),
        (1, true, false, "could not set the exit hook: system error 12"),
        (1, false, true, "could not start the profiler thread: system error 11"),
    ] {
        let run = Run::new();
        world(|world| (world.at_exit_fails, world.spawn_fails) = (at_exit_fails, spawn_fails));
        assert_eq!(run.sampler.init(Config::new().cpus(cpus)).unwrap_err().to_string(), message);
        world(|world| world.exit_hooks.clone()).into_iter().for_each(|hook| hook.run());
        assert!(world(|world| world.threads.is_empty() && world.dumps_at_exit.is_empty()));
        assert_eq!(run.profiler.start(), Err(Error::NotInitialized));
        (10..14).for_each(|id| run.sampler.watch(ThreadId(id)).unwrap());
        (10..14).for_each(|id| run.sampler.unwatch(ThreadId(id)));

        world(|world| (world.at_exit_fails, world.spawn_fails) = (false, false));
        run.sampler.init(Config::new()).unwrap();
        run.until(SECOND, 1000);
        assert_eq!(world(|world| world.exit_hooks.len()), 1);
    }
}

#[test]
fn the_exit_hook_stops_the_thread_and_dumps_with_exact_counts() {
    let run = start_with_other(Answer::Never);
    at(100 * MILLI, || world(|world| world.exit_hooks[0]).run());
    run.until(SECOND, 200);
    let [dump] = world(|world| std::mem::take(&mut world.dumps_at_exit)).try_into().unwrap();
    assert_eq!((dump.taken[0], dump.status.state), (200, State::Stopped));
    assert_eq!(world(|world| world.now), 100 * MILLI);
}
