//! The C header, the libraries' symbols, and the environment variables.

use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Finished, Folded, run_within, tickprof_json};

use crate::release::{self, SHARED, STATIC, compile, library};

/// `program.c` on the release's header and today's library.
struct Program(TempDir);

impl Program {
    fn new(link: &str) -> Self {
        let folder = TempDir::new().unwrap();
        compile(&release::path("program.c"), link, &folder.path().join("program"));
        Self(folder)
    }

    /// Returns how it ended, and the `info` of its profile, which must be whole and its own.
    #[track_caller]
    fn run(&self, way: &str, variables: &[(&str, &str)]) -> (Finished, Value) {
        let output = TempDir::new().unwrap();
        let mut program = Command::new(self.0.path().join("program"));
        program.arg(way).current_dir(&output).env("TICKPROF_OUT", "out.%p");
        // Cargo has it name folders that may hold another build of the library.
        program.env_remove("LD_LIBRARY_PATH");
        let finished = run_within(program.envs(variables.iter().copied()), Duration::from_secs(60));
        let dump = fs::read_dir(&output).unwrap().next().expect("a dump").unwrap().path();
        let info = tickprof_json(["info".as_ref(), "--json".as_ref(), dump.as_os_str()]);
        assert_eq!(
            dump.extension().unwrap().to_str(),
            Some(&*info["dumps"][0]["process_id"].to_string())
        );
        assert_eq!(info["whole"], true, "{finished:?}");
        let label = ["--label", "request"].into_iter().filter(|_| way == "options");
        let folded = Folded::export(&dump, &label.collect::<Vec<_>>());
        assert!(folded.under(&["main", "crunch"]) * 2 > folded.sampled(), "{folded:#?}");
        (finished, info)
    }
}

#[test]
fn today_s_header_and_libraries_have_every_constant_field_and_function() {
    let folder = TempDir::new().unwrap();
    // Away from the release's header.
    let source = folder.path().join("interface.c");
    fs::copy(release::path("interface.c"), &source).unwrap();
    for link in [SHARED, STATIC] {
        compile(&source, link, &folder.path().join("program"));
    }
}

#[test]
fn a_program_built_against_the_release_s_header_is_profiled() {
    for link in [SHARED, STATIC] {
        let program = Program::new(link);
        let (finished, info) = program.run("", &[]);
        assert_eq!(finished.succeeded().stdout, "");
        assert_eq!([&info["rate_asked"], &info["clock"]], [&json!(1000), &json!("cpu")]);
        let (finished, info) = program.run("options", &[]);
        finished.succeeded();
        assert_eq!([&info["rate_asked"], &info["samples"], &info["marks"]], [200, 25, 1]);
    }
}

#[test]
fn each_variable_has_its_effect() {
    let program = Program::new(SHARED);
    for (name, value, field, expected) in [
        ("TICKPROF_RATE", "300", "rate_asked", json!(300)),
        ("TICKPROF_CLOCK", "cpu", "clock", json!("cpu")),
        ("TICKPROF_CLOCK", "wall", "clock", json!("wall")),
        ("TICKPROF_TIMERS_ONLY", "1", "source", json!("timers")),
    ] {
        assert_eq!(program.run("", &[(name, value)]).1[field], expected, "{name}");
    }
    assert_eq!(program.run("", &[("TICKPROF_SIGNAL", "USR2")]).0.stdout, "SIGUSR2 is taken\n");
    for signal in ["URG", "WINCH", "PROF", "VTALRM", "USR1", "IO", "PWR", "40"] {
        program.run("", &[("TICKPROF_SIGNAL", signal)]).0.succeeded();
    }
    let (finished, _) = program.run("terminated", &[("TICKPROF_FLUSH_ON_SIGNALS", "1")]);
    assert_eq!(finished.status.signal(), Some(15));
    let shared = library().join("libtickprof.so");
    program.run("preloaded", &[("LD_PRELOAD", shared.to_str().unwrap())]).0.succeeded();
}
