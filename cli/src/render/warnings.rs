//! The words of every warning: one line with the cause and the fix.

use std::fmt;
use std::io::{self, Write};

use serde::Serialize;
use tickprof::format::Flags;

use super::WARNING;
use super::text::escape;
use crate::analysis::advice::Advice;
use crate::model::measure::Measure;
use crate::model::summary::Summary;
use crate::model::tally::Z_95;
use crate::model::units::{counted, duration, percent, thousands};
use crate::model::warning::{
    Place, Runtime, Stance, StuckCpus, UnusedCpus, Variation, Warning, WhyMissed, WhyUnnamed,
};

/// A warning as people and JSON get it. Paths and names in it are not escaped.
#[derive(Clone, Serialize)]
pub struct Message {
    pub kind: String,
    #[serde(rename = "message")]
    pub text: String,
}

impl Message {
    /// The same, of one among several files or sides.
    pub fn at(&self, place: &str) -> Self {
        Self { kind: self.kind.clone(), text: format!("{place}: {}", self.text) }
    }
}

/// The fixes are worded for what `summary` says was profiled.
pub fn messages(warnings: &[Warning], summary: &Summary) -> Vec<Message> {
    warnings.iter().map(|of| Message { kind: of.kind(), text: words(of, summary) }).collect()
}

pub fn write(out: &mut dyn Write, messages: &[Message]) -> io::Result<()> {
    let mut texts = messages.iter().map(|message| escape(&message.text));
    texts.try_for_each(|text| writeln!(out, "{WARNING}warning:{WARNING:#} {text}"))
}

/// For a reader of whom nothing is known.
impl fmt::Display for Warning {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&words(self, &Summary::default()))
    }
}

fn stuck_cpus(StuckCpus { cpus, stance, is_masked, functions }: &StuckCpus) -> String {
    let rows = cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(|row| match row {
        [first, .., last] => format!("{first}-{last}"),
        _ => row[0].to_string(),
    });
    let (noun, verb) = if cpus.len() == 1 { ("CPU", "is") } else { ("CPUs", "are") };
    let stance = match (stance, is_masked) {
        (Stance::Panicked, _) => "",
        (Stance::Spinning, false) => "spinning ",
        (Stance::Spinning, true) => "spinning with interrupts off ",
        (Stance::Halted, false) => "halted ",
        (Stance::Halted, true) => "halted with interrupts off ",
    };
    let (numbers, stack) = (Vec::from_iter(rows).join(", "), functions.join(" < "));
    format!("{noun} {numbers} {verb} {stance}in {stack}")
}

