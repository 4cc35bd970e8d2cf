//! `tickprof record`

use std::borrow::Cow;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{ArgGroup, Args, ValueEnum, ValueHint};
use tickprof::format::{SourceKind, System};

use super::recording::{self, Contents};
use super::shared::{Binaries, Code};
use super::values::parse_duration;
use crate::analysis::filter::{Filter, Idle};
use crate::analysis::group::Grouping;
use crate::analysis::report::View;
use crate::input::{DEFAULT_FILE, PREVIOUS_FILE};
use crate::model::measure::Measure;
use crate::model::profile::Profile;
use crate::record::{
    Clock, Destination, Guard, Merit, Options, Outcome, Partial, Placement, Progress, Saved,
    Signals, Target, Way, Window, end_like, say,
};
use crate::render::output;
use crate::render::views::report;
use crate::symbols::Symbolizer;

const EXAMPLES: &str = "\
Examples:
  tickprof record -- make run
  tickprof record -- qemu-system-x86_64 -kernel kernel.elf
  tickprof record --elf kernel.elf --elf user/ -- qemu-system-i386 -hda disk.img
  tickprof record --gdb localhost:1234 --elf kernel.elf --duration 5s
  tickprof record --clock instructions --stop-at shell_main -- make run
  tickprof record -- ./my-program its arguments
  tickprof record --repeat 5 -- ./my-benchmark
  tickprof record --pid 1234 --duration 10s
  tickprof record --clock wall -o build.tickprof -- make -j8

Then `tickprof report` shows where the time went, and `tickprof diff` compares the last two.
The exit status is the command's.";

const TOP_FUNCTIONS: usize = 10;

/// Profile a kernel in QEMU, or a program and its children, with no line changed
#[derive(Args)]
#[command(after_help = EXAMPLES, group = ArgGroup::new("target").required(true))]
pub struct Record {
    /// What to run, with its arguments: QEMU, any command that starts it, or a program
    #[arg(value_name = "COMMAND", group = "target", trailing_var_arg = true)]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    /// Attach to the debugger stub of a QEMU or a debug probe, such as localhost:1234, and leave it running
    #[arg(long, value_name = "ADDRESS", group = "target", conflicts_with = "clock")]
    gdb: Option<String>,
    /// Attach to a running Linux process and its threads, and leave it running
    #[arg(short, long, value_name = "PID", group = "target", conflicts_with = "preload")]
    pid: Option<u32>,
    /// Sample a Linux program through perf events, with nothing of ours inside it [default: where
    /// the kernel gives samples of system time too, or the program cannot be preloaded]
    #[arg(long, conflicts_with_all = ["gdb", "preload"])]
    outside: bool,
    /// Sample a program with a profiler that is preloaded into each of its processes
    #[arg(long, conflicts_with = "gdb")]
    preload: bool,
    /// Record the command's own processes, even if it starts a machine
    #[arg(long, conflicts_with = "gdb")]
    as_program: bool,
    /// Where to write the recording [default: profile.tickprof, and the one before is kept as
    /// profile.old.tickprof]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
    /// Samples a second, up to 10000 [default: 250 for QEMU, 1000 for a program]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=10_000))]
    rate: Option<u32>,
    /// Stop after this long, such as 5s, and end the command. It starts again with the first
    /// machine [default: when it ends, or on Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = parse_length)]
    duration: Option<Duration>,
    /// Run the command this many times into one recording, so that `diff` knows how runs vary
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1000))]
    #[arg(conflicts_with_all = ["gdb", "pid"])]
    repeat: Option<u32>,
    /// What to measure [default: cpu]
    #[arg(long)]
    clock: Option<Measured>,
    /// For a machine: record only from this function's first entry
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["gdb", "as_program", "pid"])]
    start_at: Option<String>,
    /// For a machine: end the run at this function's next entry
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["gdb", "as_program", "pid"])]
    stop_at: Option<String>,
    #[command(flatten)]
    binaries: Binaries,
    #[command(flatten)]
    code: Code,
    /// What the recording keeps in place of the command and its arguments, which may be secret
    #[arg(long, value_name = "TEXT")]
    title: Option<String>,
}

