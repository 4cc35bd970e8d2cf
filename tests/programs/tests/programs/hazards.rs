//! The profiler never crashes or stalls the program.

use crate::harness::Program;

fn preloaded() -> Program {
    Program::preloaded("hazards", &[])
}

#[test]
fn with_perf_events_no_event_is_given_a_limit() {
    let program = Program::linked("hazards", &[]).with("TICKPROF_SOURCE", "events");
    let run = program.run("dies_of_an_event_limit");
    assert_eq!(run.info()["source"], "events");
    run.assert_time(&["busy"], 400_000);
}

#[test]
fn threads_are_cancelled_in_system_calls() {
    for source in ["auto", "signals"] {
        preloaded()
            .with("TICKPROF_SOURCE", source)
            .with("TICKPROF_RATE", "10000")
            .run("cancels_workers");
    }
}

#[test]
fn a_child_is_profiled_although_the_loader_s_lock_is_held_in_it() {
    preloaded().run("forks_in_the_loader").assert_time(&["busy"], 400_000);
}

#[test]
fn a_child_can_use_the_loader() {
    preloaded()
        .with("TICKPROF_OUT", "%p.brief")
        .with("TICKPROF_RATE", "10000")
        .run("loads_and_forks");
}

#[test]
fn the_program_uses_up_its_memory() {
    for clock in ["cpu", "wall"] {
        let run = preloaded()
            .with("TICKPROF_CLOCK", clock)
            .with("MALLOC_ARENA_MAX", "1")
            .run("uses_up_its_memory");
        assert!(run.info()["samples"].as_u64().unwrap() > 50);
    }
}

#[test]
fn stacks_are_small_by_default_or_full_of_thread_locals() {
    preloaded().after("ulimit -s 48").run("plain").assert_time(&["main", "busy"], 200_000);
    Program::preloaded("hazards", &["-DTHREAD_LOCAL_BYTES=3000000"])
        .run("plain")
        .assert_time(&["main", "busy"], 200_000);
}

#[test]
fn the_program_s_own_allocator_is_not_called_from_the_profiler_s_threads() {
    Program::preloaded("hazards", &["-DOWN_ALLOCATOR"])
        .run("plain")
        .assert_time(&["main", "busy"], 200_000);
}

#[test]
fn the_signal_stack_is_too_small_for_a_signal() {
    preloaded().run("has_a_tiny_signal_stack").assert_time(&["busy"], 200_000);
}

#[test]
fn a_guard_page_is_put_into_a_stack_that_has_been_read() {
    preloaded().run("guards_its_own_stack").assert_time(&["main", "below_the_guard"], 200_000);
}

#[test]
fn address_sanitizer_sees_no_read_of_the_stack() {
    for scenario in ["plain", "has_a_killing_filter"] {
        let program = Program::linked("hazards", &["-fsanitize=address"])
            .with("ASAN_OPTIONS", "detect_leaks=0");
        assert!(program.run(scenario).folded().under(&["main", "busy"]) > 100_000);
    }
}

#[test]
fn as_root_privileges_are_dropped_in_steps() {
    preloaded().run("drops_privileges_in_steps").assert_time(&["busy"], 200_000);
    Program::linked("hazards", &[])
        .run("drops_privileges_in_steps")
        .assert_time(&["busy"], 200_000);
}

#[test]
fn as_root_no_thread_keeps_a_privilege_that_the_program_has_dropped() {
    let printed = preloaded().run("drops_privileges_for_good").output.stdout;
    let values: Vec<&str> = printed.lines().flat_map(|line| line.split('\t').skip(1)).collect();
    assert_eq!(values, [&["0000000000000000"; 2][..], &["65534"; 8]].concat(), "{printed}");
}

#[test]
fn a_fifo_that_nobody_reads_gets_one_message() {
    for (prelude, rate) in [
        ("mkfifo pipe", "1000"),
        ("mkfifo pipe; exec 7<>pipe; head -c 65536 /dev/zero >&7", "10000"),
    ] {
        let program =
            preloaded().after(prelude).with("TICKPROF_OUT", "pipe").with("TICKPROF_RATE", rate);
        let message = program.end("plain").output.succeeded().stderr;
        assert!(message.lines().count() == 1 && message.contains("nobody is reading"), "{message}");
    }
}

#[test]
fn a_fifo_s_reader_can_come_late() {
    let program = preloaded().after("mkfifo pipe; (sleep 0.1; cat pipe >out.tickprof) &");
    program.with("TICKPROF_OUT", "pipe").run("plain").assert_time(&["busy"], 200_000);
}

#[test]
fn the_profiler_is_controlled_from_a_signal_handler() {
    assert!(
        Program::linked("hazards", &[]).run("controls_from_a_handler").info()["snapshots"].as_u64()
            >= Some(40)
    );
}