fn words(warning: &Warning, summary: &Summary) -> String {
    use Warning::*;
    let advice = Advice::new(summary);
    let about = |of_allocations: bool| {
        Advice::new(summary).about(if of_allocations { Measure::Bytes } else { Measure::Time })
    };
    match warning {
        MissingBinary { percent, path: Some(path) } => format!(
            "{percent}% of the samples have no names: {path} was not found; give it, or a \
             directory that holds it, with --elf"
        ),
        MissingBinary { percent, path: None } => format!(
            "{percent}% of the samples have no names: give the binary that was profiled with \
             --elf PATH"
        ),
        UnnamedPrograms { percent, programs, why } => unnamed_programs(*percent, programs, why),
        WrongBinary { path, reason } => format!(
            "{path} is not the binary that was profiled ({reason}), so its names are not used; \
             give the build that ran with --elf, or profile again"
        ),
        NewerBinary { path } => format!(
            "{path} is newer than the profile, and nothing in that shows it to be the build that \
             ran, so its names may be wrong; if it was rebuilt, profile again"
        ),
        CodeDiffers { path, function } => format!(
            "{path} has other code in {function} than what ran, so its names may be wrong; unless \
             that code patches itself, give the build that ran with --elf, or profile again"
        ),
        Stripped { percent, path, is_hosted } => format!(
            "{path} is stripped, so {percent}% of the samples have no names; give an unstripped \
             copy or its debug file with --elf{}",
            if *is_hosted { ", or install its debug symbols and profile again" } else { "" }
        ),
        MissingDebugFile { path, binary } => format!(
            "{path} is gone or of another build, so {binary} lacks inlined calls; give the \
             directory that holds it with --elf, or build and profile again"
        ),
        FetchFailed { server, cause } => format!(
            "nothing more was fetched from {server} ({cause}), so names may be missing; try again, \
             or change DEBUGINFOD_URLS"
        ),
        NoFramePointers { percent, function, is_rust } => format!(
            "{percent}% of the stacks lose callers in code without frame pointers, such as \
             {function}; build with {}",
            if *is_rust { "-C force-frame-pointers=yes" } else { "-fno-omit-frame-pointer" }
        ),
        Unoptimized { binary, is_rust } => format!(
            "{binary} has code that was built without optimization, which spends its time \
             elsewhere than a real build does; build with {}",
            if *is_rust { "--release" } else { "-O2" }
        ),
        InterruptPileUp { percent, function } => format!(
            "{percent}% of the samples land where interrupts are turned back on, as in {function}, \
             and belong to the code that ran with them off; to see it, sample from an NMI, an FIQ \
             or RISC-V's machine timer, or use `tickprof record`"
        ),
        ForeignCode { percent, page } => format!(
            "{percent}% of the samples are outside every binary, most in the page at {page:#x}; {}",
            advice.on_foreign_code(*page)
        ),
        UnnamedCode { percent, runtime } => format!(
            "{percent}% of the samples are in code that was made at run time, and has no names; {}",
            match runtime {
                Some(Runtime::Java) => {
                    "run java with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit \
                     -XX:+PreserveFramePointer. If it runs on, call `jcmd PID Compiler.perfmap` before \
                     the recording ends"
                }
                Some(Runtime::Node) => "run node with --perf-basic-prof",
                Some(Runtime::DotNet) => "set DOTNET_PerfMapEnabled=1",
                None => "have its runtime write /tmp/perf-PID.map, or call `register_code`",
            }
        ),
        NoIdleFunction { function } => format!(
            "no sample is in `{function}`, so --idle-in did nothing; give the name that the report \
             shows"
        ),
        LostNames { percent } => format!(
            "{percent}% of the stacks lost names with damaged lines of the recording; copy it \
             again, or give the binaries with --elf"
        ),
        InDump { place, more, warning } => {
            let place = match place {
                Place::Process { name, id } => format!("process {name} ({id})"),
                Place::Dump { file, number } => format!("dump {number} of {file}"),
            };
            let more = (*more > 0).then(|| format!(" (and likewise in {more} more)"));
            format!("in {place}{}: {}", more.unwrap_or_default(), words(warning, summary))
        }
        Worded { message, .. } => message.clone(),

        UnrecordedTime { used_micros, recorded_micros, processes, is_of_starts } => format!(
            "the command used {} of CPU time, and only {} is in the recording. The rest went into {}",
            duration(*used_micros as f64 / 1e6),
            duration(*recorded_micros as f64 / 1e6),
            match is_of_starts {
                true => format!(
                    "starting and ending {} and their profilers; --outside starts none",
                    some(*processes)
                ),
                false =>
                    "programs that are static or set-uid, run in a sandbox or as another user, \
                          or have a cleared environment; --outside sees those"
                        .into(),
            }
        ),
        LeftRunning { processes } => format!(
            "the command has left {} running, unrecorded from then on. To record more, have the \
             command wait for its children",
            some(*processes)
        ),
        MissedMachine => {
            "the command started a QEMU that could not be caught, as in a `sudo make` \
             or with a cleared environment, so its kernel is not recorded. Write `sudo tickprof \
             record -- make` in place of that; or give QEMU -s, and attach with `tickprof record \
             --gdb 1234`"
                .into()
        }
        StandsStill { machine, since_seconds, seconds, is_whole_machine, places } => {
            let (name, choice) = machine.map_or(("the machine".into(), String::new()), |number| {
                (format!("machine {number}"), format!("--dump {number} "))
            });
            let (state, since) = (
                if *is_whole_machine { "stands still" } else { "has panicked" },
                duration(*since_seconds),
            );
            let places = Vec::from_iter(places.iter().map(stuck_cpus)).join("; ");
            format!(
                "{name} {state} from {since} until the end, {} later: {places}. For the time \
                 before that, give {choice}--to {since_seconds:.3}s",
                duration(*seconds)
            )
        }
        BuiltFirst { programs } => format!(
            "the command built {0} before it ran it, and the build was recorded too: build first, \
             or choose with --process {0}",
            programs.first().map_or("", String::as_str)
        ),
        RecordingFailed { cause } => format!("the recording ended early: {cause}"),

        EmptyFile { file, files: 1 } => {
            format!("{file} is empty, and is left out: its program wrote nothing before it ended")
        }
        EmptyFile { file, files } => format!(
            "{files} files such as {file} are empty, and are left out: their programs wrote nothing"
        ),
        SeveralDumps { file, dumps, chosen } => format!(
            "{file} has {dumps} dumps and this is number {chosen}: pick another with --dump N, or \
             in a diff with --old-dump and --new-dump"
        ),
        OverlappingDumps { file } => format!(
            "dumps from one boot can hold the same samples, since `dump` keeps them: merge those \
             of {file} only if they are of different boots"
        ),
        DuplicateDump { file, number } => format!(
            "dump {number} of {file} repeats another, in whole or in part: only the fullest copy \
             is read"
        ),
        CutShort => format!(
            "the dump is cut short, so the end of the run may be missing: {}",
            advice.on_missing_end()
        ),
        DamagedLines { lost, lines } => format!(
            "{} of the dump's {} lines arrived damaged or not at all: {}",
            thousands(*lost),
            thousands(*lines),
            advice.whole_lines()
        ),

        HeavyLoss { percent, of_allocations, reason, unused } => format!(
            "{percent:.0}% of the {}samples were lost: {}",
            if *of_allocations { "allocation " } else { "" },
            match unused {
                Some(unused) => unused_cpus(unused, &advice),
                None => about(*of_allocations).on_loss(*reason),
            }
        ),
        StoppedEarly { unused } => {
            format!("sampling stopped when its memory was full: {}", unused_cpus(unused, &advice))
        }
        TicksMissed { missed, due, cause } => format!(
            "about {} of {} ticks ({:.0}%) never arrived{}",
            thousands(*missed),
            thousands(*due),
            percent(*missed as f64, *due as f64),
            why_missed(cause, &advice)
        ),
        UnsampledTime { percent, seconds } => format!(
            "{} of {} time ({percent:.0}%) is in no sample, from {}; `tickprof info` lists them",
            duration(*seconds),
            if summary.is_wall_time() { "wall" } else { "CPU" },
            advice.on_unsampled_time()
        ),
        NamesRefused { records } => format!(
            "{} of names, modules or code did not fit: {}",
            counted(*records, "record"),
            advice.longer_queue("names_kib")
        ),
        EventsRefused { events } => format!(
            "{} did not fit, and a lost boundary joins two frames: {}",
            counted(*events, "event"),
            advice.longer_queue("events_kib")
        ),
        CutStacks { percent, flag, depth } => format!(
            "{percent:.0}% of the stacks did not reach their root, and begin with {}",
            advice.on_cut_stacks(Flags::from_bits_truncate(*flag), *depth)
        ),
        CutAtTraps { percent, lacks_program: false } => format!(
            "{percent:.0}% of the stacks begin at a trap, as the kernel's entry code did not show \
             what it interrupted: their time is charged to no program"
        ),
        CutAtTraps { percent, lacks_program: true } => format!(
            "{percent:.0}% of the stacks lead into a program, and begin with [unknown] there: \
             either an exec, an exit or a switch of tasks had taken its memory away, or its ELF was \
             not found and can be given as --elf"
        ),
        UnseenCalls { percent } => format!(
            "{percent:.0}% of the time is in calls that run with interrupts off, of which this timer \
             sees only the end, as [system call]: to see inside, use `tickprof record` from outside, \
             or a timer that cannot be masked"
        ),
        NoSamples { are_idle: true } => {
            "every sample is idle: add --idle include, or profile under load".into()
        }
        NoSamples { are_idle: false } => format!("there are no samples: {}", advice.why_empty()),
        FewSamples { samples, worth, of_allocations, is_range } => format!(
            "with only {}{}, shares can be {:.0} points off: {}",
            counted(*samples, "sample"),
            if *worth < 0.8 * *samples as f64 { " of uneven weight" } else { "" },
            Z_95 * 50.0 / (worth + 4.0).sqrt(),
            about(*of_allocations).more_samples(*is_range)
        ),

        Icount => {
            "QEMU ran with -icount, under which stops gather at device accesses, so the code \
             that makes them looks far slower than it is: record without -icount, or link the \
             profiler in"
                .into()
        }
        OtherCodeRan { path } => format!(
            "{path} is not the code that the samples are in, so they lack its names: record again \
             with the build that the machine boots, for long enough to reach it"
        ),
        CpusTakeTurns => "QEMU ran the CPUs in turn on one thread, so each was also sampled while \
             it waited for its turn: record with -accel tcg,thread=multi, or with one CPU"
            .into(),
        EmulatorStarved { percent } => format!(
            "a guest CPU had no core of the host for {percent:.0}% of the run, which makes \
             interrupts and lock waits look longer: free a core for each guest CPU, or use fewer"
        ),
        BurstsMissed { percent } => format!(
            "{percent:.0}% of the time that the host spent running the guest shows as idle, since \
             stops waited for its short bursts of work to end: free a core of the host, or link \
             the profiler in"
        ),
        LongStops { percent } => format!(
            "the guest stood still for {percent:.0}% of the run to be sampled, which makes its \
             waits for the host look shorter: lower --rate"
        ),
        DiskWaits { requests } => format!(
            "the guest made {} while it was sampled, and each stop lets those finish, so waits for \
             the disk look shorter: link the profiler in to measure them",
            counted(*requests, "disk request")
        ),
        GuestReset { resets } => format!(
            "the guest was reset {}, so this profile holds several boots: give QEMU -no-reboot to \
             end at the first",
            counted(*resets, "time")
        ),

        SeveralFunctions { pattern, functions, other } => format!(
            "`{pattern}` matches {functions} functions, such as `{other}`; this is the heaviest: \
             for another, give that name"
        ),
        LandsAfterBlocks => {
            "on an emulator's clock, a sample lands just after the block of instructions that took \
             the time, so only whole blocks have true shares, as --source and --asm show them: for \
             each line's own, record with --clock instructions"
                .into()
        }
        RareStacks { percent } => format!(
            "the page has no room for every stack, so {percent:.1}% have [rare callers] in place of \
             some, whose totals are then too low: choose fewer samples, as with --from or --focus"
        ),
        MayNotRepeat { causes } => format!(
            "the counts are exact, but another run's may differ: {}",
            Vec::from_iter(causes.iter().map(variation)).join("; ")
        ),
        StopNotReached { function } => format!(
            "the run ended before it entered `{function}`, so the recording goes to its end: let it \
             run for longer, or give --stop-at a function that it reaches"
        ),
        Estimated => {
            "only samples know callers and times, so these figures are estimates, and not \
             the exact counts: for those, see a plain `tickprof report`"
                .into()
        }
        NoTimes => format!(
            "samples without a time are laid end to end, so their order on the timeline means \
             nothing: {}",
            advice.times()
        ),
        WeightsScaled { divisor } => format!(
            "the weights are too large for the Firefox Profiler and are divided by {divisor}, \
             which keeps the shares: for the amounts, use --format pprof"
        ),
        NoiseOverLimit { noise, limit } => format!(
            "the noise is {noise:.1}%, so growth of {limit}% can pass: make the runs longer, or \
             give more of them with --old and --new"
        ),
        EqualLengths => {
            "the runs are equally long, and if their length is fixed, their time cannot \
             show a change: say what they did with --same-work, or with --old-work and --new-work"
                .into()
        }
        UnknownEnding => "a run does not say whether its program finished or caught a Ctrl-C, and \
             time tells speed only if it finished: record it again, or say so with --same-work"
            .into(),
    }
}