fn parse_length(text: &str) -> Result<Duration, String> {
    let length = Duration::try_from_secs_f64(parse_duration(text)?).ok();
    let lengths = Duration::from_millis(1)..=Duration::from_secs(365 * 24 * 3600);
    length.filter(|it| lengths.contains(it)).ok_or_else(|| "give from 1ms to a year".into())
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Measured {
    /// A program's CPU time
    Cpu,
    /// A program's real time, which also shows where it waits
    Wall,
    /// A machine's instructions and calls, counted exactly, in a run that repeats
    Instructions,
}

impl Record {
    pub fn run(self) -> Result<ExitCode> {
        let counts = self.clock == Some(Measured::Instructions);
        let window = Window([&self.start_at, &self.stop_at].map(Option::as_deref));
        ensure!(
            !counts || self.rate.is_none(),
            "--rate is for time: leave it out to count instructions"
        );
        ensure!(
            !(counts && (self.as_program || self.pid.is_some())),
            "only a machine's instructions are counted: give a command that starts QEMU"
        );
        let destination = Destination::new(self.output)?;
        Symbolizer::check(&self.binaries.elf)?;
        let words = self.command.iter().map(|word| word.to_string_lossy());
        // A shell would not need `CPUS=2` in quotes.
        let quoted = |word: Cow<'_, str>| match shell_words::quote(&word.replace('=', "-")) {
            Cow::Borrowed(_) => word.into_owned(),
            Cow::Owned(_) => shell_words::quote(&word).into_owned(),
        };
        let contents = Contents {
            binaries: &self.binaries,
            command: self.title.unwrap_or_else(|| Vec::from_iter(words.map(quoted)).join(" ")),
            keeps_code: !self.code.no_code,
        };
        let progress = Progress::new(!self.command.is_empty());
        let command = if self.as_program { Target::Program } else { Target::Command };
        let running = self.gdb.map(Target::Stub).or(self.pid.map(Target::Process));
        let target = running.unwrap_or(command(self.command));
        let signals = Signals::catch().context("cannot catch signals")?;
        let folder = private_folder().context("cannot make a temporary folder; check TMPDIR")?;
        let guard = Guard::of_folder(folder.path())?;
        let mut partial = Partial::new(destination.file());

        let began = SystemTime::now();
        let options = Options {
            rate: self.rate,
            clock: self.clock.and_then(|clock| match clock {
                Measured::Cpu => Some(Clock::Cpu),
                Measured::Wall => Some(Clock::Wall),
                Measured::Instructions => None,
            }),
            counts,
            window,
            way: self.outside.then_some(Way::Outside).or(self.preload.then_some(Way::Preload)),
            duration: self.duration,
            binaries: &self.binaries.elf,
            folder: folder.path(),
            progress: &progress,
            signals: &signals,
        };
        let mut outcome = match self.repeat {
            Some(times @ 2..) => target.repeat(times, &options, &mut partial)?,
            _ => target.record(&options, &mut partial)?,
        };
        if options.needs_plugin() && !outcome.is_of_machine {
            outcome.dumps.clear();
            outcome.failure = Some(anyhow!(
                "the command started no QEMU that could be caught, and --clock instructions, \
                 --start-at and --stop-at are for machines"
            ));
        }
        drop(progress);
        signals.begin_saving();
        outcome.began = Some(began);
        if outcome.dumps.is_empty() {
            outcome.warnings.iter().for_each(|warning| say(&warning.to_string()));
            let nothing = || anyhow!("nothing was recorded");
            outcome.failure = outcome.failure.or_else(|| Some(nothing()));
        } else if let Err(error) = keep(&mut outcome, &contents, folder.path(), &destination) {
            outcome.failure.inspect(|failure| say(&format!("{failure:#}")));
            return Err(
                error.context(format!("the samples are left in {}", folder.keep().display()))
            );
        }
        // Ending like the command runs no destructor.
        drop((folder, guard));
        partial.remove();
        match (outcome.failure, outcome.status) {
            (Some(failure), Some(status)) if !status.success() => {
                say(&format!("{failure:#}"));
                Ok(end_like(status))
            }
            (Some(failure), _) => Err(failure),
            (None, status) => Ok(status.map_or(ExitCode::SUCCESS, end_like)),
        }
    }
}

