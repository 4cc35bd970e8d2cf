//! Each warning is provoked in a kernel's real profiler, its advice is followed, and it goes away.
//!
//! Advice about binaries is tested in `tests/stacks`, and that for programs in `tests/programs`.

use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, OnceLock};

use tickprof::format::{Emulator, Flags, Record, SourceKind, State, System, Unsampled};
use tickprof::*;

use crate::support::{Dump, Folder, assert_has, list};

/// What `command` says of `log` in its warnings of one kind.
fn warning(log: &str, command: &str, kind: &str) -> String {
    let report = Folder::with(log).json(command);
    let of_kind = list(&report["warnings"]).iter().filter(|warning| warning["kind"] == kind);
    of_kind.map(|warning| warning["message"].as_str().unwrap()).collect()
}

/// The report of `log` must warn with each of the words, and not of the log that follows them.
#[track_caller]
fn assert_cured(kind: &str, log: &str, fixes: &[(&str, String)]) -> String {
    let said = warning(log, "report log", kind);
    for (words, fixed) in fixes {
        assert_has(&said, &[words]);
        assert_eq!(warning(fixed, "report log", kind), "", "after {words}");
    }
    said
}

fn profiler(kib: usize, config: Config<'_>) -> &'static Profiler {
    let profiler = Profiler::in_memory(vec![MaybeUninit::new(0); kib << 10].leak()).unwrap();
    profiler.init(config).unwrap();
    profiler
}

fn dump(profiler: &Profiler) -> String {
    let mut log = String::new();
    profiler.dump(&mut log).unwrap();
    log
}

/// At 1 kHz, with a clock in microseconds.
fn config() -> Config<'static> {
    Config::new().rate(1000).clock_hz(1_000_000)
}

fn sample(tick: u64) -> Sample {
    Sample::new(0x1000).time(tick * 1000)
}

/// The log of a kernel whose timer calls `tick` so many times.
fn run(kib: usize, config: Config<'_>, ticks: u64, tick: impl Fn(&Profiler, u64)) -> String {
    let profiler = profiler(kib, config);
    (0..ticks).for_each(|number| tick(profiler, number));
    dump(profiler)
}

/// Records a stack of 30 frames.
fn record(profiler: &Profiler, tick: u64) {
    profiler.record_stack(sample(tick), &[0x2000; 29][..]);
}

/// The log of 1,000 ticks of a kernel that drains as it runs.
fn drained(kib: usize, config: Config<'_>, finishes: bool) -> String {
    let (profiler, mut log) = (profiler(kib, config), String::new());
    for tick in 0..1000 {
        record(profiler, tick);
        if tick % 10 == 0 {
            profiler.drain(&mut log).unwrap();
        }
    }
    if finishes {
        profiler.finish(&mut log).unwrap();
    }
    log
}

#[test]
fn few_samples_get_the_advice_that_gives_more() {
    let fast = |profiler: &Profiler, tick| profiler.record(Sample::new(1).time(tick * 250));
    let fixes = [
        ("run for longer", run(512, config(), 500, record)),
        ("raise the timer's rate", run(512, config().rate(4000), 800, fast)),
    ];
    assert_cured("few_samples", &run(512, config(), 200, record), &fixes);

    let limited = |limit| run(512, config().stop_after(limit), 1000, record);
    let said = assert_cured("few_samples", &limited(100), &[("::stop_after", limited(500))]);
    assert!(!said.contains("longer") && !said.contains("rate"), "{said}");

    let in_memory = |kib| run(kib, config(), 1000, record);
    let said = assert_cured("few_samples", &in_memory(48), &[("more memory", in_memory(512))]);
    assert!(!said.contains("longer") && !said.contains("rate"), "{said}");

    let until = |time| warning(&in_memory(512), &format!("report log --to {time}"), "few_samples");
    assert_has(&until("0.1s"), &["choose a longer time"]);
    assert_eq!(until("0.5s"), "");
}

#[test]
fn a_rate_that_was_not_reached_is_not_to_be_raised() {
    let late = |ticks| run(512, config(), ticks, |profiler, tick| record(profiler, 4 * tick));
    let said = assert_cured("few_samples", &late(100), &[("run for longer", late(500))]);
    assert!(!said.contains("rate"), "{said}");
}

