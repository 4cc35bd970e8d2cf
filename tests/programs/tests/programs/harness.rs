//! Building the C programs, running them and reading their profiles.

use std::fs;
use std::hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Finished, Folded, repository, run_within, tickprof_json};

pub const LIMIT: Duration = Duration::from_secs(90);
pub const PROFILE: &str = "out.tickprof";

fn library() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| xtask::capi::build(None).unwrap())
}

pub fn shared_library() -> PathBuf {
    library().join("libtickprof.so")
}

/// Builds `c/<source>.c`, once for all tests, and puts a copy at `program`.
pub fn compile(source: &str, program: &Path, flags: &[&str]) {
    static BUILT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(flags);
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{source}-{key:x}"));
    let mut built = BUILT.lock().unwrap_or_else(PoisonError::into_inner);
    if !built.contains(&path) {
        let mut cc = Command::new("cc");
        cc.args(["-O2", "-g", "-Wall", "-Wextra", "-Werror", "-pthread", "-o"]);
        cc.arg(&path).arg(repository().join(format!("tests/programs/c/{source}.c")));
        cc.arg("-I").arg(library()).arg("-L").arg(library()).args(flags).arg("-ldl");
        run_within(&mut cc, LIMIT).succeeded();
        built.push(path.clone());
    }
    // By another process: one that this process forks meanwhile would keep the copy busy.
    run_within(Command::new("cp").arg("--remove-destination").arg(path).arg(program), LIMIT)
        .succeeded();
}

/// A program in a folder of its own.
pub struct Program {
    folder: TempDir,
    settings: Vec<(&'static str, String)>,
    /// Shell commands that come before it.
    prelude: &'static str,
}

impl Program {
    fn build(source: &str, flags: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        compile(source, &folder.path().join("program"), flags);
        Self { folder, settings: vec![("TICKPROF_OUT", PROFILE.into())], prelude: "" }
    }

    pub fn preloaded(source: &str, flags: &[&str]) -> Self {
        Self::build(source, flags).with("LD_PRELOAD", shared_library().to_str().unwrap())
    }

    pub fn linked(source: &str, flags: &[&str]) -> Self {
        Self::build(source, &[flags, &["-DLINKED", "-l:libtickprof.a"]].concat())
    }

    pub fn with(mut self, name: &'static str, value: &str) -> Self {
        self.settings.push((name, value.into()));
        self
    }

    pub fn after(self, prelude: &'static str) -> Self {
        Self { prelude, ..self }
    }

    /// Runs a scenario, however it ends.
    #[track_caller]
    pub fn end(self, scenario: &str) -> Run {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("{}\nexec env \"$@\"", self.prelude)).arg("sh");
        shell.args(self.settings.iter().map(|(name, value)| format!("{name}={value}")));
        shell.args(["./program", scenario]).current_dir(&self.folder);
        Run { output: run_within(&mut shell, LIMIT), folder: self.folder }
    }

    /// Runs a scenario. It must succeed without a word from the profiler, and leave whole profiles.
    #[track_caller]
    pub fn run(self, scenario: &str) -> Run {
        let mut run = self.end(scenario);
        run.output = run.output.succeeded();
        assert_eq!(run.output.stderr, "");
        for profile in profiles_in(run.folder.path()) {
            assert_eq!(info(&profile)["whole"], true, "{profile:?}");
        }
        run
    }
}

pub fn profiles_in(folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|extension| extension == "tickprof")).collect()
}

pub fn info(profile: &Path) -> Value {
    tickprof_json(["info".as_ref(), "--json".as_ref(), profile.as_os_str()])
}

/// All the profiles in a folder together.
#[track_caller]
pub fn merged(folder: &Path) -> Folded {
    let profiles = profiles_in(folder);
    let others: Vec<&str> = profiles[1..].iter().map(|path| path.to_str().unwrap()).collect();
    Folded::export(&profiles[0], &others)
}

pub struct Run {
    pub output: Finished,
    folder: TempDir,
}

impl Run {
    pub fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    pub fn info(&self) -> Value {
        info(&self.path(PROFILE))
    }

    #[track_caller]
    pub fn folded(&self) -> Folded {
        merged(self.folder.path())
    }

    /// The stacks through `frames` must weigh `micros`, within a fifth.
    #[track_caller]
    pub fn assert_time(&self, frames: &[&str], micros: u64) {
        let folded = self.folded();
        let found = folded.under(frames);
        assert!(found.abs_diff(micros) <= micros / 5, "{found} µs under {frames:?}: {folded:#?}");
    }

    /// What the scenario printed as `name=value`.
    #[track_caller]
    pub fn measured(&self, name: &str) -> f64 {
        let value =
            self.output.stdout.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
        value.unwrap().parse().unwrap()
    }
}
