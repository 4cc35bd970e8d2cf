//! Booting a kernel for the running test, and asking about its profile.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;
use testkit::{Folded, repository, run_within, tickprof_json};
use xtask::arch::Arch;
use xtask::bench::kernel::{SERIAL_ROWS, check, measure_serial};
use xtask::kernel::{Image, fact};
use xtask::qemu::Machine;
use xtask::shell::target_dir;

/// 32 ns an instruction: about 30,000 of them between two samples.
pub const SHIFT: u32 = 5;

/// The ELF of `image`, built once for all tests.
pub fn built(image: Image, arch: Arch) -> PathBuf {
    static BUILT: Mutex<Vec<(Image, Arch, PathBuf)>> = Mutex::new(Vec::new());
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if let Some((.., elf)) = built.iter().find(|known| (known.0, known.1) == (image, arch)) {
        return elf.clone();
    }
    let elf = image.build(arch).unwrap();
    built.push((image, arch, elf.clone()));
    elf
}

/// A file in the running test's own folder.
pub fn scratch(name: &str) -> PathBuf {
    let test = thread::current().name().expect("tests have named threads").replace("::", "-");
    target_dir(Path::new("qemu").join(test)).unwrap().join(name)
}

/// A machine that is ready to boot `image`, and the profile that it will leave.
pub fn prepare(arch: Arch, image: Image, options: &str) -> (Machine, Profile) {
    let (elf, log) = (built(image, arch), scratch("serial.log"));
    (Machine::new(arch, &elf, &log).append(options), Profile { input: log, elves: vec![elf] })
}

/// Runs `image` to its end, repeatably.
pub fn run(arch: Arch, image: Image, options: &str) -> Profile {
    let (machine, profile) = prepare(arch, image, options);
    machine.icount(SHIFT).run().unwrap();
    profile
}

/// Runs `cargo xtask demo`, and checks what it prints and draws.
pub fn run_demo(arch: &str) -> Profile {
    let folder = repository().join(format!("target/demo/{arch}"));
    if folder.exists() {
        fs::remove_dir_all(&folder).unwrap();
    }
    let mut demo = Command::new(env!("CARGO"));
    demo.current_dir(repository()).args(["xtask", "demo", "--arch", arch]);
    let printed = run_within(&mut demo, Duration::from_secs(1800)).succeeded().stdout;
    let graph = fs::read_to_string(folder.join("flamegraph.svg")).unwrap();
    for name in WORK {
        assert!(printed.contains(name), "{printed}");
        assert!(graph.contains(name));
    }

    Profile { input: folder.join("serial.log"), elves: vec![folder.join("kernel.elf")] }
}

/// Runs one of the scenarios, whose name may be followed by options.
pub fn scenario(arch: Arch, name: &str) -> Profile {
    run(arch, Image::SCENARIOS, &format!("scenario={name}"))
}

/// A serial log or a memory image, with the files that ran.
pub struct Profile {
    pub input: PathBuf,
    pub elves: Vec<PathBuf>,
}

impl Profile {
    pub fn text(&self) -> String {
        fs::read_to_string(&self.input).unwrap()
    }

    /// The number that the kernel itself printed as `name=`.
    #[track_caller]
    pub fn fact(&self, name: &str) -> u64 {
        fact(&self.text(), name).unwrap()
    }

    /// Runs `tickprof <verb> --json`, with `options`.
    #[track_caller]
    pub fn json(&self, verb: &str, options: &[&str]) -> Value {
        tickprof_json([&[verb, self.input.to_str().unwrap(), "--json"], options].concat())
    }

    #[track_caller]
    pub fn report(&self, options: &[&str]) -> Value {
        self.json("report", &self.with_elves(options))
    }

    #[track_caller]
    pub fn folded(&self, options: &[&str]) -> Folded {
        Folded::export(&self.input, &self.with_elves(options))
    }

    /// The summary of a dump that is whole, and has kept or lost each sample that was `offered`.
    /// That count must not be the dump's: it is the kernel's own, or the limit that was set.
    #[track_caller]
    pub fn whole(&self, options: &[&str], offered: u64) -> Value {
        let info = self.json("info", options);
        assert_eq!(info["whole"], true, "{info}");
        assert_eq!(info["damaged_lines"], 0, "{info}");
        assert_eq!(number(&info["samples"]) + number(&info["lost"]), offered, "{info}");
        assert_eq!(info["taken"], offered, "{info}");
        info
    }