fn private_folder() -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("tickprof-").tempdir()
}

/// Makes the recording in `folder`, moves it to its place, and says what it holds.
fn keep(
    outcome: &mut Outcome,
    contents: &Contents<'_>,
    folder: &Path,
    destination: &Destination,
) -> Result<()> {
    // The report is headed by its name.
    let draft = folder.join("draft").join(destination.path().file_name().unwrap_or_default());
    fs::create_dir(folder.join("draft"))?;
    if let Err(error) = recording::save(outcome, contents, &draft) {
        if !draft.exists() {
            return Err(error);
        }
        // It has the samples without their names.
        outcome.failure.get_or_insert(error);
    }
    let profile = recording::load(&draft)?;
    // However short a run is, its counts are whole.
    let counted = profile.summary.counting.as_ref().map_or(0, |counting| counting.instructions);
    let samples = profile.summary.counts(Measure::Time).samples.max(counted);
    let has_failed = outcome.failure.is_some() || outcome.status.is_some_and(|it| !it.success());
    let merit = Merit { samples, is_of_machine: outcome.is_of_machine, has_failed };
    let saved = destination.save(&draft, &merit)?;

    let _ = writeln!(io::stderr());
    if samples == 0 {
        let is_inside = profile.summary.source != Some(SourceKind::Outside)
            && profile.summary.system == Some(System::Linux);
        let more = if is_inside { ", or with --outside where it runs in a sandbox" } else { "" };
        say(&format!(
            "no sample was taken: record a longer run, or with --clock wall where a program waits{more}"
        ));
        outcome.warnings.iter().for_each(|warning| say(&warning.to_string()));
    } else if let Err(error) = show_top_functions(&profile) {
        say(&format!("{error:#}"));
    }
    say_what_comes_next(&saved, destination, samples);
    Ok(())
}

fn show_top_functions(profile: &Profile) -> Result<()> {
    let selection = Filter::default().select(profile, Idle::Exclude)?;
    let view = View { limit: Some(TOP_FUNCTIONS), ..View::default() };
    let document = view.build(&selection, &Grouping::default().split(&selection)?, false)?;
    output::fitted_to_stderr(|out, width| report::write(out, &view, &selection, &document, width))?;
    Ok(writeln!(io::stderr())?)
}

fn say_what_comes_next(saved: &Saved, destination: &Destination, samples: u64) {
    let name = saved.path.to_string_lossy();
    let (asked, has_previous) =
        (destination.path().display(), saved.placement == Placement::AfterPrevious);
    let remark = match saved.placement {
        Placement::AsAsked => String::new(),
        Placement::AfterPrevious => format!(", and kept the one before as {PREVIOUS_FILE}"),
        Placement::TooShort => format!(": the run was too short to replace {asked}"),
        Placement::NoMachine => {
            format!(": the command failed and started no machine, and {asked} is a machine's")
        }
        Placement::Taken => format!(": as {asked}, it would cost a file that came during the run"),
    };
    say(&format!("wrote {name}{remark}"));
    if samples > 0 {
        let file = match &*name {
            DEFAULT_FILE => String::new(),
            _ => format!(" {}", shell_words::quote(&name)),
        };
        let diff = if has_previous { ", `tickprof diff`" } else { "" };
        say(&format!("next: `tickprof report{file}`{diff} or `tickprof view{file}`"));
    }
}