#[test]
fn few_allocation_samples_or_none_or_only_idle_ones() {
    let allocating = |interval, allocations| {
        run(512, config().allocation_interval(interval), allocations, |profiler, _| {
            if let Some(allocation) = profiler.choose_allocation(0, 64) {
                profiler.record(Sample::new(1).allocation(allocation));
            }
        })
    };
    let fixes = [
        ("run for longer", allocating(6400, 80_000)),
        ("lower `Config::allocation_interval`", allocating(640, 8000)),
    ];
    assert_cured("few_samples", &allocating(6400, 8000), &fixes);

    let paused = |paused| run(512, config().paused(paused), 500, record);
    assert_cured("few_samples", &paused(true), &[("not paused", paused(false))]);

    let idle = run(512, config(), 500, |profiler, tick| profiler.record(sample(tick).idle(true)));
    assert_cured("few_samples", &idle, &[("profile under load", paused(false))]);
    assert_has(&warning(&idle, "report log", "few_samples"), &["add --idle include"]);
    assert_eq!(warning(&idle, "report log --idle include", "few_samples"), "");
}

#[test]
fn a_full_memory() {
    for config in [config(), config().when_full(WhenFull::Refuse)] {
        let fixes = [
            ("more memory", run(512, config, 1000, record)),
            ("call `drain`", drained(64, config, true)),
        ];
        assert_cured("heavy_loss", &run(64, config, 1000, record), &fixes);
    }
    for (kind, when_full) in
        [("heavy_loss", WhenFull::Overwrite), ("stopped_early", WhenFull::Stop)]
    {
        let of = |kib, cpus| run(kib, config().cpus(cpus).when_full(when_full), 1000, record);
        let fixes = [("`tickprof_config.cpus`) to 1,", of(512, 1)), ("more memory", of(4096, 8))];
        assert_cured(kind, &of(512, 8), &fixes);
    }
}

#[test]
fn two_cpus() {
    // The second CPU takes its sample while the first walks its stack.
    let with = |cpus, second| {
        run(512, config().cpus(cpus), 500, |profiler, tick| {
            let meanwhile = |_: &mut Frames<'_>| profiler.record(sample(tick).cpu(second));
            profiler.record_stack(sample(tick), meanwhile);
        })
    };
    assert_cured("heavy_loss", &with(2, 0), &[("the number of its CPU", with(2, 1))]);
    assert_cured("heavy_loss", &with(1, 1), &[("raise `Config::cpus`", with(2, 1))]);
}

/// A kernel with a profiler thread, on a simulated clock. It runs for two seconds.
#[derive(Default)]
struct Threads {
    /// How late the profiler thread wakes, in nanoseconds.
    lateness: u64,
    ignores_signals: bool,
    /// Each thread ends at this signal of its own, and another starts. 0 is never.
    lifetime: u64,
    now: AtomicU64,
    signals: AtomicU64,
    task: Mutex<Option<Task>>,
    sampler: OnceLock<&'static Sampler<&'static Self>>,
}

impl Threads {
    fn run(self, rate: u32) -> String {
        let profiler = Profiler::in_memory(vec![MaybeUninit::new(0); 1 << 20].leak()).unwrap();
        let threads: &'static Self = Box::leak(Box::new(self));
        let sampler = threads
            .sampler
            .get_or_init(|| Box::leak(Sampler::new(threads, profiler, |_| {}).into()));
        sampler.init(Config::new().rate(rate)).unwrap();
        threads.task.lock().unwrap().take().unwrap().run();
        dump(profiler)
    }
}

impl Sys for &'static Threads {
    fn now(&self) -> Nanos {
        Nanos(self.now.load(Relaxed))
    }

    fn current_thread(&self) -> ThreadId {
        ThreadId(1 + self.signals.load(Relaxed).checked_div(self.lifetime).unwrap_or(0) as usize)
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        let sampler = self.sampler.get().unwrap();
        if word.load(Relaxed) == expected {
            self.now.store(deadline.unwrap().0 + self.lateness, Relaxed);
        }
        sampler.watch(self.current_thread()).unwrap();
        if self.now().0 > 2_000_000_000 {
            sampler.shut_down();
        }
    }

    fn wake(&self, _: &AtomicU32) {}

    fn signal(&self, thread: ThreadId) -> Result<(), SysError> {
        self.signals.fetch_add(1, Relaxed);
        if thread != self.current_thread() {
            return Err(SysError::ThreadGone);
        }
        if !self.ignores_signals {
            self.sampler.get().unwrap().post(Sample::new(0x1000), &[][..]);
        }
        Ok(())
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        *self.task.lock().unwrap() = Some(task);
        Ok(())
    }
}

