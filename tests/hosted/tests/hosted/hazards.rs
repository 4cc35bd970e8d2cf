//! The profiler never hangs, crashes or changes the program.

use crate::harness::{PROFILE, is_windows, number, plugins, runner, scenario};

/// Each of these scenarios stops at a count of samples, so it ends only if sampling keeps working.
#[track_caller]
fn survives(name: &str, arguments: &[String], samples: f64) {
    for clock in ["cpu", "wall"] {
        let info = scenario(name).args(arguments).env("TICKPROF_CLOCK", clock).run().info();
        let (taken, kept) = (number(&info["taken"]), number(&info["samples"]));
        assert!(taken >= samples && kept >= taken / 2.0, "{info:#}");
    }
}

#[test]
fn backtraces_and_caught_panics() {
    survives("backtraces_and_panics", &[], 300.0);
}

#[test]
fn an_allocator_that_aborts_on_re_entry() {
    survives("allocate", &[], 300.0);
}

#[test]
fn threads_libraries_and_subprocesses_come_and_go() {
    // Wine starts its own programs; an emulator has to be named again.
    let runner = if is_windows() { Vec::new() } else { runner() };
    survives("churn", &[plugins().as_slice(), &runner].concat(), 300.0);
}

#[test]
fn exit_while_threads_start() {
    for _ in 0..10 {
        let run = scenario("exit_while_threads_start").end();
        assert_eq!(run.output.status.code(), Some(7), "{:?}", run.output);
        run.assert_whole(PROFILE);
    }
}

#[test]
fn ten_thousand_starts_and_stops() {
    survives("starts_and_stops", &[], 200.0);
}

#[test]
fn one_profiler_after_another() {
    survives("many_profilers", &[], 100.0);
}
