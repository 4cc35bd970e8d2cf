//! The program gets no signal, descriptor or message that it did not ask for.

use std::fs;

use crate::harness::Program;

#[test]
fn no_call_is_cut_short_on_either_clock() {
    for source in ["auto", "timers"] {
        for clock in ["cpu", "wall"] {
            let program = Program::preloaded("calls", &[]).with("TICKPROF_RATE", "10000");
            let run = program
                .with("TICKPROF_SOURCE", source)
                .with("TICKPROF_CLOCK", clock)
                .run("whole_calls");
            // How so few uneven samples divide the thread's time is chance. Their sum is not.
            let folded = run.folded();
            assert!(
                folded.under(&["make_whole_calls"]) > 450_000
                    && folded.under(&["make_whole_calls", "busy"]) > 0,
                "{source} {clock}: {folded:#?}"
            );
        }
    }
}

#[test]
fn a_snapshot_cuts_no_call_short() {
    let run = Program::linked("calls", &[]).run("whole_calls_beside_snapshots");
    assert!(run.info()["snapshots"].as_u64().unwrap() >= 3);
}

#[test]
fn a_thread_that_blocks_the_signal_is_left_alone_until_it_unblocks_it() {
    let run = Program::preloaded("calls", &[]).run("blocks_and_asks");
    run.assert_time(&["afterwards"], 300_000);
    run.assert_time(&["[never sampled]"], 400_000);
}

#[test]
fn a_thread_that_unblocks_the_signal_only_to_wait_is_left_alone_too() {
    Program::preloaded("calls", &[])
        .run("unblocks_only_to_wait")
        .assert_time(&["[never sampled]"], 400_000);
}

#[test]
fn our_handler_can_be_saved_called_and_put_back_as_a_plain_one() {
    Program::preloaded("calls", &[])
        .run("saves_and_restores_the_handler")
        .assert_time(&["afterwards"], 300_000);
}

#[test]
fn closing_every_descriptor_stops_nothing_and_the_lowest_stays_free() {
    let run = Program::preloaded("calls", &[]).run("closes_everything");
    run.assert_time(&["afterwards"], 300_000);
}

#[test]
fn sampling_ends_at_exec_while_a_child_has_every_descriptor() {
    Program::preloaded("calls", &[]).end("replaces_itself").output.succeeded();
}

#[test]
fn a_later_handler_that_calls_ours_makes_no_loop() {
    let run =
        Program::preloaded("calls", &[]).with("TICKPROF_SIGNAL", "URG").run("chains_handlers");
    run.assert_time(&["afterwards"], 300_000);
}

#[test]
fn a_program_that_handles_the_signal_loses_none_of_its_own() {
    let run = Program::preloaded("calls", &[]).run("relies_on_every_signal");
    run.assert_time(&["afterwards"], 300_000);
}

#[test]
fn no_message_goes_into_a_data_file_on_descriptor_two() {
    let run = Program::linked("calls", &[]).run("reuses_standard_error");
    assert!(run.folded().under(&["busy"]) > 0);
    assert_eq!(fs::read_to_string(run.path("data")).unwrap(), "");
}