fn variation(cause: &Variation) -> String {
    match cause {
        Variation::SeveralCpus => "it has several CPUs (give it -smp 1)".into(),
        Variation::HostClock => "its -icount follows the host's clock (leave it out)".into(),
        Variation::TypedInput => {
            "it read typed input (have the guest start its work by itself)".into()
        }
        Variation::ChangedDisk { path } => {
            format!("it changed the disk {path} (give QEMU -snapshot)")
        }
        Variation::SlowDisk => {
            "it waited for a disk of the host's (use virtio, or a --start-at after that)".into()
        }
    }
}

fn some(processes: usize) -> String {
    format!("{} process{}", thousands(processes as u64), if processes == 1 { "" } else { "es" })
}

fn unnamed_programs(percent: u64, programs: &[String], why: &WhyUnnamed) -> String {
    let first = programs.first().map_or("", String::as_str);
    let tie = format!("--elf {first}=PATH");
    let why = match why {
        WhyUnnamed::NotFound => format!("give its folder with --elf DIR, or its file with {tie}"),
        WhyUnnamed::NoneFits(files) => format!(
            "its samples fit no file of the {files} given; give the build that ran with {tie}"
        ),
        WhyUnnamed::Unproven(files) => format!(
            "its samples fit {}, and prove none; say which ran with {tie}, or have the kernel name \
             its programs",
            first_few(files)
        ),
        WhyUnnamed::Mixed => "several programs ran under that number, and these stacks prove none \
             of the files given; have the kernel name its programs"
            .into(),
    };
    match programs.len() {
        1 => format!("program {first}, in {percent}% of the samples, has no names: {why}"),
        _ => format!(
            "programs {}, in {percent}% of the samples, have no names. For {first}: {why}",
            first_few(programs)
        ),
    }
}

