//! The words for a fix, which depend on what was profiled and how.

use tickprof::format::{Clock, Flags, SourceKind, System, TakenBy};

use crate::model::losses::Reason;
use crate::model::measure::Measure;
use crate::model::summary::ending::Stop;
use crate::model::summary::{Language, Summary};

/// The highest rate that `record` and a program's profiler take.
const HIGHEST_RATE: u32 = 10_000;
/// The most frames that any profiler keeps of a stack.
const GREATEST_DEPTH: usize = 2048;

const UNBLOCK: &str = "leave it unblocked, or choose another with TICKPROF_SIGNAL";
const LONGER_THREADS: &str = "give each more work, as a pool does";

#[derive(Clone, Copy, PartialEq)]
enum Target {
    /// With the profiler linked in.
    Kernel,
    /// Recorded from outside.
    Machine,
    Program,
}

pub struct Advice<'a> {
    summary: &'a Summary,
    target: Target,
    measure: Measure,
}

impl<'a> Advice<'a> {
    pub fn new(summary: &'a Summary) -> Self {
        let target = match summary.emulator {
            Some(_) => Target::Machine,
            // A recording that still grows does not describe its emulator yet.
            None if summary.source == Some(SourceKind::Emulator) => Target::Machine,
            None if summary.is_hosted() => Target::Program,
            None => Target::Kernel,
        };
        Self { summary, target, measure: Measure::Time }
    }

    /// For the samples of `measure`, in place of those of time.
    pub fn about(self, measure: Measure) -> Self {
        Self { measure, ..self }
    }

    /// A setting that is made in code.
    pub fn setting(&self, name: &str) -> String {
        match self.target {
            Target::Program => {
                self.spelled(&format!("Builder::{name}"), &format!("tickprof_options.{name}"))
            }
            _ => self.spelled(&format!("Config::{name}"), &format!("tickprof_config.{name}")),
        }
    }

    /// A function of the profiler.
    fn call(&self, name: &str) -> String {
        self.spelled(name, &self.in_c(name))
    }

    fn in_c(&self, function: &str) -> String {
        let prefix = if self.target == Target::Program { "tickprof" } else { "tickprof_core" };
        format!("{prefix}_{function}")
    }

    fn spelled(&self, in_rust: &str, in_c: &str) -> String {
        match self.summary.language {
            Some(Language::Rust) => format!("`{in_rust}`"),
            Some(Language::C) => format!("`{in_c}`"),
            None => format!("`{in_rust}` (in C, `{in_c}`)"),
        }
    }

    fn is_recording(&self) -> bool {
        self.summary.used().any(|dump| dump.recorded)
    }

    fn rate(&self) -> String {
        match self.target {
            Target::Machine => "`record --rate`".to_owned(),
            Target::Program if self.is_recording() => "`record --rate`".to_owned(),
            Target::Program => "TICKPROF_RATE".to_owned(),
            Target::Kernel if self.summary.taken_by == Some(TakenBy::ProfilerThread) => {
                self.setting("rate")
            }
            // The setting only says what the timer does.
            Target::Kernel => "the timer's rate".to_owned(),
        }
    }

    /// Asking for more is no use where the rate asked was not reached.
    fn higher_rate(&self) -> Option<String> {
        let Summary { rate_asked, rate_achieved, time, .. } = self.summary;
        let is_reached = match rate_asked.zip(*rate_achieved) {
            Some((asked, achieved)) => achieved > 0.9 * f64::from(asked),
            None => !self.summary.sources().contains(&SourceKind::Timers),
        };
        let is_highest = self.target != Target::Kernel && *rate_asked >= Some(HIGHEST_RATE);
        let is_losing = time.unwanted() > time.taken / 10;
        (is_reached && !is_highest && !is_losing).then(|| format!(", or raise {}", self.rate()))
    }

