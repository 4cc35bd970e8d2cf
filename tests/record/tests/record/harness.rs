//! Building a guest, recording it, and asking about the recording.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Folded, tickprof_json, tickprof_path};
use xtask::arch::Arch;
use xtask::guest;

pub const ARCHITECTURES: [Arch; 5] =
    [Arch::X86_64, Arch::I386, Arch::Aarch64, Arch::Riscv64, Arch::Riscv32];

/// A kernel, in a folder of its own.
pub struct Guest {
    pub arch: Arch,
    folder: TempDir,
}

impl Guest {
    pub fn new(arch: Arch, scenario: &str) -> Self {
        Self::built_with(arch, scenario, guest::EH_FRAME)
    }

    pub fn built_with(arch: Arch, scenario: &str, flags: &str) -> Self {
        let guest = Self::empty(arch);
        guest.build(scenario, flags, "kernel.elf");
        guest
    }

    pub fn empty(arch: Arch) -> Self {
        Self { arch, folder: tempfile::tempdir().unwrap() }
    }

    pub fn build(&self, scenario: &str, flags: &str, name: &str) {
        guest::kernel(self.arch, scenario, flags, &self.path(name)).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into_owned()
    }

    /// What the guest has printed under `record`. Semihosting's output goes to standard error.
    pub fn console(&self) -> String {
        self.read(if self.arch == Arch::Aarch64 { "record.err" } else { "record.out" })
    }

    /// Waits until the guest has booted, and says that it works.
    pub fn await_work(&self) {
        wait_until("the guest works", || self.console().contains("working\n"));
    }

    /// QEMU's command line, with `more` options.
    pub fn qemu(&self, more: &str) -> Vec<String> {
        let more = format!("-pidfile qemu.pid {more}");
        let more = more.split_whitespace().map(String::from);
        guest::qemu(self.arch, Path::new("kernel.elf")).into_iter().chain(more).collect()
    }

    /// Runs `command` in the folder. What it prints goes to `name.out` and `name.err` there.
    pub fn start(&self, name: &str, command: &mut Command) -> Running {
        let file = |ending| File::create(self.path(name).with_extension(ending)).unwrap();
        command.current_dir(self.folder.path()).stdin(Stdio::piped());
        Running(command.stdout(file("out")).stderr(file("err")).spawn().unwrap())
    }

    /// Starts `tickprof record`, with `options` and then `command`, if there is one.
    pub fn start_record(&self, options: &str, command: &[String]) -> Running {
        let mut record = Command::new(tickprof_path());
        record.args(["record", "-o", "recording"]).args(options.split_whitespace());
        self.start("record", record.args(command.first().map(|_| "--")).args(command))
    }

    /// Records, by default at 1000 Hz, until there are `samples` that `accept` takes. A busy host needs longer.
    pub fn record_until(
        &self,
        options: &str,
        command: &[String],
        samples: u64,
        accept: impl Fn(&[String]) -> bool,
    ) -> Folded {
        for millis in (0..7).map(|attempt| (300 + samples * 3 / 2) << attempt) {
            let rate = if options.contains("--rate") { "" } else { "--rate 1000" };
            let options = format!("{rate} --duration {millis}ms {options}");
            let status = self.start_record(&options, command).wait();
            assert!(status.success(), "{}: {status}: {}", self.arch, self.read("record.err"));
            let folded = self.folded(&[]);
            if folded.weight_where(&accept) >= samples {
                return folded;
            }
        }
        panic!("{}: too few of the samples that were wanted: {:?}", self.arch, self.folded(&[]));
    }

    /// The same for QEMU with `more` options, until `samples` are in or below `function`.
    pub fn record(&self, more: &str, samples: u64, function: &str) -> Folded {
        self.record_until("", &self.qemu(more), samples, |frames| has(frames, function))
    }

    pub fn folded(&self, options: &[&str]) -> Folded {
        Folded::export(&self.path("recording"), options)
    }

    pub fn info(&self) -> Value {
        tickprof_json(["info", "--json", self.path("recording").to_str().unwrap()])
    }

    pub fn warns_of(&self, kind: &str) -> bool {
        self.info()["warnings"].as_array().unwrap().iter().any(|warning| warning["kind"] == kind)
    }

    pub fn qemu_id(&self) -> String {
        wait_until("QEMU has started", || self.read("qemu.pid").ends_with('\n'));
        self.read("qemu.pid").trim().to_owned()
    }

    /// Whether a QEMU that was started in the folder still runs.
    pub fn has_qemu(&self) -> bool {
        let folder = self.folder.path().canonicalize().unwrap();
        let mut processes = fs::read_dir("/proc").unwrap().flatten();
        processes.any(|process| {
            let link = |name| fs::read_link(process.path().join(name)).unwrap_or_default();
            link("cwd") == folder && link("exe").to_string_lossy().contains("qemu-system")
        })
    }
}

/// A process, which ends when this is dropped.
pub struct Running(Child);

impl Running {
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the process has ended", || self.0.try_wait().unwrap().is_some());
        self.0.wait().unwrap()
    }

    pub fn type_in(&mut self, text: &str) {
        self.0.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
    }

    pub fn signal(&self, name: &str) {
        signal(&self.0.id().to_string(), name);
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // It has usually ended already.
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn signal(process: &str, name: &str) {
    let kill = format!("kill -{name} {process}");
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[track_caller]
pub fn wait_until(what: &str, mut is_so: impl FnMut() -> bool) {
    let started = Instant::now();
    while !is_so() {
        assert!(started.elapsed() < Duration::from_secs(60), "waited in vain until {what}");
        sleep(Duration::from_millis(5));
    }
}

pub fn has(frames: &[String], function: &str) -> bool {
    frames.iter().any(|frame| frame == function)
}
