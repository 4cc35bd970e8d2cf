//! Shares follow what the program measured of itself.

use serde_json::Value;

use crate::harness::{Run, assert_near, list, number, scenario};

#[test]
fn two_equal_threads_split_evenly() {
    let run = scenario("two_threads").run();
    run.assert_shares(&run.folded(), ["left", "right"], 3.0);
    assert_near(run.folded().shares(["left", "right"])[0], 50.0, 16.0);
}

#[test]
fn equal_work_weighs_the_same_serial_or_parallel() {
    let cores = std::thread::available_parallelism().unwrap().get();
    for threads in [2, (4 * cores).min(16)] {
        let run = scenario("serial_and_parallel").args(&[threads.to_string()]).run();
        run.assert_shares(&run.folded(), ["in_series", "in_parallel"], 3.0);
    }
}

/// Going to sleep and waking up do take CPU time, and under an emulator a good deal.
pub fn assert_sleep_is_not_charged(run: &Run) {
    let folded = run.folded();
    let found = 100.0 * folded.under(&["asleep"]) as f64 / folded.sampled() as f64;
    let measured = 100.0 * run.measured("asleep") / run.measured("all");
    assert!(
        found < (measured + 5.0).max(10.0),
        "{found:.1}% is in the sleep, which took {measured:.1}%"
    );
}

#[test]
fn a_worker_is_not_charged_for_its_sleep() {
    assert_sleep_is_not_charged(&scenario("sleeper").run());
}

/// The run, and what its profile says of each idle thread. All are found and keep their names.
fn among_a_thousand_threads(clock: &str) -> (Run, Vec<Value>) {
    let run =
        scenario("idle_threads").args(&["1000", "snapshot"]).env("TICKPROF_CLOCK", clock).run();
    assert_eq!(run.measured("answered"), 1000.0);
    let is_idler =
        |thread: &&Value| thread["name"].as_str().is_some_and(|name| name.starts_with("idler-"));
    let idlers: Vec<_> = list(&run.info()["threads"]).iter().filter(is_idler).cloned().collect();
    assert_eq!(idlers.len(), 1000, "on the {clock} clock");
    (run, idlers)
}

#[test]
fn a_busy_thread_among_a_thousand_idle_ones_has_its_time() {
    let (run, _) = among_a_thousand_threads("cpu");
    assert_near(run.folded().under(&["busy"]) as f64, 1_700_000.0, 15.0);
}

#[test]
fn each_of_a_thousand_idle_threads_has_samples_on_the_wall_clock() {
    let (_, idlers) = among_a_thousand_threads("wall");
    assert_eq!(idlers.iter().filter(|thread| number(&thread["samples"]) > 0.0).count(), 1000);
}

#[test]
fn each_stop_that_the_program_counts_is_one_sample() {
    let run = scenario("counted_stops").run();
    assert_eq!(number(&run.info()["samples"]), run.measured("stops"));

    let run = scenario("counted_stops").args(&["in a small ring"]).run();
    let info = run.info();
    let overwritten = number(&info["lost_by_reason"]["overwritten"]);
    assert!(overwritten > 0.0, "{info:#}");
    assert_eq!(number(&info["samples"]) + overwritten, run.measured("stops"), "{info:#}");
}

#[test]
fn the_wall_clock_shows_where_a_thread_waits() {
    let run = scenario("waits").run();
    let (folded, names) =
        (run.folded(), ["wait_in_first_place", "wait_in_second_place", "spin_for"]);
    run.assert_shares(&folded, names, 3.0);
    assert_near(
        folded.under(&["waits"]) as f64,
        names.iter().map(|name| run.measured(name)).sum(),
        2.0,
    );
}
