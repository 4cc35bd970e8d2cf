//! The tracker on made-up records, whose dumps are read back.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::Duration;

use tickprof::format::{self, Flags, Record, State};
use tickprof_unwind::arch::x86::X86_64;
use tickprof_unwind::{Frame, Place};

use super::code::{Capture, KernelNames, Mapped};
use super::record::{Event, Stamp};
use super::rings::Purpose;
use super::tracker::Tracker;
use super::{Access, Settings};

/// No process has such ids.
const COMMAND: u32 = 1 << 23;
const OTHER: u32 = COMMAND + 1;
const SYMBOLS: &str = "ffffffff81000000 T _text\nffffffff81000000 T enter\n\
    ffffffff81000100 t pipe_read\t[pipes]\nffffffff81000180 D data\n\
    ffffffff81000200 T __sched_text_start\nffffffff81000200 T schedule\n\
    ffffffff81000300 T __sched_text_end\n";
const IN_PIPE: [u64; 3] = [0xffff_ffff_8100_0210, 0xffff_ffff_8100_0200 - 1, 0xffff_ffff_8100_0010];

/// Times are in microseconds, and a period has 1000.
struct Run(Tracker);

impl Run {
    fn new(access: Access, is_wall_clock: bool, symbols: &str) -> Self {
        let settings = Settings { access, rate: 1000, is_wall_clock, period: 1_000_000 };
        let names = KernelNames::parse(symbols.into());
        let mut run = Self(Tracker::new(settings, names, "/nowhere".into(), Box::new(drop)));
        run.0.expect(COMMAND);
        run.execute(0, COMMAND, "command");
        run
    }

    fn at(&mut self, micros: u64, [process, thread]: [u32; 2], event: Event<'_>) {
        self.0.take(Stamp { time: micros * 1000, process, thread, cpu: 0 }, event);
    }

    fn execute(&mut self, micros: u64, process: u32, name: &str) {
        self.at(micros, [process; 2], Event::Executed(name.as_bytes()));
        let (addresses, offset, device, inode) = (0x1000..0x9000, 0, (0, 0), 0);
        let code = Mapped { addresses, offset, device, inode, path: b"//anon" };
        self.at(micros, [process; 2], Event::Mapped(code));
    }

    fn start(&mut self, micros: u64, ids: [u32; 2], by: u32) {
        self.at(micros, ids, Event::Started { by_process: by, by_thread: by });
    }

    fn sample(&mut self, micros: u64, ids: [u32; 2], pc: u64, kernel: &[u64], is_tick: bool) {
        let frame = Some(Frame::new(X86_64, Place::Before(pc)));
        let capture = &Capture { kernel, frame, ..Capture::default() };
        let [process, thread] = ids;
        if self.0.wants_sample(Stamp { time: micros * 1000, process, thread, cpu: 0 }) {
            self.at(
                micros,
                ids,
                if is_tick { Event::Tick(capture) } else { Event::Waits(capture) },
            );
        }
    }

    fn tick(&mut self, micros: u64, ids: [u32; 2], pc: u64) {
        self.sample(micros, ids, pc, &[], true);
    }

    /// The command's thread is off its CPU for this time.
    fn wait(&mut self, [from, to]: [u64; 2], pc: u64, is_preempted: bool) {
        self.sample(from, [COMMAND; 2], pc, &IN_PIPE, false);
        self.at(from, [COMMAND; 2], Event::SwitchedOut { is_preempted });
        self.at(to, [COMMAND; 2], Event::SwitchedIn);
    }

    fn lose(&mut self, count: u64) {
        self.0.lose(Stamp { time: 0, process: 0, thread: 0, cpu: 0 }, Purpose::Ticks, count);
    }

    /// A row for each program and stack, with its microseconds.
    fn finish(mut self, micros: u64, cpu_time: Option<Duration>) -> Vec<String> {
        self.0.finish(micros * 1000, State::Interrupted, cpu_time);
        let (text, mut rows) = (self.0.take_text(), BTreeMap::<String, u64>::new());
        let (mut programs, mut functions) = (BTreeMap::new(), Vec::new());
        let string = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
        for line in format::lines(text.as_bytes()).map(|(_, line)| line.unwrap()) {
            let visit = |record: Record<'_>| {
                let (what, amount) = match record {
                    Record::Thread(of) => {
                        programs.entry(line.id).or_insert(string(&of.name));
                        return;
                    }
                    Record::Code(of) => {
                        return functions.push((of.start..of.start + of.size, string(&of.name)));
                    }
                    Record::Unsampled(time) => ("never".into(), time.micros),
                    Record::Counts(counts) if counts.lost[7] > 0 => {
                        rows.insert("lost".into(), counts.lost[7]);
                        return;
                    }
                    Record::Sample(sample) => {
                        let name = |at: u64| match functions.iter().find(|of| of.0.contains(&at)) {
                            Some((_, name)) => name.clone(),
                            None => format!("{at:x}"),
                        };
                        let callers = sample.callers.iter().map(|caller| caller - 1);
                        let frames =
                            Vec::from_iter([sample.head.pc].into_iter().chain(callers).map(name));
                        let mode = if sample.head.flags.contains(Flags::SYSTEM) { "*" } else { "" };
                        (frames.join(" ") + mode, sample.head.weight)
                    }
                    _ => return,
                };
                *rows.entry(format!("{}: {what}", programs[&line.id])).or_default() += amount;
            };
            line.records(visit).unwrap();
        }
        rows.into_iter().map(|(row, amount)| format!("{row} {amount}")).collect()
    }
}

