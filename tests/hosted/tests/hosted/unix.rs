//! Signals, `fork` and descriptors.

use std::os::unix::process::ExitStatusExt;

use crate::endings::assert_cut_short;
use crate::harness::{PROFILE, assert_near, scenario};

#[test]
fn a_poll_is_never_interrupted_and_shows_only_on_the_wall_clock() {
    let cpu = scenario("retried_poll").run();
    assert!(
        cpu.measured("interruptions") == 0.0 && cpu.folded().under(&["poll_in_full"]) < 20_000,
        "{:?}",
        cpu.output
    );
    let wall = scenario("retried_poll").env("TICKPROF_CLOCK", "wall").run();
    assert!(wall.measured("interruptions") == 0.0, "{:?}", wall.output);
    assert!(wall.folded().under(&["retried_poll", "poll_in_full"]) > 1_400_000);
}

#[test]
fn a_killed_program_loses_under_a_second() {
    for signal in [libc::SIGKILL, libc::SIGTERM] {
        let run = scenario("killed_by").args(&[&signal.to_string(), "1500"]).end();
        assert_eq!(run.output.status.signal(), Some(signal));
        assert_cut_short(&run, 1_500_000.0);
    }
}

#[test]
fn a_last_flush_keeps_the_exit_status() {
    for (name, signal) in
        [("killed_by", libc::SIGINT), ("killed_by", libc::SIGTERM), ("crash", libc::SIGSEGV)]
    {
        let run = scenario(name)
            .args(&[&signal.to_string(), "300"])
            .env("TICKPROF_FLUSH_ON_SIGNALS", "1")
            .end();
        assert_eq!(run.output.status.signal(), Some(signal), "{:?}", run.output);
        run.assert_whole(PROFILE);
    }
}

#[test]
fn a_forked_child_never_hangs_and_never_writes_into_its_parents_dump() {
    let run = scenario("forks").run();
    assert_eq!(run.files(), [PROFILE]);
    assert!(run.folded().under(&["in_child"]) == 0 && run.folded().under(&["in_parent"]) > 0);
}

#[test]
fn a_forked_child_can_profile_into_its_own_file() {
    let run = scenario("forks_and_profiles").run();
    let own = format!("out.{}.tickprof", run.measured("child"));
    assert_eq!(run.files(), [&own, PROFILE]);
    run.assert_whole(&own);
    let (parent, child) = (run.folded(), run.folded_with(&own, &[]));
    assert!(parent.under(&["in_child"]) == 0 && parent.under(&["in_parent"]) > 0);
    assert!(child.under(&["in_parent"]) == 0 && child.under(&["in_child"]) > 0);
}

#[test]
fn a_program_that_replaces_descriptors_is_not_written_to() {
    let run = scenario("closes_descriptors").run();
    assert_eq!(std::fs::read_to_string(run.path("own.txt")).unwrap(), "");
    assert_near(run.folded().under(&["busy"]) as f64, 600_000.0, 20.0);
}

#[test]
fn the_profilers_threads_do_not_keep_the_process_alive() {
    for state in ["sampling", "stopped"] {
        let folded = scenario("main_thread_exits").args(&[state]).run().folded();
        assert!(folded.under(&["main_thread_exits", "busy", "spin"]) > 0, "{state}");
    }
}
