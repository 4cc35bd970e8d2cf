//! Building, running and reading the scenarios.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;
use std::{env, fs};

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Finished, Folded, cargo_build, repository, run_within, tickprof_json};

/// Only to end a hang. On a crowded machine, a scenario that waits for samples can take minutes.
const LIMIT: Duration = Duration::from_secs(900);
pub const PROFILE: &str = "out.tickprof";

fn target() -> Option<String> {
    env::var("TICKPROF_TEST_TARGET").ok()
}

pub fn is_windows() -> bool {
    target().map_or(cfg!(windows), |target| target.contains("windows"))
}

/// The words that come before a program to run it.
pub fn runner() -> Vec<String> {
    env::var("TICKPROF_TEST_RUNNER")
        .unwrap_or_default()
        .split_whitespace()
        .map(String::from)
        .collect()
}

/// Builds a program of this package for the target under test.
pub fn build(profile: &str, name: &str) -> PathBuf {
    let target = target().map(|target| format!("--target={target}"));
    let arguments = ["--package=hosted-tests", "--features=programs", "--profile", profile];
    let arguments = arguments.into_iter().chain(["--bin", name]).chain(target.as_deref());
    cargo_build(&arguments.collect::<Vec<_>>())
}

/// An ordinary release build, without frame pointers where the target leaves them out.
pub fn scenarios() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| build("release", "scenarios"))
}

/// The paths of the red plugin and the tan one.
pub fn plugins() -> &'static [String; 2] {
    static PATHS: OnceLock<[String; 2]> = OnceLock::new();
    PATHS.get_or_init(|| {
        ["red", "tan"].map(|colour| {
            let path = scenarios()
                .with_file_name(format!("{colour}.{}", if is_windows() { "dll" } else { "so" }));
            let mut rustc = Command::new("rustc");
            rustc
                .current_dir(repository())
                .arg("tests/hosted/plugin/plugin.rs")
                .arg("-o")
                .arg(&path);
            rustc.args([
                "--edition=2024",
                "--crate-type=cdylib",
                "-O",
                "-Cpanic=abort",
                "-Cforce-unwind-tables",
                "--cfg",
                colour,
            ]);
            if let Some(target) = target() {
                let linker = env::var(format!(
                    "CARGO_TARGET_{}_LINKER",
                    target.to_uppercase().replace('-', "_")
                ));
                rustc
                    .args(["--target", &target])
                    .args(linker.map(|linker| format!("-Clinker={linker}")));
            }
            run_within(&mut rustc, LIMIT).succeeded();
            path.display().to_string()
        })
    })
}

/// A program that is about to run, in a folder of its own.
pub struct Scenario {
    command: Command,
    folder: TempDir,
}

pub fn scenario(name: &str) -> Scenario {
    Scenario::of(scenarios()).args(&[name])
}

impl Scenario {
    pub fn of(program: &Path) -> Self {
        let folder = TempDir::new().expect("a folder can be made");
        let mut words = runner().into_iter().map(PathBuf::from).chain([program.to_path_buf()]);
        let mut command = Command::new(words.next().expect("there is the program"));
        command
            .args(words)
            .current_dir(&folder)
            .env("TICKPROF_OUT", PROFILE)
            .env("RUST_BACKTRACE", "0");
        Self { command, folder }
    }

    pub fn args(mut self, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Self {
        self.command.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.command.env(name, value);
        self
    }

    pub fn file(self, name: &str, text: &str) -> Self {
        fs::write(self.folder.path().join(name), text).expect("the folder is ours");
        self
    }

    /// Runs it, however it ends.
    #[track_caller]
    pub fn end(self) -> Run {
        self.end_within(LIMIT)
    }

    #[track_caller]
    pub fn end_within(mut self, limit: Duration) -> Run {
        Run { output: run_within(&mut self.command, limit), folder: self.folder }
    }

    /// Runs it. It must succeed without a word, and leave a whole profile.
    #[track_caller]
    pub fn run(self) -> Run {
        let mut run = self.end();
        run.output = run.output.succeeded();
        assert_eq!(run.output.stderr, "");
        run.assert_whole(PROFILE);
        run
    }
}

pub struct Run {
    pub output: Finished,
    folder: TempDir,
}

impl Run {
    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn files(&self) -> Vec<String> {
        let files = fs::read_dir(&self.folder).expect("the folder is ours");
        let mut names: Vec<String> =
            files.map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// What the scenario printed as `name=value`.
    #[track_caller]
    pub fn measured(&self, name: &str) -> f64 {
        let value =
            self.output.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value
            .unwrap_or_else(|| panic!("no {name} in {:?}", self.output))
            .trim()
            .parse()
            .expect("a number")
    }

    /// What `tickprof COMMAND --json` says of a file.
    #[track_caller]
    pub fn json(&self, command: &str, file: &str) -> Value {
        tickprof_json([command.as_ref(), "--json".as_ref(), self.path(file).as_os_str()])
    }

    #[track_caller]
    pub fn info(&self) -> Value {
        self.json("info", PROFILE)
    }

    #[track_caller]
    pub fn folded(&self) -> Folded {
        self.folded_with(PROFILE, &[])
    }

    #[track_caller]
    pub fn folded_with(&self, file: &str, options: &[&str]) -> Folded {
        Folded::export(&self.path(file), options)
    }

    /// How many samples have `function` on their stacks, whatever they weigh. There must be some.
    #[track_caller]
    pub fn samples_under(&self, function: &str) -> f64 {
        let path = self.path(PROFILE);
        let report =
            tickprof_json(["report", "--json", "--calls", function, path.to_str().unwrap()]);
        let samples = number(&report["groups"][0]["function"]["total"]["samples"]);
        assert!(samples > 0.0, "{report:#}");
        samples
    }

    #[track_caller]
    pub fn assert_whole(&self, file: &str) {
        let info = self.json("info", file);
        assert!(info["whole"] == true && info["damaged_lines"] == 0, "{info:#}");
        // The samples that the program says it wrote, less those that are in the file.
        assert_eq!(info["lost_by_reason"]["in_transit"], 0, "{info:#}");
    }

    /// The profile must give each of `names` the share that the scenario measured, within `points`.
    #[track_caller]
    pub fn assert_shares<const N: usize>(&self, folded: &Folded, names: [&str; N], points: f64) {
        let measured = names.map(|name| self.measured(name));
        let expected = measured.map(|time| 100.0 * time / measured.iter().sum::<f64>());
        let found = folded.shares(names);
        let agree =
            found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= points);
        assert!(
            agree,
            "{names:?}: the profile has {found:.1?}, the program measured {expected:.1?}\n{:#}",
            self.info()
        );
    }
}

#[track_caller]
pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

#[track_caller]
pub fn assert_near(found: f64, expected: f64, percent: f64) {
    assert!(
        (found - expected).abs() <= expected * percent / 100.0,
        "{found} is not within {percent}% of {expected}"
    );
}

/// At least `percent` of the weight under `part` must also be under `whole`, and there must be some.
#[track_caller]
pub fn assert_mostly(folded: &Folded, part: &[&str], whole: &[&str], percent: u64) {
    let (all, good) = (folded.under(part), folded.under_both(part, whole));
    assert!(
        all > 0 && good * 100 >= all * percent,
        "{good} of {all} under {part:?} are under {whole:?}: {folded:#?}"
    );
}