#[test]
fn only_the_command_s_family_is_recorded_even_when_a_stranger_gets_a_child_s_id() {
    let mut run = Run::new(Access::ByCpu, false, "");
    run.execute(1, OTHER, "stranger");
    run.tick(2, [OTHER; 2], 0x1001);
    run.start(3, [OTHER; 2], COMMAND);
    run.tick(4, [OTHER; 2], 0x1002);
    run.execute(5, OTHER, "child");
    run.tick(6, [OTHER; 2], 0x1003);
    run.at(7, [OTHER; 2], Event::Ended);
    run.tick(8, [OTHER; 2], 0x1004);
    run.start(9, [OTHER; 2], 1);
    run.tick(10, [OTHER; 2], 0x1005);
    assert_eq!(
        run.finish(11, None),
        ["child: 1003 1000", "child: 1004 1000", "command: 1002 1000"]
    );
}

#[test]
fn the_kernel_s_stack_stands_on_the_program_s_or_is_one_frame_if_it_has_no_names() {
    let hidden = SYMBOLS.replace("ffffffff81000", "0000000000000");
    let rows = [SYMBOLS, &hidden].map(|symbols| {
        let mut run = Run::new(Access::ByCpu, false, symbols);
        run.sample(1, [COMMAND; 2], 0x1234, &IN_PIPE, true);
        run.finish(2, None).concat()
    });
    assert_eq!(
        rows,
        ["command: schedule pipe_read enter 1234* 1000", "command: [system time] 1234* 1000"]
    );
}

#[test]
fn an_ordinary_user_s_system_time_and_brief_threads_are_rows_of_their_true_size() {
    let mut run = Run::new(Access::UserMode, false, "");
    // Of ten periods, three end in the kernel.
    [1, 2, 4, 5, 6, 8, 10].iter().for_each(|period| run.tick(period * 1000, [COMMAND; 2], 0x1000));
    run.at(10_250, [COMMAND; 2], Event::SwitchedOut { is_preempted: false });
    for (thread, start) in (OTHER..).zip((11_000..31_000).step_by(1000)) {
        run.start(start, [COMMAND, thread], COMMAND);
        run.at(start + 100, [COMMAND, thread], Event::SwitchedIn);
        run.at(start + 600, [COMMAND, thread], Event::Ended);
        run.0.flush((start + 700) * 1000);
    }
    // The system has counted 750 µs more, after the last event.
    let expected = ["command: 1000 7000", "command: [system time]* 3000", "command: never 11000"];
    assert_eq!(run.finish(40_000, Some(Duration::from_millis(21))), expected);
}

#[test]
fn lost_samples_are_counted_and_are_not_taken_for_system_time() {
    let mut run = Run::new(Access::UserMode, false, "");
    run.lose(4);
    run.tick(6000, [COMMAND; 2], 0x1000);
    let expected =
        ["command: 1000 1000", "command: [system time]* 1000", "command: never 4000", "lost 4"];
    assert_eq!(run.finish(6000, None), expected);
}

#[test]
fn time_is_not_dropped_with_the_news_of_its_process() {
    let mut run = Run::new(Access::ByCpu, false, "");
    run.tick(1000, [COMMAND; 2], 0x1000);
    run.0.lose(Stamp { time: 0, process: 0, thread: 0, cpu: 0 }, Purpose::News, 1);
    run.tick(2000, [OTHER; 2], 0x1000);
    let expected = ["command: 1000 1000", "command: never 1000"];
    assert_eq!(run.finish(2000, Some(Duration::from_millis(2))), expected);
}

#[test]
fn of_a_cpu_s_lost_samples_the_family_gets_its_share() {
    let mut run = Run::new(Access::ByCpu, false, "");
    [COMMAND, OTHER, OTHER, OTHER].iter().for_each(|&id| run.tick(1, [id; 2], 0x1000));
    run.lose(40);
    assert_eq!(run.finish(2, None), ["command: 1000 1000", "command: never 10000", "lost 10"]);
}

