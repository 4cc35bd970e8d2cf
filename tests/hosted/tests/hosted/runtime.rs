//! What a language runtime needs, and the examples.

use testkit::{Folded, tickprof};

use crate::harness::{
    PROFILE, Run, Scenario, assert_mostly, assert_near, build, list, number, scenario,
};

/// Runs an example until `function` has so many samples that `points` are six standard errors.
/// Over all those runs, `names` must have 60, 30 and 10%. Returns the last run.
#[track_caller]
fn assert_example_shares(example: &str, function: &str, names: [&str; 3], points: f64) -> Run {
    let enough = 60.0 * 40.0 * (6.0 / points).powi(2);
    let program = build("release", example);
    let (mut folded, mut samples) = (Folded(Vec::new()), 0.0);
    let last = loop {
        let run = Scenario::of(&program).run();
        folded.0.extend(run.folded().0);
        samples += run.samples_under(function);
        if samples >= enough {
            break run;
        }
    };
    for (found, expected) in folded.shares(names).into_iter().zip([60.0, 30.0, 10.0]) {
        assert!((found - expected).abs() < points, "{found:.1}% for {expected}%");
    }
    last
}

#[test]
fn the_example_runtime_has_its_generated_functions_named_in_the_right_shares() {
    let names = ["update", "render", "play_audio"];
    let run = assert_example_shares("example-runtime", "run_frame", names, 3.0);
    let folded = run.folded_with(PROFILE, &["--group-by", "phase"]);
    assert_mostly(&folded, &["update"], &["[no phase]", "main", "run_frame", "update"], 99);
    assert_mostly(
        &folded,
        &["trace_objects"],
        &["[phase collecting garbage]", "collect_garbage", "trace_objects"],
        100,
    );

    let path = run.path(PROFILE);
    let by_line =
        tickprof(["report".as_ref(), "--by".as_ref(), "line".as_ref(), path.as_os_str()]).stdout;
    assert!(by_line.contains("game.script:11"), "{by_line}");

    // Frames with a collection in them are the slow ones.
    let events = run.json("events", PROFILE);
    let mut frames: Vec<f64> = list(&events["events"])
        .iter()
        .filter_map(|event| event["duration_seconds"].as_f64())
        .collect();
    frames.sort_by(f64::total_cmp);
    let threshold = format!("{:.3}ms", 2000.0 * frames[frames.len() / 4]);
    let slow = run.folded_with(PROFILE, &["--slower-than", &threshold]);
    assert!(
        slow.total() < folded.total()
            && slow.under(&["trace_objects"]) * 10 > folded.under(&["trace_objects"]) * 9
    );
}

#[test]
fn generated_code_is_named_and_has_its_callers() {
    let folded = Scenario::of(&build("release", "example-runtime")).run().folded();
    assert_mostly(&folded, &["update"], &["main", "run_frame", "update"], 99);
}

#[test]
fn the_example_program_gives_the_demos_shares() {
    let names = ["work_60", "work_30", "work_10"];
    let folded = assert_example_shares("example-hosted", "sort_batches", names, 4.0).folded();
    assert_mostly(&folded, &["work_60"], &["main", "work_60", "sort_batches"], 99);
}

#[test]
fn labels_phases_and_events_reach_the_profile() {
    let run = scenario("labels_and_phases").run();
    run.assert_shares(
        &run.folded_with(PROFILE, &["--group-by", "label"]),
        ["[label search]", "[label upload]"],
        4.0,
    );
    let by_phase = run.folded_with(PROFILE, &["--group-by", "phase"]);
    assert_mostly(&by_phase, &["compile"], &["[phase compiling]", "compile"], 100);
    assert!(by_phase.under(&["sweep"]) == 0 && number(&run.info()["lost"]) > 20.0);
    let events = run.json("events", PROFILE);
    assert!(matches!(list(&events["events"]), [event] if event["code"] == 7), "{events:#}");
}

#[test]
fn allocation_sites_have_their_share_of_the_bytes() {
    let run = scenario("allocation_sites").run();
    let allocations = &run.info()["allocations"];
    assert!(
        number(&allocations["samples"]) >= 4000.0 && allocations["lost"] == 0,
        "{allocations:#}"
    );
    let bytes = run.folded_with(PROFILE, &["--measure", "bytes"]);
    assert!((bytes.shares(["small_pieces", "large_pieces"])[0] - 70.0).abs() < 3.0);
    assert_near(bytes.total() as f64, 600e6, 6.0);
    let counts = run.folded_with(PROFILE, &["--measure", "allocations"]);
    assert_near(counts.under(&["small_pieces"]) as f64, 4.2e6, 8.0);
    assert_eq!(counts.under(&["large_pieces"]), 1200);
}

#[test]
fn a_runtime_can_walk_its_own_stacks() {
    let folded = scenario("interpreter").run().folded();
    assert_mostly(&folded, &["fibonacci"], &["script_main", "fibonacci", "spin"], 80);
    assert_mostly(&folded, &["compile"], &["main", "interpreter", "compile"], 100);
    assert_eq!(folded.under(&["dispatch", "spin"]), 0);
}

#[test]
fn an_interpreters_frames_lie_among_the_native_ones() {
    let folded = scenario("interpreter_among_native").run().folded();
    let outer =
        ["interpreter_among_native", "script_main", "script_load", "evaluate", "native_parser"];
    assert_mostly(&folded, &["compile"], &[&outer[..], &["compile"]].concat(), 100);
    let inner = [&outer[..], &["script_callback", "evaluate", "dispatch"]].concat();
    assert_mostly(&folded, &["dispatch"], &inner, 100);
    assert_eq!(folded.under(&["script_callback", "compile"]), 0);
}

#[test]
#[cfg(all(target_os = "linux", not(feature = "wine")))]
fn a_perf_map_names_generated_code_as_it_was_at_the_time() {
    let folded = scenario("perf_map").run().folded_with(PROFILE, &["--group-by", "label"]);
    for stage in ["first", "second", "late"] {
        let (label, name) = (format!("[label {stage}]"), format!("jit {stage}"));
        assert_mostly(&folded, &[&name], &[&label, &name], 100);
        assert_mostly(&folded, &[&label], &["main", "perf_map", &name], 80);
    }
}

#[test]
fn a_scanned_stack_finds_its_callers_and_is_flagged() {
    let folded = scenario("code_without_frames").run().folded();
    let whole = ["[guessed]", "code_without_frames", "generated_outer", "generated_inner"];
    assert_mostly(&folded, &["generated_inner"], &whole, 95);
}

#[test]
fn no_definition_of_code_is_refused() {
    scenario("many_definitions").run();
}
