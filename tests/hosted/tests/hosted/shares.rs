//! Shares follow what the program measured of itself.

use crate::harness::{Run, assert_mostly, assert_near, is_windows, list, number, scenario};

/// The time of the threads called `name`. Wine ignores the profiler thread's priority and makes each
/// look slow, so where threads crowd, part of their time is only reported as never sampled.
fn sampled_or_not(run: &Run, name: &str) -> f64 {
    let info = run.info();
    let threads = list(&info["threads"]).iter().filter(|thread| thread["name"] == name);
    threads
        .map(|thread| number(&thread["weight"]) + number(&thread["unsampled_microseconds"]))
        .sum()
}

#[test]
fn shares_and_their_sum_follow_cpu_time() {
    let run = scenario("three_shares").run();
    let (folded, names) = (run.folded(), ["work_60", "work_30", "work_10"]);
    run.assert_shares(&folded, names, 2.0);
    assert_near(folded.sampled() as f64, names.iter().map(|name| run.measured(name)).sum(), 10.0);
    assert_mostly(&folded, &["work_60"], &["main", "three_shares", "work_60", "spin"], 99);
    assert_eq!(run.info()["samples"], 5000);
}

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
        if cfg!(feature = "wine") {
            assert_near(sampled_or_not(&run, "parallel"), run.measured("in_parallel"), 20.0);
            assert!(run.folded().shares(["in_series", "in_parallel"])[1] > 20.0);
        } else {
            run.assert_shares(&run.folded(), ["in_series", "in_parallel"], 3.0);
        }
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

#[test]
fn what_a_thread_does_first_after_waking_has_its_share() {
    let run = scenario("bursts").run();
    if is_windows() {
        // Its thread times are too coarse to measure the parts, which do a fifth and the rest of the work.
        assert_near(run.folded().shares(["first_part", "second_part"])[0], 20.0, 35.0);
    } else {
        run.assert_shares(&run.folded(), ["first_part", "second_part"], 4.0);
    }
}

#[test]
fn a_thousand_threads_are_found_and_keep_their_names() {
    for clock in ["cpu", "wall"] {
        let run = scenario("thousand_threads").env("TICKPROF_CLOCK", clock).run();
        assert_eq!(run.measured("answered"), 1000.0);
        let info = run.info();
        let is_idler = |thread: &&serde_json::Value| {
            thread["name"].as_str().is_some_and(|name| name.starts_with("idler-"))
        };
        let idlers: Vec<_> = list(&info["threads"]).iter().filter(is_idler).collect();
        assert_eq!(idlers.len(), 1000, "on the {clock} clock");
        if clock == "wall" {
            // Under Wine, suspending each of them once can take longer than the scenario runs.
            let least = if cfg!(feature = "wine") { 10 } else { 1000 };
            let sampled = idlers.iter().filter(|thread| number(&thread["samples"]) > 0.0).count();
            assert!(sampled >= least, "{sampled} of the idle threads have samples");
        } else if cfg!(feature = "wine") {
            assert!(sampled_or_not(&run, "main") > 1_500_000.0, "{info:#}");
        } else {
            assert_near(run.folded().under(&["busy"]) as f64, 1_700_000.0, 15.0);
        }
    }
}

#[test]
fn time_of_very_brief_threads_is_sampled_or_reported() {
    let run = scenario("short_threads").run();
    let (unsampled, sampled) =
        (number(&run.info()["unsampled_microseconds"]), run.folded().under(&["busy"]) as f64);
    let used = run.measured("threads");
    // Starting and ending a thread takes time that the thread cannot measure.
    let most = if crate::harness::is_windows() { 15.0 } else { 3.0 };
    assert!(
        (0.9 * used..most * used).contains(&(unsampled + sampled)),
        "{unsampled} + {sampled} of {used}"
    );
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
