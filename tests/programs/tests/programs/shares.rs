//! Shares of the whole profile follow what the program measured of itself.

use crate::harness::{Program, Run};

const PARTS: [&str; 3] = ["early", "late", "elsewhere"];

/// Each part's share of the three and of the time that was never sampled.
#[track_caller]
fn assert_shares(run: &Run, points: f64) {
    let (folded, measured) = (run.folded(), PARTS.map(|part| run.measured(part)));
    let functions =
        [["early", "spin_early"], ["late", "spin_late"], ["elsewhere", "read_elsewhere"]];
    let weights =
        functions.map(|[one, other]| (folded.under(&[one]) + folded.under(&[other])) as f64);
    let whole = weights.iter().sum::<f64>() + folded.under(&["[never sampled]"]) as f64;
    let found = weights.map(|weight| 100.0 * weight / whole);
    let expected = measured.map(|time| 100.0 * time / measured.iter().sum::<f64>());
    let agree =
        found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= points);
    assert!(agree, "the profile has {found:.1?}, the program measured {expected:.1?}");
}

fn preloaded() -> Program {
    Program::preloaded("shares", &[])
}

#[test]
fn with_perf_events_long_system_calls_take_their_own_time_only() {
    assert_shares(&preloaded().run("long_calls"), 3.0);
}

#[test]
fn with_perf_events_brief_threads_are_sampled_from_their_start() {
    assert_shares(&preloaded().run("brief_threads"), 5.0);
    assert_shares(&Program::linked("shares", &[]).run("brief_threads"), 5.0);
}

#[test]
fn many_busy_threads_share_few_cores() {
    assert_shares(&preloaded().run("many_busy_threads"), 3.0);
}

#[test]
fn with_perf_events_a_busy_thread_gets_an_idle_one_s_event() {
    let run = preloaded().run("one_among_many");
    assert_shares(&run, 3.0);
    // Its timer alone would give a quarter of its 1000.
    assert!(run.info()["samples"].as_u64().unwrap() > 1100, "{:#}", run.info());
}

#[test]
fn children_that_end_with_exit_or_exec_leave_whole_dumps() {
    assert_shares(&preloaded().run("brief_children"), 3.0);
}

#[test]
fn sampling_goes_on_at_once_after_a_failed_exec_however_late_the_profiler_wakes() {
    let run = Program::preloaded("late_wakeups", &["-rdynamic"]).run("failed_execs");
    run.assert_time(&["failed_execs", "late"], 400_000);
}

#[test]
fn with_perf_events_sampling_does_not_lock_step_with_the_program() {
    assert_shares(&preloaded().run("cycle_of_one_period"), 3.0);
}

#[test]
fn time_without_samples_is_a_row_that_keeps_the_other_shares_true() {
    let run = preloaded().run("cannot_be_sampled");
    let folded = run.folded();
    let share = |frame| 100.0 * folded.under(&[frame]) as f64 / folded.total() as f64;
    assert!(
        (share("early") - 66.7).abs() <= 3.0 && (share("[never sampled]") - 33.3).abs() <= 3.0,
        "{folded:#?}"
    );
}

#[test]
fn blocked_stacks_reach_their_root_with_and_without_frame_pointers() {
    for flag in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        let folded = Program::preloaded("shares", &[flag])
            .with("TICKPROF_CLOCK", "wall")
            .run("waits")
            .folded();
        let whole =
            folded.under(&["_start", "main", "waits"]) + folded.under(&["clone*", "wait_in_turns"]);
        // On a crowded machine, starting and ending may take any time.
        let total =
            folded.total() - folded.under(&["_dl_init"]) - folded.under(&["_start", "exit"]);
        assert!(whole * 100 >= total * 99, "{flag}: {folded:#?}");
        assert!(
            folded.under(&["wait_in_turns", "wait_with_a_variable_frame", "poll"]) > 300_000,
            "{folded:#?}"
        );
    }
}