#[test]
fn what_that_share_falls_short_of_the_system_s_count_was_lost_too() {
    let mut run = Run::new(Access::ByCpu, false, "");
    [COMMAND, OTHER, OTHER, OTHER].iter().for_each(|&id| run.tick(1, [id; 2], 0x1000));
    run.0.set_full(0, Purpose::Ticks, true);
    run.lose(40);
    run.0.set_full(0, Purpose::Ticks, false);
    let expected = ["command: 1000 1000", "command: never 30000", "lost 30"];
    assert_eq!(run.finish(2, Some(Duration::from_millis(31))), expected);
}

#[test]
fn on_the_wall_clock_each_wait_gets_its_share_however_brief_it_is() {
    let mut run = Run::new(Access::ByCpu, true, SYMBOLS);
    for start in (0..1000).map(|round| round * 3001) {
        run.wait([start, start + 300], 0x1001, false);
        run.wait([start + 400, start + 2500], 0x1002, false);
        run.wait([start + 2600, start + 2650], 0x1003, true);
        run.0.flush((start + 2700) * 1000);
    }
    let expected = [
        "command: 1003 50000",
        "command: pipe_read enter 1001 300000",
        "command: pipe_read enter 1002 2100000",
    ];
    assert_eq!(run.finish(3_001_000, None), expected);
}

#[test]
fn a_wait_whose_stack_was_lost_takes_no_other_s() {
    let mut run = Run::new(Access::ByCpu, true, SYMBOLS);
    run.wait([500, 2500], 0x1001, false);
    run.at(2600, [COMMAND; 2], Event::SwitchedOut { is_preempted: false });
    assert_eq!(
        run.finish(7500, None),
        ["command: never 5000", "command: pipe_read enter 1001 2000"]
    );
}

#[test]
fn time_with_a_throttled_timer_is_not_taken_for_system_time() {
    let mut run = Run::new(Access::UserMode, false, "");
    run.tick(1000, [COMMAND; 2], 0x1000);
    run.at(1000, [COMMAND; 2], Event::Throttled(true));
    run.0.flush(2_500_000);
    run.at(4000, [COMMAND; 2], Event::Throttled(false));
    run.tick(6000, [COMMAND; 2], 0x1000);
    let expected = ["command: 1000 2000", "command: [system time]* 1000", "command: never 3000"];
    assert_eq!(run.finish(6000, None), expected);
}

#[test]
fn samples_for_a_full_ring_count_as_lost_once_however_late_the_kernel_tells_of_them() {
    for is_told in [false, true] {
        let mut run = Run::new(Access::UserMode, false, "");
        run.tick(1000, [COMMAND; 2], 0x1000);
        run.0.set_full(0, Purpose::Ticks, true);
        run.0.flush(5_000_000);
        if is_told {
            run.lose(4);
            run.0.set_full(0, Purpose::Ticks, false);
        }
        let expected: &[&str] = match is_told {
            true => &["command: [system time]* 2000", "command: never 4000", "lost 4"],
            false => &["command: never 6000", "lost 6"],
        };
        assert_eq!(run.finish(7000, None), [&["command: 1000 1000"], expected].concat());
    }
    let mut run = Run::new(Access::ByCpu, false, "");
    run.0.set_full(0, Purpose::Ticks, true);
    assert_eq!(
        run.finish(7000, Some(Duration::from_micros(6500))),
        ["command: never 6500", "lost 6"]
    );
}

#[test]
fn a_wait_whose_news_was_lost_is_not_taken_for_system_time() {
    let mut run = Run::new(Access::UserMode, false, "");
    run.tick(1000, [COMMAND; 2], 0x1000);
    run.0.set_full(0, Purpose::News, true);
    run.0.catch_up(50_000_000);
    let expected = ["command: 1000 1000", "command: never 500"];
    assert_eq!(run.finish(90_000, Some(Duration::from_micros(1500))), expected);
}

#[test]
fn a_program_whose_exec_was_not_heard_of_does_not_get_the_name_of_the_one_before() {
    let mut cat = Command::new("cat").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    cat.stdin.as_ref().unwrap().write_all(b"!").unwrap();
    cat.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    let (mut run, child) = (Run::new(Access::ByCpu, false, ""), [cat.id(); 2]);
    run.start(1, child, COMMAND);
    run.tick(2, child, 0x1001);
    run.0.set_full(0, Purpose::News, true);
    run.tick(3, child, 0x1002);
    run.0.catch_up(4000);
    run.tick(5, child, 0x1003);
    // It is known not to have changed since, so it loses nothing.
    run.0.set_full(1, Purpose::News, true);
    run.tick(6, child, 0x1004);
    run.0.catch_up(7000);
    cat.wait().unwrap();
    let expected =
        ["cat: 1003 1000", "cat: 1004 1000", "command: 1001 1000", "command: never 1000", "lost 1"];
    assert_eq!(run.finish(8, None), expected);
}
