//! The C library for Windows, linked by MinGW.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;
use testkit::{repository, run_within};

use crate::c_code::{assert_chain, c_library, profile};
use crate::harness::Scenario;

/// `cargo xtask test windows` builds the library first.
#[test]
fn a_c_program_is_profiled_with_the_static_library_and_with_the_dll() {
    let library = repository().join("target/capi/x86_64-pc-windows-gnu");
    let system = ["-lntdll", "-luserenv", "-lws2_32", "-ldbghelp"];
    for name in ["libtickprof.a", "libtickprof.dll.a"] {
        let folder = TempDir::new().unwrap();
        let program = folder.path().join("program.exe");
        let mut gcc = Command::new("x86_64-w64-mingw32-gcc");
        gcc.args(["-std=c99", "-O2", "-g", "-Wall", "-Werror", "-o"]).arg(&program);
        gcc.arg(repository().join("tests/hosted/c/program.c")).arg("-I").arg(&library);
        run_within(gcc.arg(library.join(name)).args(system), Duration::from_secs(300)).succeeded();
        let dll = Path::new("tickprof.dll");
        std::fs::copy(library.join(dll), folder.path().join(dll)).unwrap();
        for arguments in [&["one-call"][..], &[]] {
            let folded = Scenario::of(&program).args(arguments).run().folded();
            assert!(folded.under(&["main", "wanted"]) > 0, "{name}: {folded:#?}");
            assert_eq!(folded.under(&["unwanted"]), 0);
        }
    }
}

#[test]
fn prologues_epilogues_and_jumps_are_told_apart() {
    let functions = ["jumps_within", "repeats_tail_call", "repeats_version_two"];
    let folded = profile(&c_library("epilogues.s", ""), &functions);
    assert_chain(&folded, &["jumps_within"]);
    assert_chain(&folded, &["repeats_tail_call", "leaves_by_register"]);
    assert_chain(&folded, &["repeats_version_two", "version_two"]);
}
