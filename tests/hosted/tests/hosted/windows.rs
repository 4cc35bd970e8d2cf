//! Windows's own ways to end, fibers and other stacks.

use std::time::Duration;

use crate::endings::assert_cut_short;
use crate::harness::{PROFILE, assert_mostly, scenario};

#[test]
fn the_c_runtimes_exit_ctrl_c_and_a_fault_leave_a_whole_dump_and_the_same_status() {
    for (way, flush) in [("c-exit", "0"), ("ctrl-c", "0"), ("ctrl-c", "1"), ("fault", "1")] {
        let status = scenario("ends_by").args(&[way, "unprofiled"]).end().output.status;
        let run = scenario("ends_by").args(&[way]).env("TICKPROF_FLUSH_ON_SIGNALS", flush).end();
        assert!(
            run.output.status == status && status.code() != Some(99),
            "{way}: {:?}",
            run.output
        );
        run.assert_whole(PROFILE);
    }
}

#[test]
fn a_program_that_handles_ctrl_c_is_profiled_on() {
    let run = scenario("ends_by").args(&["handled"]).env("TICKPROF_FLUSH_ON_SIGNALS", "1").run();
    assert_eq!(run.measured("running"), 1.0);
}

#[test]
fn a_terminated_program_loses_under_a_second() {
    let run = scenario("ends_by").args(&["termination"]).end();
    assert_eq!(run.output.status.code(), Some(9));
    assert_cut_short(&run, 2_000_000.0);
}

#[test]
fn a_program_that_terminates_itself_is_not_left_suspended() {
    for _ in 0..20 {
        let run = scenario("terminate_soon").end_within(Duration::from_secs(60));
        assert_eq!(run.output.status.code(), Some(9), "{:?}", run.output);
    }
}

#[test]
fn exiting_does_not_wait_for_locks_of_threads_that_it_kills() {
    for _ in 0..5 {
        let run = scenario("exit_with_the_heap_busy").end();
        assert_eq!(run.output.status.code(), Some(7), "{:?}", run.output);
        run.assert_whole(PROFILE);
    }
}

#[test]
fn the_profilers_threads_neither_keep_the_process_alive_nor_change_its_status() {
    for state in ["sampling", "stopped"] {
        let run = scenario("main_thread_exits").args(&[state]).end();
        assert_eq!(run.output.status.code(), Some(6), "{state}: {:?}", run.output);
        run.assert_whole(PROFILE);
        assert!(run.folded().under(&["busy"]) > 0, "{state}");
    }
}

#[test]
fn a_fibers_stack_is_whole() {
    assert_mostly(
        &scenario("fibers").run().folded(),
        &["on_fiber"],
        &["fiber_main", "on_fiber"],
        100,
    );
}

#[test]
fn a_stack_that_the_system_does_not_know_never_faults() {
    assert_mostly(&scenario("foreign_stacks").run().folded(), &[], &["spin_on"], 90);
}

#[test]
fn a_blocked_read_is_charged_on_the_wall_clock_only() {
    let cpu = scenario("blocked_read").run().folded();
    assert!(cpu.under(&["read_until_closed"]) * 10 < cpu.sampled(), "{cpu:#?}");
    let wall = scenario("blocked_read").env("TICKPROF_CLOCK", "wall").run().folded();
    assert!(wall.under(&["read_until_closed"]) > 100_000, "{wall:#?}");
}
