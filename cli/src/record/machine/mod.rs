//! Sampling a machine from outside, through QEMU's debugger stub or a `plain` one.
//!
//! ```text
//! timer ─▶ recorder ─▶ guest ─▶ unwind, locate ─▶ memory ─▶ interface
//!             └─▶ modes, times, dump                            ▲
//!     connection ◀─ stub ◀─ direct, forecast ◀─ qemu ─▶ paging ─┘
//! ```

#[cfg_attr(not(unix), path = "no_catcher.rs")]
mod catcher;
mod census;
mod clusters;
mod command_line;
mod connection;
mod counting;
#[cfg(target_os = "linux")]
mod direct;
mod dump;
mod events;
#[cfg(test)]
mod fake;
mod forecast;
mod guest;
mod hidden;
mod host;
mod interface;
mod locate;
mod memory;
mod modes;
mod owners;
mod paging;
mod parking;
mod plain;
mod qemu;
mod ram;
mod recorder;
mod registers;
mod segments;
mod socket;
mod standstill;
mod stub;
#[cfg(target_os = "linux")]
mod suspension;
mod timer;
mod times;
mod unwind;
mod waits;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use socket2::Socket;

pub use self::catcher::Catcher;
#[cfg(unix)]
pub use self::catcher::stand_in;
pub use self::command_line::CommandLine;
use self::connection::{Connection, Fault};
use self::counting::Counting;
pub use self::counting::Window;
#[cfg(unix)]
pub use self::counting::equip::prepare as prepare_plugin;
use self::events::Events;
use self::interface::Machine;
use self::locate::Locator;
use self::modes::Start;
use self::plain::{Link, Plain};
use self::qemu::Qemu;
use self::recorder::{Recorder, runs};
pub use self::socket::spawn;
use self::stub::Stub;
use super::{Guard, Options, found_note};
use crate::model::warning::Warning;
use crate::symbols::Executable;

const DEFAULT_RATE: u32 = 250;
/// How long a QEMU may take to answer: one that we start, and one that is running.
const STARTING: Duration = Duration::from_secs(20);
const ATTACHING: Duration = Duration::from_secs(5);

/// A QEMU that has been given our stub, and waits for us.
pub struct Launch {
    socket: Socket,
    /// One behind `sudo` has none.
    events: Option<Socket>,
    line: CommandLine,
    /// Where the paths of its command line start.
    folder: PathBuf,
}

/// How the recording of one machine ended.
#[derive(Default)]
pub struct Recorded {
    /// Whether QEMU ended before the sampling did.
    pub has_exited: bool,
    /// Those that its command line names.
    pub binaries: Vec<PathBuf>,
    pub warnings: Vec<Warning>,
    /// What cut the recording short. The dump holds what was sampled until then.
    pub failure: Option<anyhow::Error>,
}

impl Launch {
    /// Samples the machine, and ends QEMU if the recording ends first.
    pub fn record(self, dump: &Path, options: &Options<'_>) -> Result<Recorded> {
        let Self { socket, events, line, folder } = self;
        let _guard = quit_if_killed(&socket)?;
        let loaded = Vec::from_iter(line.loaded_files().iter().map(|path| folder.join(path)));
        let binaries = Vec::from_iter(loaded.iter().filter(|path| is_elf(path)).cloned());
        let files = executables(&[&binaries, options.binaries].concat())?;
        let booted = Vec::from_iter(loaded.into_iter().take(1).filter(|of| is_elf(of)));
        let booted = Executable::all(&booted)?;
        let kernel = files.iter().position(|file| booted.iter().any(|of| of.code == file.code));

        if line.has_debugger() {
            options.progress.note("QEMU can have only one debugger, so its -s or -gdb is left out");
        }
        let start = Start { kernel, is_at_reset: true };
        let mut recorder = match prepare(socket, STARTING, || Ok(files), Some(start), dump, options)
        {
            Err(Fault::Ended) => {
                options.progress.note(&format!(
                    "{} ended before its machine ran; check that the command works without \
                     tickprof. If its accelerator cannot be debugged, give it -accel tcg",
                    line.name()
                ));
                return Ok(Recorded { has_exited: true, ..Recorded::default() });
            }
            recorder => recorder.map_err(explain)?,
        };
        if events.is_none() && !recorder.machine.reads_ram_directly() {
            options.progress.note(
                "QEMU runs as root, so some stacks will be cut; for whole ones, write `sudo \
                 tickprof record -- COMMAND`",
            );
        }
        recorder.machine.events = events.and_then(Events::new);
        if line.starts_paused() {
            options.progress.note("QEMU has -S, so the machine waits for `cont` in its monitor");
            recorder.machine.stub.note_pause();
        }
        let recorded = Counting::prepare(&mut recorder, (&line, &folder), options)
            .map(|counting| record(&mut recorder, counting, options));
        recorder.machine.stub.quit();
        Ok(Recorded { binaries, ..recorded.map_err(explain)? })
    }
}

