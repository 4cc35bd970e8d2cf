//! The sampling signal and the CPU timers.

use crate::harness::{PROFILE, assert_mostly, assert_near, list, number, scenario};
use crate::shares::assert_sleep_is_not_charged;

#[test]
fn a_worker_pinned_to_one_cpu_is_not_charged_for_its_sleep() {
    assert_sleep_is_not_charged(&scenario("pinned_sleeper").run());
}

fn kernel_tick_seconds() -> f64 {
    let mut tick = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `tick` is valid to write.
    unsafe { libc::clock_getres(libc::CLOCK_MONOTONIC_COARSE, &mut tick) };
    tick.tv_nsec as f64 / 1e9
}

#[test]
fn a_thread_that_blocks_signals_is_lost_and_the_others_are_not() {
    let run = scenario("blocks_signals").run();
    let (info, folded) = (run.info(), run.folded());
    let blocking = list(&info["threads"]).iter().filter(|thread| thread["name"] == "blocking");
    assert_near(
        blocking.map(|thread| number(&thread["unsampled_microseconds"])).sum(),
        1.6e6,
        15.0,
    );
    let period = if info["source"] == "events" { 0.001 } else { kernel_tick_seconds() };
    assert_near(number(&info["lost_by_reason"]["unanswered"]), 1.6 / period, 15.0);
    assert_near(folded.under(&["beside_the_one"]) as f64, 1.6e6, 10.0);
    assert_eq!(folded.under(&["with_signals_blocked"]), 0);
    // The rate depends on how crowded the machine is, so it is held against the same run's.
    assert!(run.samples_under("beside_the_one") > run.samples_under("beside_the_other") / 2.0);
}

#[test]
fn a_handler_that_was_there_gets_its_own_signals_and_none_of_ours() {
    for (name, signal) in [("", libc::SIGURG), ("SIGPROF", libc::SIGPROF), ("40", 40)] {
        let run = scenario("earlier_handler")
            .args(&[signal.to_string()])
            .env("TICKPROF_SIGNAL", name)
            .run();
        assert_eq!(run.measured("handled"), 20.0);
        assert_near(run.folded().under(&["busy"]) as f64, 400_000.0, 20.0);
    }
    let refused = scenario("tries_to_start").env("TICKPROF_SIGNAL", "KILL").end().output.stderr;
    assert!(refused.contains("TICKPROF_SIGNAL") && refused.contains("URG"), "{refused}");
}

#[test]
fn sampling_goes_on_behind_a_handler_that_comes_later() {
    for name in ["", "URG"] {
        let run = scenario("later_handler").env("TICKPROF_SIGNAL", name).run();
        assert_eq!(run.measured("handled_later"), 20.0);
        assert_near(run.folded().under(&["after_the_handler"]) as f64, 300_000.0, 20.0);
    }
}

#[test]
fn no_signal_but_the_sampling_one_is_touched() {
    scenario("untouched_signals").run();
}

#[test]
fn no_call_is_interrupted() {
    for source in ["timers", "auto"] {
        let run = scenario("short_polls").env("TICKPROF_SOURCE", source).run();
        assert_eq!(run.measured("interruptions"), 0.0);
    }
}

#[test]
fn a_signal_that_comes_right_behind_ours_decides_whether_a_call_is_restarted() {
    let once = "read: EINTR, restarted\nwrite: EINTR, restarted\nfutex: EINTR, restarted\n\
                waitpid: EINTR, restarted\n";
    // Without the profiler, and with it.
    assert_eq!(scenario("two_signals_in_a_call").run().output.stdout, once.repeat(2));
}

#[test]
fn the_profiler_thread_s_signals_give_true_shares() {
    let with_signals = |name| scenario(name).env("TICKPROF_SOURCE", "signals").run();
    let run = with_signals("three_shares");
    run.assert_shares(&run.folded(), ["work_60", "work_30", "work_10"], 2.0);
    assert_eq!(run.info()["source"], "signals");
    assert_sleep_is_not_charged(&with_signals("sleeper"));
}

#[test]
fn the_profiler_thread_s_signals_give_a_snapshot() {
    let run = scenario("stuck_threads").env("TICKPROF_SOURCE", "signals").run();
    assert!(run.json("snapshots", PROFILE).to_string().contains("stuck_here"));
}

#[test]
fn time_in_system_calls_counts() {
    let run = scenario("system_calls").run();
    run.assert_shares(&run.folded(), ["in_kernel_mode", "in_user_mode"], 4.0);
}

#[test]
fn coroutines_and_signal_stacks_never_fault() {
    let folded = scenario("foreign_stacks").run().folded();
    assert!(folded.under(&["on_coroutine", "spin"]) * 5 > folded.sampled(), "{folded:#?}");
    // Half of these are on the thread's own stack, and lead back to what the signal interrupted.
    assert_mostly(&folded, &["in_handler"], &["round", "in_handler"], 35);
}

#[test]
fn a_full_disk_gets_one_message_and_the_program_goes_on() {
    let run = scenario("plain").env("TICKPROF_OUT", "/dev/full").end();
    let message = &run.output.stderr;
    assert!(
        run.output.status.success() && message.lines().count() == 1 && message.contains("No space"),
        "{:?}",
        run.output
    );
}

#[test]
fn a_stopped_or_paused_profiler_does_not_wake_up() {
    scenario("asleep_while_stopped").run();
}

#[test]
fn a_child_forked_while_the_loader_is_in_use_does_not_hang() {
    scenario("forks_in_the_loader").run();
}

#[test]
fn a_thread_that_waits_for_signals_is_sampled_and_not_handed_ours() {
    let folded = scenario("awaits_signals").run().folded();
    assert_near(folded.under(&["awaits_signals", "sigtimedwait"]) as f64, 500_000.0, 20.0);
}

#[test]
fn a_program_with_one_thread_gets_the_descriptors_that_it_would_have() {
    scenario("counts_on_descriptors").run();
}

#[test]
fn a_closed_pipe_does_not_end_the_program() {
    let run = scenario("flushes_to_a_closed_pipe").end();
    assert!(run.output.status.success() && run.output.stderr.contains("pipe"), "{:?}", run.output);
}
