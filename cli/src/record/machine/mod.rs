//! Sampling an emulated machine from outside, through QEMU's debugger stub.
//!
//! ```text
//! timer ─▶ recorder ─▶ guest ─▶ unwind, locate ─▶ memory ─▶ interface
//!             └─▶ modes, times, dump                            ▲
//!     connection ◀─ stub ◀─ direct, forecast ◀─ qemu ─▶ paging ─┘
//! ```

mod clusters;
mod command_line;
mod connection;
mod cpu;
#[cfg(target_os = "linux")]
mod direct;
mod dump;
#[cfg(test)]
mod fake;
mod forecast;
mod guest;
mod host;
mod interface;
mod locate;
mod memory;
mod modes;
mod paging;
mod qemu;
mod ram;
mod recorder;
mod registers;
mod socket;
mod stub;
#[cfg(target_os = "linux")]
mod suspension;
mod timer;
mod times;
mod unwind;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use socket2::Socket;

use self::command_line::CommandLine;
use self::connection::{Connection, Fault};
use self::interface::Machine;
use self::modes::Start;
use self::qemu::Qemu;
use self::recorder::Recorder;
use self::stub::Stub;
use super::child::Child;
use super::{Guard, Options, Outcome};
use crate::model::warning::Warning;
use crate::symbols::Executable;

const DEFAULT_RATE: u32 = 250;
/// How long a QEMU may take to answer: one that we start, and one that is running.
const STARTING: Duration = Duration::from_secs(20);
const ATTACHING: Duration = Duration::from_secs(5);

pub fn is_emulator(command: &[OsString]) -> bool {
    CommandLine::of(command).is_some()
}

/// Runs QEMU, and ends it if the recording ends first.
pub fn launch(command: &[OsString], dump: &Path, options: &Options<'_>) -> Result<Outcome> {
    let line = CommandLine::of(command).context("the command is not a qemu-system-*")?;
    let binaries = Vec::from_iter(line.loaded_files().into_iter().filter(|path| is_elf(path)));
    let files = executables(&[&binaries, options.binaries].concat())?;
    let booted = Vec::from_iter(line.loaded_files().into_iter().take(1).filter(|of| is_elf(of)));
    let booted = Executable::all(&booted)?;
    let kernel = files.iter().position(|file| booted.iter().any(|of| of.code == file.code));

    let (mut child, socket) = socket::spawn(&line, options.signals)?;
    let _guard = guard(&socket, &[stub::monitor("quit")])?;
    let start = Start { kernel, is_at_reset: true, has_firmware: line.has_firmware() };
    let mut recorder = match prepare(socket, STARTING, files, Some(start), dump, options) {
        Err(Fault::Ended) => bail!(
            "{} ended before its machine ran ({}); check that the command works without tickprof",
            line.name(),
            exit_of(&mut child)?
        ),
        recorder => recorder.map_err(explain)?,
    };
    if line.starts_paused() {
        options.progress.note("QEMU has -S, so the machine waits for `cont` in its monitor");
        recorder.machine.stub.note_pause();
    }
    let (has_exited, mut outcome) = record(&mut recorder, dump, options);
    let status = has_exited.then(|| exit_of(&mut child)).transpose();
    recorder.machine.stub.quit();
    outcome.binaries.extend(binaries);
    match status {
        Ok(status) => outcome.status = status,
        Err(error) => _ = outcome.failure.get_or_insert(error),
    }
    Ok(outcome)
}

/// For a QEMU whose stub has hung up.
fn exit_of(child: &mut Child) -> Result<ExitStatus> {
    let started = Instant::now();
    while started.elapsed() < STARTING {
        match child.status()? {
            Some(status) => return Ok(status),
            None => sleep(Duration::from_millis(5)),
        }
    }
    Err(explain(Fault::Ended))
}