#[test]
fn a_profiler_thread() {
    let healthy = || Threads::default().run(1000);
    let late = |rate| Threads { lateness: 4_000_000, ..Threads::default() }.run(rate);
    let fixes = [("lower `Config::rate`", late(50)), ("switch to it sooner", healthy())];
    assert_cured("heavy_loss", &late(1000), &fixes);

    let silent = Threads { ignores_signals: true, ..Threads::default() }.run(1000);
    assert_cured("heavy_loss", &silent, &[("call `post`", healthy())]);

    let living = |lifetime| Threads { lifetime, ..Threads::default() }.run(1000);
    assert_cured("heavy_loss", &living(3), &[("more work", living(300))]);

    assert_cured(
        "few_samples",
        &Threads::default().run(100),
        &[("raise `Config::rate`", healthy())],
    );
}

#[test]
fn missed_ticks() {
    // The host lets the emulator take a tick only every 2 ms.
    let starved = |rate: u32| {
        let interval = (1_000_000 / u64::from(rate)).max(2000);
        let tick = |profiler: &Profiler, tick| {
            profiler.record(Sample::new(1).masked(true).time(tick * interval));
        };
        run(512, config().rate(rate), 500, tick)
    };
    let fixes =
        [("lower the rate", starved(400)), ("free a core", run(512, config(), 500, record))];
    assert_cured("ticks_missed", &starved(1000), &fixes);

    let claiming =
        |config| run(512, config, 500, |profiler, tick| profiler.record(sample(tick).masked(true)));
    for (wrong, setting) in
        [(config().rate(2000), "::rate"), (config().clock_hz(1000), "::clock_hz")]
    {
        assert_cured("ticks_missed", &claiming(wrong), &[(setting, claiming(config()))]);
    }
}

#[test]
fn cut_stacks() {
    let deep = |depth| run(512, config().depth(depth), 500, record);
    assert_cured("cut_stacks", &deep(16), &[("raise `Config::depth`", deep(32))]);

    let endless = |frames: &mut Frames<'_>| while frames.push(0x2000) {};
    let deepest =
        run(512, config().depth(2048), 2, |of, tick| of.record_stack(sample(tick), endless));
    assert!(warning(&deepest, "report log", "cut_stacks").ends_with("frames that can be kept"));
}

#[test]
fn stacks_that_the_walk_could_not_follow() {
    // 30 frames: a saved frame pointer, a return address and two locals. `junk` is the second's.
    let walked = |guessed_words: Option<usize>, junk: Option<usize>| {
        let mut stack = [0x2000; 120];
        let (base, word) = (stack.as_ptr().addr(), size_of::<usize>());
        (0..29).for_each(|frame| stack[4 * frame] = base + 4 * (frame + 1) * word);
        (stack[116], stack[4]) = (0, junk.unwrap_or(stack[4]));
        std::hint::black_box(&stack).as_ptr().expose_provenance();
        // SAFETY: both ranges lie in `stack`, which outlives the walks.
        let range = unsafe {
            match guessed_words {
                Some(words) => StackRange::above(base, words * word),
                None => StackRange::new(base..base + size_of_val(&stack)),
            }
        };
        run(512, config(), 500, |profiler, tick| {
            profiler.record_stack(sample(tick), FramePointers::new(base, base, range));
        })
    };
    assert_cured("cut_stacks", &walked(Some(6), None), &[("true top", walked(None, None))]);
    let fixes = [("force-frame-pointers", walked(None, None))];
    assert_cured("cut_stacks", &walked(None, Some(0x1235)), &fixes);
}

#[test]
fn full_queues() {
    let naming = |kib| {
        run(512, config().names_kib(kib), 500, |profiler, tick| {
            _ = profiler.name_thread(ThreadId(tick as usize), "a thread's name");
        })
    };
    assert_cured("names_refused", &naming(4), &[("raise `Config::names_kib`", naming(64))]);

    let framing = |kib| {
        let frame = |profiler: &Profiler, tick| _ = profiler.frame(Stamp::new().time(tick));
        warning(&run(512, config().events_kib(kib), 500, frame), "events log", "events_refused")
    };
    assert_has(&framing(4), &["raise `Config::events_kib`"]);
    assert_eq!(framing(64), "");
}