/// Samples the machine that is running at `address`, and leaves it so.
pub fn attach(address: &str, dump: &Path, options: &Options<'_>) -> Result<Recorded> {
    let socket = socket::connect(address, options)?;
    let (halted_at, at_address) =
        (Instant::now(), |fault| explain(fault).context(address.to_owned()));
    let mut link = Link::new(socket.try_clone()?).map_err(at_address)?;
    if !plain::is_qemu(&mut link).map_err(at_address)? {
        let _guard = plain::resume_if_killed(&socket)?;
        return record_plain(Plain::new(link, halted_at).map_err(at_address)?, dump, options);
    }
    link.hand_over();
    // They may have been built during the wait.
    let files = || executables(options.binaries);
    let recorder = prepare(socket, ATTACHING, files, None, dump, options);
    Ok(record(&mut recorder.map_err(at_address)?, None, options))
}

fn record_plain(mut machine: Plain, dump: &Path, options: &Options<'_>) -> Result<Recorded> {
    let mut files = executables(options.binaries)?;
    machine.allow(&files)?;
    add_found(&mut files, &machine, options);
    let rate = options.rate.unwrap_or(DEFAULT_RATE).min(machine.highest_rate);
    let mut recorder = Recorder::new(machine, files, &Start::default(), dump, rate)?;
    options.progress.start(&format!("the machine at up to {rate} Hz"));
    let (fault, length) = timer::run(&mut recorder, None, options);
    Ok(finish(&mut recorder, fault, length, options))
}

fn add_found(files: &mut Vec<Executable>, machine: &impl Machine, options: &Options<'_>) {
    if !Executable::add_found(files, Path::new("."), |arch| runs(machine.model(), arch)) {
        options
            .progress
            .note("this folder is too large to search it all: if names are missing, add --elf");
    }
}

/// It reaches a QEMU that has left the command's family, too.
fn quit_if_killed(socket: &Socket) -> Result<Guard> {
    let mut batch = b"+\x03".to_vec();
    connection::frame(&mut batch, &stub::monitor("quit"));
    Guard::of_socket(socket, &batch)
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
    files: impl FnOnce() -> Result<Vec<Executable>>,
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
    let start = start.unwrap_or(Start { kernel: None, is_at_reset });
    let (mut files, machine) = (files()?, Qemu::new(stub, options.signals.clone())?);
    add_found(&mut files, &machine, options);
    let rate = options.rate.unwrap_or(DEFAULT_RATE);
    let model = machine.model();
    let mut around = Some(move || Executable::around(Path::new("."), |arch| runs(model, arch)));
    let looks_now = files.iter().all(Executable::is_module) || options.window.is_given();
    files.extend(around.take_if(|_| looks_now).into_iter().flat_map(|look| look()));
    let mut recorder = Recorder::new(machine, files, &start, dump, rate)?;
    recorder.guest.locator.look_further = around.map(|look| Box::new(look) as _);
    if recorder.machine.describe().icount != 0 && !options.counts {
        options.progress.note("-icount makes samples gather at device accesses: leave it out");
    }
    if let left_out @ 1.. = recorder.machine.cpus_left_out {
        options.progress.note(&format!("{left_out} CPUs of another architecture are not sampled"));
    }
    if !options.needs_plugin() {
        options.progress.start(&format!("the machine at {rate} Hz"));
    }
    Ok(recorder)
}

fn record(
    recorder: &mut Recorder<Qemu>,
    counting: Option<Counting<'_>>,
    options: &Options<'_>,
) -> Recorded {
    let (fault, length) = match (recorder.machine.stub.resume(), counting) {
        (Ok(()), Some(mut counting)) => counting.run(recorder, options),
        (Ok(()), None) => timer::run(recorder, None, options),
        (Err(fault), _) => (Some(fault), Duration::ZERO),
    };
    finish(recorder, fault, length, options)
}

fn finish(
    recorder: &mut Recorder<impl Machine>,
    fault: Option<Fault>,
    length: Duration,
    options: &Options<'_>,
) -> Recorded {
    let finished = recorder.finish(length);
    say_what_was_found(&recorder.guest.locator, options);
    let has_exited = matches!(fault, Some(Fault::Ended));
    // A guest that ends the run has moved.
    let may_stand = !has_exited || !recorder.machine.was_ended_by_guest();
    let standstill =
        may_stand.then(|| recorder.standstill.warning(length, &recorder.guest.locator));
    let failure = fault.filter(|_| !has_exited).map(explain);
    let warning = failure.as_ref().map(|it| Warning::RecordingFailed { cause: format!("{it:#}") });
    let warnings = standstill.flatten().into_iter().chain(warning).collect();
    Recorded { has_exited, warnings, failure: failure.or(finished.err()), binaries: Vec::new() }
}

fn say_what_was_found(locator: &Locator, options: &Options<'_>) {
    if locator.files.iter().all(|file| !file.is_named) && locator.files_seen().count() == 0 {
        options.progress.note("no file below this folder has the machine's code: add --elf KERNEL");
    }
    let found = locator.files_seen().filter(|file| file.is_found).map(Executable::path);
    found_note(found).inspect(|note| options.progress.note(note));
}

fn explain(fault: Fault) -> anyhow::Error {
    match fault {
        Fault::Failed(error) => error,
        Fault::CutShort => anyhow!("a signal to QEMU has cut a stop short; record again"),
        Fault::Ended => {
            anyhow!("the debugger stub hung up; check that it still runs")
        }
    }
}
