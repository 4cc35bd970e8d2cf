//! The C header, the libraries, and the environment variables.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use testkit::{Finished, Folded, repository, run_within, tickprof_json};
use xtask::shell::Run;

use crate::release::{self, SHARED, STATIC, compile, library};

/// `program.c` on the release's header and today's library.
struct Program(TempDir);

impl Program {
    fn new(link: &str) -> Self {
        let folder = TempDir::new().unwrap();
        compile(link, folder.path());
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
        let caller = if way == "deep" { "descend" } else { "main" };
        assert!(folded.under(&[caller, "crunch"]) * 2 > folded.sampled(), "{folded:#?}");
        (finished, info)
    }
}

fn names(text: &str) -> BTreeSet<&str> {
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
    words.filter(|word| word.to_lowercase().starts_with("tickprof_")).collect()
}

#[test]
fn a_name_leaves_the_header_only_with_an_upgrade_step() {
    let read = |name| fs::read_to_string(repository().join(name)).unwrap();
    let today = read("capi/include/tickprof.h") + &read("CHANGELOG.md");
    let released = release::text("release/tickprof.h");
    assert_eq!(&names(&released) - &names(&today), BTreeSet::new());
}

#[test]
fn the_release_s_ports_compile_on_today_s_header() {
    let mut cc = Command::new("cc");
    cc.args("-fsyntax-only -ffreestanding -nostdinc -Wall -Werror -Wno-unused-function".split(' '));
    // Or it would find the release's header, which lies beside it.
    cc.arg("-include").arg(repository().join("capi/include/tickprof.h"));
    cc.arg(release::path("release/kernel.c")).read().unwrap();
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
        ("TICKPROF_SOURCE", "timers", "source", json!("timers")),
        ("TICKPROF_SOURCE", "signals", "source", json!("signals")),
    ] {
        assert_eq!(program.run("", &[(name, value)]).1[field], expected, "{name}");
    }
    program.run("", &[("TICKPROF_SOURCE", "auto")]).0.succeeded();
    let cut = |variables| program.run("deep", variables).1["flags"]["truncated"] != 0;
    assert!(!cut(&[]) && cut(&[("TICKPROF_DEPTH", "8")]) && cut(&[("TICKPROF_STACK_KIB", "4")]));
    assert_eq!(program.run("", &[("TICKPROF_SIGNAL", "USR2")]).0.stdout, "SIGUSR2 is taken\n");
    for signal in ["URG", "WINCH", "PROF", "VTALRM", "USR1", "IO", "PWR", "40"] {
        program.run("", &[("TICKPROF_SIGNAL", signal)]).0.succeeded();
    }
    let (finished, _) = program.run("terminated", &[("TICKPROF_FLUSH_ON_SIGNALS", "1")]);
    assert_eq!(finished.status.signal(), Some(15));
    let shared = library().join("libtickprof.so");
    program.run("preloaded", &[("LD_PRELOAD", shared.to_str().unwrap())]).0.succeeded();
}
