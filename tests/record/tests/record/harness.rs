//! Building a guest, recording it, and asking about the recording.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;
use testkit::{Folded, tickprof_json, tickprof_path};
use xtask::arch::Arch;
use xtask::guest;

use crate::monitor::Monitor;

pub const STUB: &str = "-gdb unix:stub,server=on,wait=off";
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
        // The system ignores Ctrl-Z in a group that has no parent outside of it, as ours may.
        record.process_group(0);
        self.start("record", record.args(command.first().map(|_| "--")).args(command))
    }

    /// Starts QEMU with `more` options, and no recorder.
    pub fn start_alone(&self, more: &str) -> (Running, Monitor) {
        let words = self.qemu(&format!("{} {more}", Monitor::OPTION));
        (self.start("qemu", &mut guest::command(&words)), Monitor::connect(self))
    }

    /// Records QEMU's `command` until the guest has printed `text`, and for `stops` more.
    pub fn record_past(&self, options: &str, command: &[String], text: &str, stops: u64) -> Folded {
        let command = [command, &Vec::from_iter(Monitor::OPTION.split(' ').map(String::from))];
        let record = self.start_record(&format!("--rate 1000 {options}"), &command.concat());
        let mut monitor = Monitor::connect(self);
        wait_until("the guest has got far enough", || self.console().contains(text));
        self.end_after(record, &mut monitor, stops)
    }

    /// Records QEMU with `more` options, for so many `stops` of its work. Some must be in `function`.
    pub fn record(&self, more: &str, stops: u64, function: &str) -> Folded {
        let folded = self.record_past("", &self.qemu(more), "working\n", stops);
        assert!(folded.under(&[function]) > 0, "{}: {folded:?}", self.arch);
        folded
    }

    /// Records a machine of [`Self::start_alone`], for so many `stops` of its work.
    pub fn record_attached(&self, options: &str, monitor: &mut Monitor, stops: u64) -> Folded {
        let record = self.start_record(&format!("--rate 1000 --elf kernel.elf {options}"), &[]);
        self.await_attached_work();
        self.end_after(record, monitor, stops)
    }

    /// Waits until such a machine works and is sampled. Learning it takes stops too.
    pub fn await_attached_work(&self) {
        let console = || self.read("qemu.out") + &self.read("qemu.err");
        let is_recorded = || self.read("record.err").contains("recording the machine");
        wait_until("the guest works", || console().contains("working\n") && is_recorded());
    }

    fn end_after(&self, mut record: Running, monitor: &mut Monitor, stops: u64) -> Folded {
        monitor.await_samples(stops);
        record.signal("INT");
        let status = record.wait();
        let is_well = status.success() || status.signal() == Some(2);
        assert!(is_well, "{}: {status}: {}", self.arch, self.read("record.err"));
        self.folded(&[])
    }

    /// How many samples are in or below `function`. Folded stacks give their time.
    pub fn samples_under(&self, function: &str) -> u64 {
        let report = self.report();
        let mut rows = report["groups"][0]["rows"].as_array().unwrap().iter();
        rows.find(|row| row["name"] == function)
            .map_or(0, |row| row["total"]["samples"].as_u64().unwrap())
    }

    pub fn report(&self) -> Value {
        tickprof_json(["report", "--json", self.path("recording").to_str().unwrap()])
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

impl Drop for Guest {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "record said:\n{}QEMU said:\n{}",
                self.read("record.err"),
                self.read("qemu.err")
            );
        }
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

    pub fn is_suspended(&self) -> bool {
        fs::read_to_string(format!("/proc/{}/stat", self.0.id())).unwrap().contains(") T ")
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

/// Has all threads of `command` share one core of the host.
pub fn on_one_core(command: Vec<String>) -> Vec<String> {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.lines().find(|line| line.starts_with("Cpus_allowed_list")).unwrap();
    let core = allowed.rsplit(['\t', ',', '-']).next().unwrap();
    [["taskset", "-c", core].map(String::from).to_vec(), command].concat()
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

/// The weight under `names` of the stacks that are not marked as cut. A mark can stand above a root
/// too, if the stop has not read enough to know that it is one.
pub fn whole_under(folded: &Folded, names: &[&str]) -> u64 {
    folded.under(names) - folded.under_both(names, &["[truncated]"])
}

pub fn has(frames: &[String], function: &str) -> bool {
    frames.iter().any(|frame| frame == function)
}