    /// Holds the log of the demo's workload to the budget for serial bytes.
    #[track_caller]
    pub fn assert_compact(&self, arch: Arch, samples: u64) {
        check(arch, SERIAL_ROWS, &measure_serial(&self.text(), samples)).unwrap();
    }

    /// The kinds of the report's warnings.
    #[track_caller]
    pub fn warnings(&self) -> Vec<String> {
        let report = self.report(&[]);
        list(&report["warnings"])
            .iter()
            .map(|warning| warning["kind"].as_str().unwrap().into())
            .collect()
    }

    /// The message of the report's warning of this kind.
    #[track_caller]
    pub fn warning(&self, kind: &str) -> String {
        let warnings = &self.report(&[])["warnings"];
        let warning = list(warnings).iter().find(|warning| warning["kind"] == kind);
        warning.unwrap_or_else(|| panic!("no {kind} in {warnings}"))["message"]
            .as_str()
            .unwrap()
            .into()
    }

    pub fn with_elves<'a>(&'a self, options: &[&'a str]) -> Vec<&'a str> {
        let elves = self.elves.iter().flat_map(|elf| ["--elf", elf.to_str().unwrap()]);
        elves.chain(options.iter().copied()).collect()
    }
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap_or_else(|| panic!("{value} is no count"))
}

#[track_caller]
pub fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("{value} is no list"))
}

pub fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole as f64
}

#[track_caller]
pub fn assert_near<const N: usize>(found: [f64; N], expected: [f64; N], points: f64) {
    let is_near =
        found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() <= points);
    assert!(is_near, "{found:.1?} is not within {points} of {expected:?}");
}

pub const WORK: [&str; 3] = ["work_60", "work_30", "work_10"];

/// Every call that the workload makes.
const CALLS: &[(&str, &[&str])] = &[
    ("round", &["heavy_phase", "light_phase", "count_queens"]),
    ("heavy_phase", &["work_60"]),
    ("light_phase", &["work_30", "finishing_touch"]),
    ("finishing_touch", &["work_10"]),
    ("work_60", &["batch"]),
    ("work_30", &["batch"]),
    ("work_10", &["batch"]),
    ("batch", &["fill_randomly", "heap_sort", "crc32"]),
    ("heap_sort", &["sift_down"]),
    ("count_queens", &["count_queens"]),
];

/// Checks that in every stack, the workload's functions start at `root`, unless it says that it is
/// truncated, and really call each other.
#[track_caller]
pub fn assert_callers(folded: &Folded, root: &str) {
    let calls = |caller: &str, callee: &str| {
        CALLS.iter().any(|call| call.0 == caller && call.1.contains(&callee))
    };
    let mut checked = 0;
    for (frames, weight) in &folded.0 {
        let names = frames.iter().filter_map(|frame| Some(frame.split_once("::workload::")?.1));
        let names: Vec<&str> = names.filter(|name| !name.contains("::")).collect();
        let is_right = (frames[0] == "[truncated]"
            || names.first().is_none_or(|first| *first == root))
            && names.windows(2).all(|pair| calls(pair[0], pair[1]));
        assert!(is_right, "{weight} samples have a stack that never was: {frames:#?}");
        checked += names.len();
    }
    assert!(checked > 0, "the workload is not in the profile: {folded:?}");
}

/// Checks that 99% of the stacks reach their root.
#[track_caller]
pub fn assert_whole(folded: &Folded) {
    let cut = folded.under(&["[unknown]"]) + folded.under(&["[truncated]"]);
    assert!(cut * 100 <= folded.total(), "{cut} stacks are cut: {folded:?}");
}

/// Checks a profile of `workload::round` that has at least `samples` in the three functions.
#[track_caller]
pub fn assert_workload(folded: &Folded, samples: u64) {
    let found: u64 = WORK.iter().map(|name| folded.under(&[name])).sum();
    assert!(found >= samples, "only {found} samples");
    // Four standard errors of the largest share: 2 points at 10,000 samples.
    assert_near(folded.shares(WORK), [60.0, 30.0, 10.0], 200.0 / (samples as f64).sqrt());
    assert_callers(folded, "round");
}
