//! How whole and how well named the stacks of real programs are, beside `perf --call-graph dwarf`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::capi;
use crate::setup::{Package, system_packages};
use crate::shell::{Run, cargo, repository, target_dir};

/// Where threads start. A library's constructors run under the loader's own `_start`.
const ENTRIES: &[&str] =
    &["_start", "_dl_start_user", "clone", "clone3", "__clone", "__clone3", "thread_start"];
/// Those of Go's goroutines and threads. They may have a suffix.
const GO_ENTRIES: &[&str] = &["runtime.goexit", "runtime.rt0_go", "runtime.mstart"];

const SQL: &str = "select count(*), max(m) from (select md5(n::text) m from generate_series(1, 600000) n order by 1) s";

/// PostgreSQL refuses to run as root, so it is told that it does not.
const POSTGRES: &str =
    "exec unshare --map-user=1 --map-group=1 $(ls -d /usr/lib/postgresql/*/bin | tail -1)";
const JAVA: &str =
    "java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit -XX:+PreserveFramePointer Words";

const PYTHON: &str = "import ast, difflib, hashlib, inspect, json, re, time, zlib
text, end = inspect.getsource(difflib), time.time() + 3
while time.time() < end:
    tree = json.dumps(ast.dump(ast.parse(text)).split())
    hashlib.sha256(zlib.compress(' '.join(sorted(re.findall(r'\\w+', tree))).encode()))";

const JAVASCRIPT: &str = "const fib = n => n < 2 ? n : fib(n - 1) + fib(n - 2);
const rows = n => Array.from({length: n}, (_, i) => ({id: i, name: `row ${fib(i % 18)}`}));
for (const end = Date.now() + 3000; Date.now() < end;)
    JSON.parse(JSON.stringify(rows(5000))).sort((a, b) => a.name < b.name ? -1 : 1).filter(r => /7$/.test(r.name));";

/// Weights: of all stacks, of those that end in a thread's entry, and of those with a named leaf.
#[derive(Default)]
struct Tally {
    all: u64,
    whole: u64,
    named: u64,
}

impl Tally {
    fn add(&mut self, weight: u64, is_whole: bool, is_named: bool) {
        self.all += weight;
        self.whole += weight * u64::from(is_whole);
        self.named += weight * u64::from(is_named);
    }

    fn percent(&self) -> [f64; 2] {
        [self.whole, self.named].map(|part| 100.0 * part as f64 / self.all as f64)
    }
}

pub struct Bench {
    folder: PathBuf,
    library: PathBuf,
    tickprof: PathBuf,
}

/// A stripped program's `_start` has no name, but it alone calls `__libc_start_main`.
fn is_whole(outermost_first: &[&str]) -> bool {
    let is_entry = |name: &&str| {
        ENTRIES.contains(&name.trim_start_matches("__GI_"))
            || GO_ENTRIES.contains(&name.trim_end_matches(".abi0"))
    };
    let starts_main = |name: &&str| name.starts_with("__libc_start_main");
    let is_marker = |name: &&str| name.starts_with('[');
    outermost_first.first().is_some_and(is_entry)
        || outermost_first.get(1).is_some_and(starts_main)
            && !outermost_first.first().is_some_and(is_marker)
}

