//! Controls do what they say, while sampling runs.

use std::sync::LazyLock;

use crate::harness::{PROFILE, Run, assert_mostly, assert_near, list, number, scenario};

fn marks(run: &Run) -> Vec<String> {
    let events = run.json("events", PROFILE);
    let marks = list(&events["events"]).iter().filter(|event| event["kind"] == "mark");
    marks.map(|mark| mark["text"].as_str().unwrap().to_string()).collect()
}

#[test]
fn nothing_is_kept_of_a_pause_a_stop_or_what_was_cleared() {
    let run = scenario("pauses").run();
    let (folded, info) = (run.folded(), run.info());
    assert_eq!(folded.under(&["unwanted"]) + folded.under(&["cleared"]), 0);
    assert_near(folded.under(&["wanted"]) as f64, run.measured("wanted"), 20.0);
    assert_eq!(marks(&run), ["wanted"]);
    assert!(
        list(&info["dumps"]).len() == 1 && number(&info["unsampled_microseconds"]) < 200_000.0,
        "{info:#}"
    );
}

#[test]
fn samples_in_memory_fill_up_are_read_dumped_and_cleared() {
    let run = scenario("in_memory").run();
    for file in ["first.tickprof", "second.tickprof"] {
        run.assert_whole(file);
        assert_eq!(number(&run.json("info", file)["samples"]), run.measured("samples"));
        assert!(run.folded_with(file, &[]).under(&["in_memory", "busy"]) > 0);
    }
    assert_eq!(run.info()["samples"], 123);
    assert_eq!(run.folded().under(&["busy"]), 0);
}

static CHANGED_RATE: LazyLock<Run> = LazyLock::new(|| scenario("changed_rate").run());

#[test]
fn shares_stay_true_when_the_rate_changes() {
    let run = &*CHANGED_RATE;
    run.assert_shares(&run.folded(), ["slow_rate", "fast_rate"], 4.0);
}

#[test]
fn a_higher_rate_gives_more_samples() {
    let run = &*CHANGED_RATE;
    // A second and a half at 100 Hz, and then at least at the kernel's tick of 250.
    assert_near(run.measured("slow_samples"), 150.0, 20.0);
    assert!(run.measured("fast_samples") > 1.5 * run.measured("slow_samples"), "{:?}", run.output);
}

#[test]
fn threads_can_be_paused_hidden_and_chosen() {
    let run = scenario("thread_filters").run();
    let folded = run.folded();
    assert!(
        folded.under(&["unwanted"]) == 0
            && folded.under(&["wanted"]) > 0
            && folded.under(&["busy"]) > 0,
        "{folded:#?}"
    );
    assert_eq!(marks(&run), ["plain"]);
    // The paused thread's and the plain one's.
    assert_eq!(run.info()["frames"], 2);
}

#[test]
fn a_snapshot_says_where_a_thread_is_stuck() {
    let run = scenario("stuck_threads").run();
    let snapshots = run.json("snapshots", PROFILE);
    let stuck =
        list(&snapshots["snapshots"]).iter().find(|snapshot| snapshot["thread_name"] == "stuck");
    assert!(
        stuck.is_some_and(|stuck| stuck["stack"].to_string().contains("stuck_here")),
        "{snapshots:#}"
    );
    assert_eq!(run.info()["samples"], 0);
}

#[test]
fn counted_stacks_are_taken_while_sampling_goes_on() {
    let run = scenario("counted_while_taken").run();
    assert_eq!(run.info()["samples"], 1000);
    assert!(run.folded().under(&["counted_while_taken", "busy"]) > 0);
}

#[test]
fn a_label_follows_its_future() {
    let folded = scenario("labeled_tasks").run().folded_with(PROFILE, &["--group-by", "label"]);
    assert_mostly(&folded, &["searching"], &["[label search]", "searching"], 100);
    assert_mostly(&folded, &["uploading"], &["[label upload]", "uploading"], 100);
    assert_mostly(&folded, &["between_polls"], &["[no label]", "between_polls"], 100);
}

#[test]
fn the_limits_on_a_stack_can_be_set_from_the_environment() {
    let folded =
        scenario("plain").env("TICKPROF_DEPTH", "2").env("TICKPROF_STACK_KIB", "4").run().folded();
    assert_mostly(&folded, &["spin"], &["[truncated]", "busy", "spin"], 100);
    assert_eq!(folded.under(&["plain", "spin"]), 0);
}