    /// `is_range` says that the user chose a part of the run by its times.
    pub fn more_samples(&self, is_range: bool) -> String {
        let denser = match self.measure {
            Measure::Time => self.higher_rate().unwrap_or_default(),
            _ => format!(", or lower {}", self.setting("allocation_interval")),
        };
        match self.limit_on_samples() {
            _ if is_range => format!("choose a longer time{denser}"),
            Some(fix) => fix,
            None if self.mostly_waits() => {
                format!("{} to see where it waits, or run for longer{denser}", self.wall_clock())
            }
            None => format!("run for longer{denser}"),
        }
    }

    /// Whether a program used a CPU for under a tenth of a run that was sampled by CPU time.
    fn mostly_waits(&self) -> bool {
        let Summary { duration_seconds, clock, .. } = *self.summary;
        let busy = self.summary.sampled_seconds().unwrap_or(0.0) + self.summary.unsampled_seconds();
        (self.target, self.measure, clock) == (Target::Program, Measure::Time, Some(Clock::Cpu))
            && duration_seconds > Some(10.0 * busy)
    }

    fn wall_clock(&self) -> &'static str {
        if self.is_recording() { "use `record --clock wall`" } else { "set TICKPROF_CLOCK=wall" }
    }

    fn fewer_samples(&self) -> String {
        match self.measure {
            Measure::Time => format!("lower {}", self.rate()),
            _ => format!("raise {}", self.setting("allocation_interval")),
        }
    }

    /// What to change where a longer run would keep no more samples.
    fn limit_on_samples(&self) -> Option<String> {
        let has_overflowed = self.summary.counts(self.measure).overflowed() > 0;
        Some(match (self.summary.stopped, self.target) {
            (Some(Stop::Limit), Target::Machine) => "raise `record --duration`".to_owned(),
            (Some(Stop::Limit), Target::Program) if self.is_recording() => {
                format!(
                    "raise `record --duration`, or {} if that is set",
                    self.setting("stop_after")
                )
            }
            (Some(Stop::Limit), _) => format!("raise {}", self.setting("stop_after")),
            (stopped, _) if has_overflowed || stopped == Some(Stop::Full) => self.more_memory(),
            _ => return None,
        })
    }

    /// The likely reason for a dump without samples, and its fix.
    pub fn why_empty(&self) -> String {
        if let Some(reason) = self.summary.time.main_loss() {
            return self.on_loss(reason);
        }
        match self.target {
            Target::Kernel => {
                "check that the timer fires, that it reaches the profiler, and that it is not paused"
                    .to_owned()
            }
            Target::Program if !self.summary.is_wall_time() => {
                format!("run for longer, or {} for a program that waits", self.wall_clock())
            }
            _ => "run for longer".to_owned(),
        }
    }

    pub fn more_memory(&self) -> String {
        match self.target {
            Target::Kernel => {
                format!("give the profiler more memory, or call {} more often", self.call("drain"))
            }
            Target::Machine => self.fewer_samples(),
            Target::Program => format!(
                "raise {}, or if that is not set, {}",
                self.setting("in_memory_kib"),
                self.fewer_samples()
            ),
        }
    }

    /// Why samples were lost, and the fix.
    pub fn on_loss(&self, reason: Reason) -> String {
        let fewer = self.fewer_samples();
        match (reason, self.target) {
            (Reason::Overwritten, _) => {
                format!("only the latest were kept; {}", self.more_memory())
            }
            (Reason::Full, _) => format!("the memory was full; {}", self.more_memory()),
            (Reason::Nested, Target::Kernel) if self.summary.taken_by == Some(TakenBy::Handler) => {
                "each met another that was being recorded; give each sample the number of its CPU, \
                 and sample a CPU from one timer only"
                    .to_owned()
            }
            (Reason::Nested, _) => {
                format!("each met another that was being recorded; {fewer}")
            }
            (Reason::UnknownCpu, Target::Kernel) => {
                format!("their CPU number was too high; raise {}", self.setting("cpus"))
            }
            (Reason::UnknownCpu, _) => "their CPU number was too high".to_owned(),
            (Reason::Unanswered, Target::Kernel) => format!(
                "a thread did not answer within a second; have a signalled thread call {}, and watch \
                 none that sleeps for that long",
                self.call("post")
            ),
            (Reason::Unanswered, Target::Machine) => "QEMU did not answer".to_owned(),
            (Reason::Unanswered, Target::Program) if self.summary.system == Some(System::Linux) => {
                format!("a thread blocks the sampling signal; {UNBLOCK}")
            }
            (Reason::Unanswered, Target::Program) => "a thread could not be suspended".to_owned(),
            (Reason::ThreadGone, _) => format!("their threads ended first; {LONGER_THREADS}"),
            (Reason::Overrun, Target::Kernel) => format!(
                "the profiler thread woke late; {fewer}, or have the timer switch to it sooner"
            ),
            (Reason::Overrun, _) => format!("the profiler ran late; {fewer}, or free a core"),
            (Reason::NoBuffer, _) => {
                format!("stacks came faster than they were unwound; {fewer}")
            }
            (Reason::InTransit, _) => {
                format!("their lines are damaged or missing; {}", self.whole_lines())
            }
            (Reason::Phase, _) => "their phase drops its samples".to_owned(),
            (Reason::Other, _) => "a newer tickprof command can say why".to_owned(),
        }
    }

    pub fn whole_lines(&self) -> &'static str {
        match self.target {
            Target::Kernel if self.is_recording() => {
                "copy the file again, or export it anew from a log that has all of the output"
            }
            Target::Kernel => {
                "capture all of the output, and print nothing else while a line is written"
            }
            Target::Machine | Target::Program => "copy the file again, unchanged",
        }
    }

    /// Why a dump has no end, and the fix.
    pub fn on_missing_end(&self) -> String {
        match self.target {
            Target::Kernel => format!(
                "capture the output until {} has returned, or end a drain with {}",
                self.call("dump"),
                self.call("finish")
            ),
            Target::Machine => self.whole_lines().to_owned(),
            Target::Program => {
                let signals = match self.summary.system {
                    Some(System::Windows) => "",
                    _ => ", or set TICKPROF_FLUSH_ON_SIGNALS=1 if Ctrl-C or SIGTERM ends it",
                };
                format!(
                    "a process that was killed or still runs lacks its last fraction of a second; \
                     let it exit{signals}"
                )
            }
        }
    }

    pub fn on_foreign_code(&self, page: u64) -> String {
        match self.target {
            // A stack is unwound only with the files that `record` was given.
            Target::Machine => "record again with that code's file as --elf".to_owned(),
            _ => format!(
                "unless that is firmware, say what is mapped there with --alias {page:#x}=SYMBOL"
            ),
        }
    }

    /// `setting` is that of a kernel's queue. A program's queues have none.
    pub fn longer_queue(&self, setting: &str) -> String {
        match self.target {
            Target::Kernel => format!("raise {}", self.setting(setting)),
            Target::Machine => "give fewer files with --elf".to_owned(),
            Target::Program => format!("call {} between bursts of them", self.call("flush")),
        }
    }

    pub fn times(&self) -> String {
        let counted = self.spelled("Store::Counted", "TICKPROF_COUNTED");
        match self.target {
            Target::Kernel => format!(
                "give each sample a `time`, set {}, and do without {counted}",
                self.setting("clock_hz")
            ),
            Target::Machine => self.whole_lines().to_owned(),
            Target::Program => format!("do without {counted}"),
        }
    }

    pub fn allocation_samples(&self) -> String {
        let hook = self.spelled("SampledAllocator", &self.in_c("allocated"));
        match self.target {
            Target::Machine => "only a profiler that is linked in sees allocations".to_owned(),
            _ => {
                format!("set {}, and allocate through {hook}", self.setting("allocation_interval"))
            }
        }
    }

    /// The marker of stacks that ended with `flag`, why they did, and the fix. `depth` is that of
    /// the deepest.
    pub fn on_cut_stacks(&self, flag: Flags, depth: usize) -> String {
        let has_words = flag.contains(Flags::STACK_WORDS);
        let (marker, why) = match (flag - Flags::STACK_WORDS, self.target) {
            (Flags::BROKEN, _) if has_words => (
                "unknown",
                format!(
                    "the words that were kept did not lead on; give the ELF, built with {}, and check \
                     that the range which the walker is given holds all of the code",
                    self.spelled("debug = true", "-g")
                ),
            ),
            (Flags::OUT_OF_BOUNDS, _) if has_words => (
                "truncated",
                "they go on past the words that the walker looks at; give it the stack's true top"
                    .to_owned(),
            ),
            (_, _) if has_words => (
                "truncated",
                format!(
                    "they need more words than are kept; raise {}, and the memory with it",
                    self.setting("depth")
                ),
            ),
            (Flags::BROKEN, Target::Kernel) => (
                "unknown",
                format!(
                    "a frame pointer led nowhere; build all code with {}, and check the registers \
                     and the stack that the handler passes",
                    self.spelled("-C force-frame-pointers=yes", "-fno-omit-frame-pointer")
                ),
            ),
            (Flags::BROKEN, Target::Machine) => (
                "unknown",
                format!(
                    "neither unwind tables nor frame pointers led on; build with {}, and record again",
                    self.spelled("debug = true", "-g")
                ),
            ),
            (Flags::BROKEN, Target::Program) => (
                "unknown",
                "unwinding failed; build that code with unwind tables or frame pointers".to_owned(),
            ),
            (Flags::OUT_OF_BOUNDS, Target::Kernel) => (
                "truncated",
                format!(
                    "they go on past the bound that the walk was given; give the stack's true top, \
                     or read them through the page tables with {}",
                    self.spelled("PageTables", "tickprof_config.ram_end")
                ),
            ),
            (_, Target::Machine) => (
                "truncated",
                "they go on past what `record` reads: 256 frames, and with --gdb or on a host \
                 other than Linux, only stacks that it has seen lately"
                    .to_owned(),
            ),
            _ if depth >= GREATEST_DEPTH => {
                ("truncated", "they are deeper than the 2,048 frames that can be kept".to_owned())
            }
            (_, Target::Kernel) => (
                "truncated",
                format!("they are deeper than the limit; raise {}", self.setting("depth")),
            ),
            (_, Target::Program) if self.summary.source == Some(SourceKind::Outside) => (
                "truncated",
                "the kernel copies 64 KiB of a stack at most, less at a low `ulimit -l`, and nothing \
                 beyond a page that is not in use yet; TICKPROF_STACK_KIB=1024 preloads, and copies more"
                    .to_owned(),
            ),
            (_, Target::Program) => (
                "truncated",
                "they are larger or deeper than the limit; raise TICKPROF_STACK_KIB, or \
                 TICKPROF_DEPTH if that is set"
                    .to_owned(),
            ),
        };
        format!("[{marker}]: {why}")
    }

    /// Which threads have time in no sample, and the fix. A higher rate helps none of them.
    pub fn on_unsampled_time(&self) -> String {
        // Each sample that a thread did not answer stands for as much time as those that were kept.
        let time = &self.summary.time;
        let sampled = self.summary.sampled_seconds().unwrap_or(0.0);
        let each = if time.samples == 0 { f64::MAX } else { sampled / time.samples as f64 };
        let blocked = time.lost_to(Reason::Unanswered) as f64 * each;
        let is_linux = self.summary.system == Some(System::Linux);
        let is_outside = self.summary.source == Some(SourceKind::Outside);
        if is_outside && 2.0 * time.lost as f64 * each >= self.summary.unsampled_seconds() {
            format!("stacks that came faster than they were unwound; {}", self.fewer_samples())
        } else if is_outside && self.summary.is_wall_time() {
            "new threads that waited for a CPU, or waits that came too fast for their stacks to be \
             copied"
                .to_owned()
        } else if is_outside {
            "threads or processes that were too brief: root, or `sysctl \
             kernel.perf_event_paranoid=0`, samples those too"
                .to_owned()
        } else if is_linux && 2.0 * blocked >= self.summary.unsampled_seconds() {
            format!("threads that block the sampling signal: {UNBLOCK}")
        } else {
            format!(
                "threads or processes that were too brief: {LONGER_THREADS}. If they lived long, \
                 the machine was crowded: record on a quieter one"
            )
        }
    }
}