impl Bench {
    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.folder).stdout(Stdio::null());
        command
    }

    /// Of user time, which is all that `perf` gives an ordinary user.
    fn with_tickprof(&self, options: &[&str], words: &[&str]) -> Result<Tally> {
        let tickprof = &*text(&self.tickprof);
        let mut record = self.command(
            &[&[tickprof, "record", "-o", "out.tickprof"], options, &["--"], words].concat(),
        );
        // For the program that is static.
        record.envs(options.contains(&"--preload").then_some(("PROFILE_ITSELF", "1"))).read()?;
        let mut export = Command::new(tickprof);
        export.args(["export", "--format=folded", "--mode=user"]);
        let folded = export.arg(self.folder.join("out.tickprof")).read()?;
        let mut tally = Tally::default();
        for (stack, weight) in folded.lines().filter_map(|line| line.rsplit_once(' ')) {
            let frames: Vec<&str> = stack.split(';').collect();
            let leaf = frames[frames.len() - 1];
            if leaf != "[never sampled]" {
                tally.add(
                    weight.parse()?,
                    is_whole(&frames),
                    !leaf.starts_with("0x") && !leaf.starts_with('['),
                );
            }
        }
        Ok(tally)
    }

    /// With the largest copy of the stack that it can take, which is tickprof's default.
    fn with_perf(&self, words: &[&str]) -> Result<Tally> {
        let record = "perf record -qN -e cpu-clock:u -F 1000 -m 4096 --call-graph dwarf,65528 -o perf.data --";
        self.command(&record.split(' ').chain(words.iter().copied()).collect::<Vec<_>>()).read()?;
        let script = ["script", "--no-inline", "--max-stack=2048", "-F", "ip,sym,dso", "-i"];
        let text = Command::new("perf").args(script).arg(self.folder.join("perf.data")).read()?;
        let mut tally = Tally::default();
        for sample in text.split("\n\n").filter(|sample| !sample.trim().is_empty()) {
            // Each line is `ADDRESS name (file)`. A whole stack may be followed by one in no file.
            let lines = sample.lines().rev().skip_while(|line| line.ends_with("([unknown])"));
            let names =
                lines.filter_map(|line| Some(line.trim().split_once(' ')?.1.rsplit_once(" (")?.0));
            let frames: Vec<&str> =
                names.map(|name| if name == "[unknown]" { "" } else { name }).collect();
            tally.add(1, is_whole(&frames), frames.last().is_some_and(|leaf| !leaf.is_empty()));
        }
        Ok(tally)
    }

    fn build_programs(&self) -> Result<()> {
        let source = |name: &str| repository().join("xtask/src/bench/programs").join(name);
        let mut c = self.command(&["gcc", "-O2", "-g", "-static", "-o", "static-c", "-I"]);
        c.arg(&self.library)
            .arg(source("words.c"))
            .arg(self.library.join("libtickprof.a"))
            .read()?;
        self.command(&["g++", "-O2", "-g", "-pthread", "-o", "cxx"])
            .arg(source("words.cpp"))
            .read()?;
        let mut go =
            self.command(&["go", "build", "-ldflags=-linkmode=external", "-o", "collecting"]);
        go.arg(repository().join("tests/programs/go/collecting/main.go"))
            .env("GOPROXY", "off")
            .read()?;
        self.command(&["javac", "-d", "."]).arg(source("Words.java")).read()?;
        let _ = fs::remove_dir_all(self.folder.join("database"));
        self.command(&["sh", "-c", &format!("{POSTGRES}/initdb -N database")]).read()?;
        fs::write(self.folder.join("query"), [SQL; 3].join("\n"))?;
        // Much data of the kind that people compress.
        let mut data = fs::read(&self.tickprof)?;
        data.truncate(12 << 20);
        Ok(fs::write(self.folder.join("data"), data)?)
    }

    pub fn prepare() -> Result<Self> {
        system_packages(&[
            Package::program("perf", "linux-perf").dnf("perf").pacman("perf"),
            Package::program("openssl", "openssl"),
            Package::file("/usr/bin/python3", "python3"),
            Package::program("xz", "xz-utils"),
            Package::program("git", "git"),
            Package::program("node", "nodejs"),
            Package::program("g++", "g++"),
            Package::program("go", "golang-go"),
            Package::program("javac", "default-jdk-headless"),
            Package::file("/usr/lib/postgresql", "postgresql"),
            // Without it, the C library's entry functions have no names to be known by.
            Package::file("/usr/share/doc/libc6-dbg", "libc6-dbg"),
        ])?;
        cargo("build --release --package tickprof-cli").run()?;
        let tickprof = target_dir("release")?.join("tickprof");
        let bench =
            Bench { folder: target_dir("bench-stacks")?, library: capi::build(None)?, tickprof };
        bench.build_programs()?;
        Ok(bench)
    }

    /// `options` are those of `record`.
    pub fn compare(&self, options: &[&str]) -> Result<()> {
        let (java, postgres) = (
            Vec::from_iter(JAVA.split(' ')),
            format!("{POSTGRES}/postgres --single -D database postgres <query"),
        );
        let (checkout, tickprof, sample) =
            (text(repository()), text(&self.tickprof), "node.tickprof");
        let programs: [(&str, &[&str]); 11] = [
            ("`openssl speed`", &["openssl", "speed", "-seconds", "1", "rsa2048", "ecdsap256"]),
            ("`python3`", &["/usr/bin/python3", "-c", PYTHON]),
            ("`xz -T2`", &["xz", "-T2", "--block-size=4MiB", "-c", "data"]),
            (
                "`git log -p`",
                &["git", "-C", &checkout, "log", "-p", "-C", "-C", "-B", "--word-diff"],
            ),
            ("`node`", &["node", "--perf-basic-prof", "-e", JAVASCRIPT]),
            ("static C", &["./static-c"]),
            ("C++", &["./cxx"]),
            ("Go", &["./collecting"]),
            ("Java", &java),
            ("PostgreSQL", &["sh", "-c", &postgres]),
            ("Rust (`tickprof report`)", &[&tickprof, "report", sample, sample, sample]),
        ];
        println!("| program | whole | whole in perf | leaf named | named in perf |");
        println!("| --- | --- | --- | --- | --- |");
        let mut misses = Vec::new();
        for (name, words) in programs {
            let [whole, named] = self.with_tickprof(options, words)?.percent();
            if words[0] == "node" {
                fs::copy(self.folder.join("out.tickprof"), self.folder.join(sample))?;
            }
            let [perf_whole, perf_named] = self.with_perf(words)?.percent();
            println!(
                "| {name} | {whole:.1}% | {perf_whole:.1}% | {named:.1}% | {perf_named:.1}% |"
            );
            if !(whole >= 99.0 && whole >= perf_whole - 1.0 && named >= perf_named - 1.0) {
                misses.push(name);
            }
        }
        ensure!(
            misses.is_empty(),
            "under 99% whole, or over a point behind perf: {}",
            misses.join(", ")
        );
        Ok(())
    }
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

pub fn run() -> Result<()> {
    Bench::prepare()?.compare(&["--preload"])
}