fn first_few(names: &[String]) -> String {
    match names.split_at_checked(4) {
        Some((first, rest @ [_, ..])) => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}

fn unused_cpus(cpus: &UnusedCpus, advice: &Advice<'_>) -> String {
    let (used, unused) = (cpus.used, cpus.configured.saturating_sub(cpus.used));
    let stretch = |&(first, last): &(u64, u64)| match first == last {
        true => first.to_string(),
        false => format!("{first} to {last}"),
    };
    let has_gaps = cpus.numbers.iter().any(|&(first, _)| first < used);
    format!(
        "CPU{} {} took no sample yet held {:.0}% of the memory; {}set {} to {used}, or {}",
        if unused == 1 { "" } else { "s" },
        Vec::from_iter(cpus.numbers.iter().map(stretch)).join(", "),
        percent(unused as f64, cpus.configured as f64),
        if has_gaps { "number the others from 0 and " } else { "" },
        advice.setting("cpus"),
        advice.more_memory()
    )
}

fn why_missed(cause: &WhyMissed, advice: &Advice<'_>) -> String {
    const STARVED: &str = "the host starved the emulator, so free a core for it or lower the rate";
    let [rate, clock] = ["rate", "clock_hz"].map(|name| advice.setting(name));
    let settings = format!("check that {rate} and {clock} are true");
    match cause {
        WhyMissed::Unmaskable => format!(
            ", from a timer that nothing holds back: most likely {STARVED}; else {settings}"
        ),
        WhyMissed::Masked(function) => format!(
            " while interrupts were off, most of all until {function} turned them on: sample from \
             an NMI, an FIQ or RISC-V's machine timer"
        ),
        WhyMissed::NotMasked => format!(
            ", and the gaps end anywhere in the code: most likely {STARVED}; else a trap handler \
             ran that long, or {settings}"
        ),
        WhyMissed::Unknown => format!(
            ": either {STARVED}, or the kernel held them back, which an NMI or FIQ gets past; a \
             report with --elf tells which"
        ),
    }
}
