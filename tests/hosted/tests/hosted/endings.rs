//! Settings, files, and what is left when the program ends.

use crate::harness::{PROFILE, Run, Scenario, assert_near, build, number, scenario};

#[track_caller]
fn assert_one_message(run: &Run, parts: &[&str]) {
    let message = &run.output.stderr;
    assert!(
        message.lines().count() == 1 && parts.iter().all(|part| message.contains(part)),
        "{message}"
    );
}

#[track_caller]
pub fn assert_cut_short(run: &Run, used_micros: f64) {
    let info = run.info();
    assert!(info["whole"] == false && info["damaged_lines"] == 0, "{info:#}");
    assert!(run.folded().under(&["busy"]) as f64 > used_micros - 1_000_000.0, "{info:#}");
}

#[test]
fn returning_exiting_and_panicking_leave_a_whole_dump() {
    for (name, status) in [("plain", 0), ("exit", 3), ("panic", 101)] {
        let run = scenario(name).end();
        assert_eq!(run.output.status.code(), Some(status), "{:?}", run.output);
        run.assert_whole(PROFILE);
        assert_near(run.folded().under(&["busy"]) as f64, 600_000.0, 20.0);
    }
}

#[test]
fn a_panic_that_aborts_leaves_a_whole_dump() {
    let run = Scenario::of(&build("abort", "scenarios")).args(&["panic"]).end();
    assert!(
        !run.output.status.success() && run.output.stderr.contains("on purpose"),
        "{:?}",
        run.output
    );
    run.assert_whole(PROFILE);
}

#[test]
fn an_abort_loses_under_a_second_and_reads_as_cut_short() {
    assert_cut_short(&scenario("abort").end(), 1_500_000.0);
}

#[test]
fn a_setting_works_or_its_error_names_it_and_its_range() {
    for rate in ["1", "10000", " 250 "] {
        let info = scenario("tries_to_start").env("TICKPROF_RATE", rate).run().info();
        assert_eq!(number(&info["rate_asked"]), rate.trim().parse::<f64>().unwrap());
    }
    let rates = ["0", "1e9", "fast", "10001", "-5", "99999999999"]
        .map(|rate| ("TICKPROF_RATE", rate, "from 1 to 10000"));
    let others = [
        ("TICKPROF_CLOCK", "sundial", "cpu or wall"),
        ("TICKPROF_SOURCE", "guesses", "auto, events, timers or signals"),
        ("TICKPROF_DEPTH", "2049", "from 1 to 2048"),
        ("TICKPROF_STACK_KIB", "3", "from 4 to 8192"),
        ("TICKPROF_FLUSH_ON_SIGNALS", "maybe", "0 or 1"),
    ];
    for (name, value, range) in rates.into_iter().chain(others) {
        let run = scenario("tries_to_start").env(name, value).end();
        assert_one_message(&run, &[name, value, range]);
        assert!(run.output.status.success() && run.files().is_empty());
    }
}

#[test]
fn a_bad_path_gets_one_message_and_the_program_goes_on() {
    let run = scenario("plain").env("TICKPROF_OUT", "missing/out.tickprof").end();
    assert_one_message(&run, &["cannot write", "missing", "TICKPROF_OUT"]);
    assert!(run.output.status.success() && run.measured("process") > 0.0);
}

#[test]
fn a_writer_that_fails_gets_one_message() {
    let run = scenario("failing_writer").end();
    assert_one_message(&run, &["cannot write", "profiling has stopped"]);
    assert!(run.output.status.success());
}

#[test]
fn a_failed_init_leaves_nothing_and_a_second_is_refused() {
    assert_eq!(scenario("second_init").run().files(), [PROFILE]);
}

#[test]
fn a_named_file_is_replaced_and_takes_the_process_id() {
    let run = scenario("plain").file(PROFILE, &"old\n".repeat(100_000)).run();
    assert!(!std::fs::read_to_string(run.path(PROFILE)).unwrap().contains("old\n"));
    let run = scenario("plain").env("TICKPROF_OUT", "a-%p.tickprof").end();
    assert_eq!(run.files(), [format!("a-{}.tickprof", run.measured("process"))]);
}

#[test]
fn a_scope_is_profiled_alone_and_unnamed_profiles_do_not_replace_each_other() {
    let run = scenario("scoped").end();
    let files = run.files();
    assert!(run.output.status.success() && files.len() == 4, "{files:?} {:?}", run.output);
    for file in &files {
        run.assert_whole(file);
        let folded = run.folded_with(file, &[]);
        let own = if file == "writer.tickprof" { "in_writer" } else { "inside" };
        assert!(
            folded.under(&[own]) * 10 > folded.sampled() * 8 && folded.under(&["outside"]) == 0,
            "{file}: {folded:#?}"
        );
        assert_eq!(
            run.output.stderr.contains(file),
            file.starts_with("scenarios."),
            "{}",
            run.output.stderr
        );
    }
}