#[test]
fn a_log_that_lacks_lines() {
    let whole = run(512, config(), 1000, record);
    let half = &whole[..whole.len() / 2];
    assert_cured("cut_short", half, &[("until `dump`", whole.clone())]);
    let ended = drained(512, config(), true);
    assert_cured("cut_short", &drained(512, config(), false), &[("with `finish`", ended)]);

    let interrupt = |(number, line): (usize, &str)| match number % 3 {
        1 if line.len() > 40 => format!("{}disk ready\n{}", &line[..40], &line[40..]),
        _ => line.to_owned(),
    };
    let mixed = String::from_iter(whole.split_inclusive('\n').enumerate().map(interrupt));
    for kind in ["damaged_lines", "heavy_loss"] {
        assert_cured(kind, &mixed, &[("print nothing else", whole.clone())]);
    }
}

#[test]
fn a_timeline_without_times() {
    let said = |log: String| {
        let output = Folder::with(log).output("export log --format firefox");
        String::from_utf8(output.stderr).unwrap()
    };
    let untimed = [
        (run(512, config(), 500, |profiler, _| profiler.record(Sample::new(1))), "a `time`"),
        (run(512, config().clock_hz(0), 500, record), "set `Config::clock_hz`"),
        (run(512, config().store(Store::Counted), 500, record), "without `Store::Counted`"),
    ];
    for (log, fix) in untimed {
        assert_has(&said(log), &["laid end to end", fix]);
    }
    assert!(!said(run(512, config(), 500, record)).contains("laid end to end"));
}

#[test]
fn choices_that_the_command_had_to_make() {
    let log = Dump::usual().text() + &Dump::usual().add("main > lexer", 1).text();
    let said = |options, kind| warning(&log, &format!("report log {options}"), kind);
    assert_has(&said("--tree", "several_dumps"), &["--dump N"]);
    assert_has(&said("--dump 1,2", "several_dumps"), &["only if they are of different boots"]);
    assert_eq!(said("--dump 2", "several_dumps"), "");
    assert_has(&said("--calls le", "several_functions"), &["such as `lexer`"]);
    assert_eq!(said("--calls lexer", "several_functions"), "");
}

#[test]
fn a_check_that_proves_little() {
    let said = |samples: u64, runs: usize, options: &str, kind| {
        let log = Dump::new().add("main", samples).text();
        let files = " log".repeat(runs);
        warning(&log, &format!("diff --old{files} --new{files} --fail-over 5%{options}"), kind)
    };
    assert_has(&said(1100, 1, "", "noise_over_limit"), &["runs longer", "give more"]);
    assert_eq!(said(4400, 1, "", "noise_over_limit") + &said(1100, 4, "", "noise_over_limit"), "");
    assert_has(&said(1100, 1, "", "equal_lengths"), &["--same-work", "--old-work"]);
    for options in [" --same-work", " --old-work 1 --new-work 1"] {
        assert_eq!(said(1100, 1, options, "equal_lengths"), "");
    }
}

#[test]
fn no_profile_is_advised_a_setting_of_another_kind() {
    let everything = |change: fn(Dump) -> Dump| {
        let cuts = [Flags::TRUNCATED, Flags::BROKEN, Flags::OUT_OF_BOUNDS].into_iter().cycle();
        let said = Loss::ALL.iter().zip(cuts).map(|(&loss, cut)| {
            let mut dump = Dump::new().add_with("f", 50, |head| head.flags = cut).lose(loss, 50);
            (dump.status.names_refused, dump.header.cpus) = (1, 2);
            if loss == Loss::Phase {
                dump.status.state = State::StoppedAtLimit;
            }
            Folder::of(&change(dump)).run("report log")
        });
        String::from_iter(said)
    };
    let kernel = everything(|dump| dump);
    let program = everything(|mut dump| {
        dump.header.system = System::Linux;
        dump.record(Record::Unsampled(Unsampled { thread: None, micros: 1_000_000 }))
    });
    let machine = everything(|dump| {
        let source = format::Source { source: SourceKind::Emulator, ..Default::default() };
        dump.record(Record::Source(source)).record(Record::Emulator(Emulator::default()))
    });
    let words: [(&String, &[&str]); 3] = [
        (&kernel, &["Config::", "tickprof_config.", "tickprof_core_", "PageTables"]),
        (&program, &["TICKPROF_", "Builder::", "tickprof_options.", "signal;"]),
        (&machine, &["record --rate", "record --duration"]),
    ];
    for (report, own) in words {
        assert_has(report, own);
        let others = words.iter().filter(|of| of.1 != own).flat_map(|of| of.1);
        assert_eq!(others.into_iter().find(|word| report.contains(**word)), None, "{report}");
    }
}
