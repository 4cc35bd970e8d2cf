//! What Wine can show in place of the tests that it leaves out: where it is too slow to give a
//! thread's time to samples, that time is reported.

use serde_json::Value;

use crate::harness::{assert_near, list, number, scenario};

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
    let run = scenario("thousand_threads").run();
    let info = run.info();
    let main = list(&info["threads"]).iter().find(|thread| thread["name"] == "main");
    assert_near(sampled_or_reported(main.unwrap()), run.measured("main"), 5.0);
}
