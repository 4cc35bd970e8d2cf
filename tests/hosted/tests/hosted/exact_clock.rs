//! Shares of work so brief that the program needs an exact CPU clock to measure it.

use crate::harness::{assert_mostly, assert_near, number, scenario};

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
fn what_a_thread_does_first_after_waking_has_its_share() {
    let run = scenario("bursts").run();
    run.assert_shares(&run.folded(), ["first_part", "second_part"], 4.0);
}

#[test]
fn time_of_very_brief_threads_is_sampled_or_reported() {
    let run = scenario("short_threads").run();
    let (unsampled, sampled) =
        (number(&run.info()["unsampled_microseconds"]), run.folded().under(&["busy"]) as f64);
    let used = run.measured("threads");
    // Starting and ending a thread takes time that the thread cannot measure.
    assert!(
        (0.9 * used..3.0 * used).contains(&(unsampled + sampled)),
        "{unsampled} + {sampled} of {used}"
    );
}
