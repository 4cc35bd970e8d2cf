//! Which source runs, and what the dump and the report say of it.

use testkit::tickprof;

use crate::harness::{PROFILE, Program, Run};

const FORBIDS_EVENTS: [&str; 2] = ["-DFORBIDS_EVENTS", "-Wl,--wrap=syscall"];

fn report(run: &Run) -> String {
    tickprof(["report".as_ref(), run.path(PROFILE).as_os_str()]).stdout
}

#[test]
fn with_perf_events_each_source_can_be_chosen_and_is_named() {
    for (asked, source) in
        [("auto", "events"), ("Events", "events"), ("timers", "timers"), ("signals", "signals")]
    {
        let run = Program::preloaded("hazards", &[]).with("TICKPROF_SOURCE", asked).run("plain");
        assert_eq!(run.info()["source"], source);
        assert!(report(&run).contains(source));
        run.assert_time(&["main", "busy"], 200_000);
    }
}

#[test]
fn timers_can_be_chosen_on_the_wall_clock_too() {
    let program = Program::preloaded("hazards", &[]).with("TICKPROF_SOURCE", "timers");
    assert_eq!(program.with("TICKPROF_CLOCK", "wall").run("plain").info()["source"], "timers");
}

#[test]
fn auto_makes_no_call_that_a_filter_may_kill_for() {
    for clock in ["cpu", "wall"] {
        let run = Program::linked("hazards", &[])
            .with("TICKPROF_CLOCK", clock)
            .run("has_a_killing_filter");
        assert_eq!(run.info()["source"], "timers");
        assert!(report(&run).contains("seccomp"));
        assert!(run.folded().under(&["main", "below_the_guard"]) > 160_000);
    }
    let filtered_later = Program::preloaded("hazards", &[]).run("has_a_killing_filter");
    filtered_later.assert_time(&["compute_a_while", "busy"], 200_000);
}

#[test]
fn auto_takes_timers_when_the_call_fails_and_says_what_would_help() {
    let run = Program::linked("hazards", &FORBIDS_EVENTS).run("plain");
    assert_eq!(run.info()["source"], "timers");
    assert!(report(&run).contains("perf_event_paranoid"));
    run.assert_time(&["main", "busy"], 200_000);
}

#[test]
fn events_that_are_asked_for_and_forbidden_fail_with_a_message_and_replace_no_file() {
    let program = Program::linked("hazards", &FORBIDS_EVENTS).after("echo kept >out.tickprof");
    let run = program.with("TICKPROF_SOURCE", "events").end("plain");
    assert!(
        run.output.stderr.contains("perf_event_paranoid")
            && run.output.stdout.contains("tickprof_init"),
        "{:?}",
        run.output
    );
    assert_eq!(std::fs::read_to_string(run.path(PROFILE)).unwrap(), "kept\n");
}

#[test]
fn a_real_time_signal_is_not_given_to_events() {
    let run = Program::preloaded("hazards", &[]).with("TICKPROF_SIGNAL", "40").run("plain");
    assert_eq!(run.info()["source"], "timers");
}