/// Samples a QEMU that is running, and leaves it so.
pub fn attach(address: &str, dump: &Path, options: &Options<'_>) -> Result<Outcome> {
    let files = executables(options.binaries)?;
    let socket = socket::connect(address, options.signals)?;
    let recorder = prepare(socket, ATTACHING, files, None, dump, options).map_err(explain);
    Ok(record(&mut recorder.with_context(|| address.to_owned())?, dump, options).1)
}

/// Makes `requests` of the stub if this process is killed.
fn guard(socket: &Socket, requests: &[String]) -> Result<Guard> {
    let (mut guard, mut batch) = (Guard::of_socket(socket)?, b"+\x03".to_vec());
    requests.iter().for_each(|request| connection::frame(&mut batch, request));
    guard.order(&batch);
    Ok(guard)
}

fn is_elf(path: &Path) -> bool {
    use object::FileKind::{self, Elf32, Elf64};
    let file = path.is_file().then(|| fs::File::open(path).ok()).flatten();
    file.is_some_and(|file| {
        matches!(FileKind::parse(&object::ReadCache::new(file)), Ok(Elf32 | Elf64))
    })
}

/// Those that were named are read now, and not while the machine waits.
fn executables(arguments: &[PathBuf]) -> Result<Vec<Executable>> {
    let files = Executable::all(arguments)?;
    files.iter().filter(|file| file.is_named).for_each(Executable::load);
    Ok(files)
}

/// Learns the machine. One that has not run yet is left held. Without a `start`, the machine is asked.
fn prepare(
    socket: Socket,
    patience: Duration,
    files: Vec<Executable>,
    start: Option<Start>,
    dump: &Path,
    options: &Options<'_>,
) -> Result<Recorder<Qemu>, Fault> {
    let gives_up = |waited| waited > patience || options.signals.asked_to_stop();
    let mut stub = Stub::open(Connection::new(socket)?, &gives_up)?;
    let is_at_reset = stub.ask_monitor("info status")?.contains("prelaunch");
    if start.is_none() && !is_at_reset {
        stub.resume()?;
    }
    let start = start.unwrap_or(Start { kernel: None, is_at_reset, has_firmware: true });
    if files.is_empty() {
        options.progress.note("no ELF was given, so there will be no names: add --elf KERNEL");
    }
    let rate = options.rate.unwrap_or(DEFAULT_RATE);
    let recorder = Recorder::new(Qemu::new(stub)?, files, &start, dump, rate)?;
    if recorder.machine.describe().icount != 0 {
        options.progress.note("-icount makes samples gather at device accesses: leave it out");
    }
    if let left_out @ 1.. = recorder.machine.cpus_left_out {
        options.progress.note(&format!("{left_out} CPUs of another architecture are not sampled"));
    }
    options.progress.start(&format!("the machine at {rate} Hz"));
    Ok(recorder)
}

/// Also says whether QEMU has exited.
fn record(recorder: &mut Recorder<Qemu>, dump: &Path, options: &Options<'_>) -> (bool, Outcome) {
    let (fault, length) = match recorder.machine.stub.resume() {
        Ok(()) => timer::run(recorder, options),
        Err(fault) => (Some(fault), Duration::ZERO),
    };
    let finished = recorder.finish(length);
    let has_exited = matches!(fault, Some(Fault::Ended));
    let failure = fault.filter(|_| !has_exited).map(explain);
    let mut outcome =
        Outcome { dumps: vec![dump.to_owned()], is_of_machine: true, ..Outcome::default() };
    outcome
        .warnings
        .extend(failure.iter().map(|it| Warning::RecordingFailed { cause: format!("{it:#}") }));
    outcome.failure = failure.or(finished.err());
    (has_exited, outcome)
}

fn explain(fault: Fault) -> anyhow::Error {
    match fault {
        Fault::Failed(error) => error,
        Fault::Ended => {
            anyhow!("the debugger stub hung up; check that it is QEMU's, and still runs")
        }
    }
}
