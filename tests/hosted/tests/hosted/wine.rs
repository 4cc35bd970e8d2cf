//! What Wine can show in place of the tests that it leaves out: where it is too slow to give a
//! thread's time to samples, that time is reported.

use crate::harness::{Run, assert_near, list, number, scenario};
use crate::shares::among_a_thousand_threads;

/// Of the threads whose names `is_chosen` accepts.
fn sampled_or_reported(run: &Run, is_chosen: impl Fn(&str) -> bool) -> f64 {
    let info = run.info();
    let threads = list(&info["threads"]).iter();
    threads
        .filter(|thread| is_chosen(thread["name"].as_str().unwrap_or_default()))
        .map(|thread| number(&thread["weight"]) + number(&thread["unsampled_microseconds"]))
        .sum()
}

#[test]
fn the_time_of_a_crowd_of_threads_is_sampled_or_reported() {
    let run = scenario("serial_and_parallel").args(&["8"]).run();
    eprintln!(
        "DATA crowd {} {}",
        sampled_or_reported(&run, |name| name != "main"),
        run.measured("in_parallel")
    );
    assert_near(
        sampled_or_reported(&run, |name| name != "main"),
        run.measured("in_parallel"),
        10.0,
    );
}

#[test]
fn a_thousand_threads_are_found_and_a_busy_one_s_time_is_sampled_or_reported() {
    among_a_thousand_threads("wall");
    let (run, _) = among_a_thousand_threads("cpu");
    eprintln!(
        "DATA 1000 {} {}",
        sampled_or_reported(&run, |name| name == "main"),
        run.measured("main")
    );
    assert_near(sampled_or_reported(&run, |name| name == "main"), run.measured("main"), 5.0);
}
