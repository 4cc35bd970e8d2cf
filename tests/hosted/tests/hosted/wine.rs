//! What Wine can show in place of the tests that it leaves out: where it is too slow to give a
//! thread's time to samples, that time is reported. And the code that reads memory on Windows, which
//! the profiler avoids under Wine because it is slow there.

use serde_json::Value;
use testkit::Folded;

use crate::c_code::{assert_chain, c_library};
use crate::harness::{assert_mostly, assert_near, list, number, scenario};

/// Of the whole program, or of one thread.
fn sampled_or_reported(info: &Value) -> f64 {
    number(&info["weight"]) + number(&info["unsampled_microseconds"])
}

#[test]
fn the_time_of_a_crowd_of_threads_is_sampled_or_reported() {
    let run = scenario("crowd").run();
    // What a thread uses after its clock was last read is known only for the whole program.
    let used = run.measured("threads");
    assert_near(sampled_or_reported(&run.info()), used, 5.0);
}

#[test]
fn the_time_of_one_busy_thread_among_many_idle_ones_is_sampled_or_reported() {
    let run = scenario("idle_threads").args(&["250"]).run();
    let info = run.info();
    let main = list(&info["threads"]).iter().find(|thread| thread["name"] == "main");
    assert_near(sampled_or_reported(main.unwrap()), run.measured("main"), 5.0);
}

#[track_caller]
fn as_on_windows(arguments: &[&str]) -> Folded {
    let run = scenario("as_on_windows").args(arguments).run();
    // For each sample, the top of the stack and the stack itself.
    assert!(run.measured("reads") >= 2.0 * number(&run.info()["samples"]), "{:?}", run.output);
    run.folded()
}

#[test]
fn stacks_are_whole_when_the_kernel_reads_them_as_on_windows() {
    let deep = as_on_windows(&["deep_stack", "300", "64"]);
    assert_mostly(&deep, &["spin"], &["main", "deep_stack", "descend", "spin"], 100);
    let cut = as_on_windows(&["deep_stack", "3000", "4"]);
    assert_mostly(&cut, &["spin"], &["[truncated]", "descend", "spin"], 100);
    assert_mostly(&as_on_windows(&["fibers"]), &["on_fiber"], &["fiber_main", "on_fiber"], 100);
}

#[test]
fn a_library_is_unwound_when_the_kernel_reads_it_as_on_windows() {
    let folded =
        as_on_windows(&["c_functions", &c_library("epilogues.s", ""), "repeats_tail_call"]);
    assert_chain(&folded, &["repeats_tail_call", "leaves_by_register"]);
}
