//! Finding a program's file and its unwind tables, however it was linked and started.

use std::fs;
use std::path::Path;

use tempfile::TempDir;

use crate::c_code::{assert_chain, c_library, compile};
use crate::harness::{Scenario, assert_mostly, scenario, scenarios};

const CHAIN: [&str; 4] = ["main", "outermost", "middle", "innermost"];

#[track_caller]
fn assert_whole_and_named(scenario: Scenario) {
    assert_mostly(&scenario.run().folded(), &["spin"], &["_start", "main", "function_a"], 100);
}

#[test]
fn a_static_program_has_whole_stacks() {
    // `cargo xtask test hosted` builds the library first.
    let library = format!("target/capi/{}-unknown-linux-gnu", std::env::consts::ARCH);
    let archive = format!("{library}/libtickprof.a");
    for link in ["-static", "-static-pie"] {
        let program = compile("gcc", "calls.c", &["-DPROGRAM", link, "-I", &library, &archive], "");
        let folded = Scenario::of(program.as_ref()).run().folded();
        assert_mostly(&folded, &["innermost"], &[&["_start"], &CHAIN[..]].concat(), 100);
    }
}

#[test]
fn a_program_that_the_loader_was_asked_to_run_is_found() {
    let loader = if cfg!(target_arch = "x86_64") {
        "/lib64/ld-linux-x86-64.so.2"
    } else {
        "/lib/ld-linux-aarch64.so.1"
    };
    assert_whole_and_named(
        Scenario::of(loader.as_ref()).args(&[scenarios(), Path::new("frameless_leaf")]),
    );
}

#[test]
fn a_library_is_found_after_its_folder_was_left_and_its_file_installed_again() {
    let folder = TempDir::new().unwrap();
    // It has no index, so that the file is needed for unwinding as well as for names.
    fs::copy(c_library("calls.c", "-Wl,--no-eh-frame-hdr"), folder.path().join("a b.so")).unwrap();
    let run = scenario("reinstalled_library").args(&[folder.path(), Path::new("./a b.so")]).run();
    assert_chain(&run.folded(), &CHAIN[1..]);
}
