//! The format's round trip, and lines that are damaged or hostile.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use tickprof::format::*;
use tickprof::{Config, Sample as NewSample};

use crate::support::{Dump, Stack, callers_of, profiler, seeded, shown};

const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// Closes a line with its checksum.
pub fn sealed(text: &str) -> String {
    let step = |crc: u32, _| (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
    let crc = !text.bytes().fold(!0, |crc, byte| (0..8).fold(crc ^ u32::from(byte), step));
    let digits = (0..5).map(|place| char::from(ALPHABET[(crc >> (6 * place)) as usize % 64]));
    format!("{text}.{}\n", digits.collect::<String>())
}

pub fn decoded(text: &str) -> Vec<String> {
    let mut records = Vec::new();
    for (_, line) in lines(text.as_bytes()) {
        line.unwrap().records(|record| records.extend(shown([record]))).unwrap();
    }
    records
}

/// Few values, so that they repeat; values at the ends; and any.
fn number() -> impl Strategy<Value = u64> + Clone {
    (0..8_u8, any::<u64>()).prop_map(|(kind, value)| match kind {
        0..4 => value % 3,
        4 => 0xffff_8000_0000_0000 + value % 40,
        5 => (value % 5).wrapping_sub(2) ^ (value & 1 << 63),
        _ => value >> (value % 64),
    })
}

fn sample() -> impl Strategy<Value = (SampleHead, Vec<u64>)> {
    let optional = || option::of(number());
    let head = (vec(number(), 11), any::<u16>(), optional(), optional());
    let head = head.prop_map(|(n, flags, time, thread)| SampleHead {
        pc: n[0],
        link: n[1],
        flags: match Flags::from_bits_truncate(flags) {
            flags if flags.contains(Flags::FRAME_POINTERS) => flags,
            flags => flags - Flags::LOOSE_END,
        },
        time,
        thread,
        cpu: n[2],
        program: n[3],
        label: n[4],
        phase: n[5],
        generation: n[6],
        count: n[7].max(1),
        weight: n[8],
        size: n[9],
        check: CodeCheck(n[10] as u16),
    });
    (
        head,
        prop_oneof![6 => vec(0..3_u64, 0..40), 3 => vec(number(), 0..6), 1 => vec(number(), 0..300)],
    )
}

/// One of those that only a recording has.
fn name_record() -> impl Strategy<Value = Record<'static>> {
    let parts = (32..=38, vec(number(), 8), vec(number(), 0..300), vec(any::<u8>(), 0..500));
    parts.prop_map(|(kind, n, list, text)| {
        let (id, module, binary, list, text) = (n[0], n[1], n[2], list.into(), text.into());
        match kind {
            32 => Record::Recording(Recording {
                version: n[0],
                one_run: n[1],
                empty_files: list,
                command: n[2],
            }),
            33 => Record::Member(Member {
                dump: id,
                origin: Origin::AddressList,
                lines: n[3],
                broken_lines: n[4],
                repeated_lines: n[5],
                module,
                binary,
                interrupted: n[6],
                run: n[2],
            }),
            34 => Record::Function(Function {
                id,
                name: text,
                kind: FrameKind::Marker,
                module,
                binary,
                file: n[3],
                rank: n[4],
                line: n[5],
                unique: n[6],
                aliases: list,
            }),
            35 => {
                Record::Location(Location { id, address: n[1], handles_traps: n[2], frames: list })
            }
            36 => Record::Stack(tickprof::format::Stack {
                key: id,
                idle: n[1],
                unmasking: Unmasking::Yes,
                ending: n[2],
                locations: list,
                user_ending: n[3],
                user_locations: n.into(),
            }),
            38 => Record::SourceFile(SourceFile { path: id, checksum: n[1], built: n[2] }),
            _ => Record::Warning(Warning {
                dump: id,
                kind: b"stripped".into(),
                message: text.clone(),
                figures: text,
            }),
        }
    })
}

fn record() -> impl Strategy<Value = Record<'static>> {
    let bytes = || prop_oneof![vec(any::<u8>(), 0..8), vec(any::<u8>(), 0..700)];
    let parts = (3..=18, vec(number(), 11), bytes(), bytes(), option::of(number()));
    parts.prop_map(|(kind, n, first, second, time)| {
        let (first, second, thread) = (first.into(), second.into(), n[10].checked_sub(1));
        let (generation, program, start) = (n[0], n[1], n[2]);
        match kind {
            3 => Record::Header(Header {
                architecture: Architecture::Riscv32,
                system: System::MacOs,
                taken_by: TakenBy::ProfilerThread,
                clock: Clock::Wall,
                rate: n[0],
                clock_hz: n[1],
                cpus: n[2],
                depth: n[3],
                process: n[4],
                anchor: n[5],
                landmark: n[6],
                build_id: first,
                counted: n[7],
                allocation_interval: n[8],
                drained: n[9],
                marks_gaps: n[10],
            }),
            4 => Record::Counts(Counts { stream: n[0], taken: n[1], lost: n.into() }),
            5 => Record::Status(Status {
                state: State::StoppedAtLimit,
                rate: n[0],
                interruptions: n[1],
                ticks: n[2],
                active_micros: n[3],
                events_refused: n[4],
                names_refused: n[5],
            }),
            6 => Record::End(End { lines: n[0] }),
            7 => Record::Module(Module {
                generation,
                program,
                start,
                end: n[3],
                build_id: first,
                path: second,
                code_checksum: n[4],
                modified: n[5],
            }),
            8 => Record::Unload(Unload { generation, program, start }),
            9 => Record::Thread(Thread { id: n[0], name: first }),
            10 => Record::Name(Name { id: n[0], text: first }),
            11 => {
                let line =
                    |pair: &[u64]| SourceLine { offset: pair[0] as u32, line: pair[1] as u32 };
                let lines = n.windows(2).cycle().take(n[4] as usize % 200).map(line).collect();
                Record::Code(Code {
                    generation,
                    start,
                    size: n[3],
                    name: first,
                    file: second,
                    lines,
                })
            }
            12 => Record::CodeMove(CodeMove { generation, from: n[1], to: n[2] }),
            13 => Record::CodeRetire(CodeRetire { generation, start }),
            14 => Record::Event(Event { time, thread, code: n[0], bytes: first }),
            15 => Record::Mark(Mark { time, thread, text: first }),
            16 => Record::Frame(Frame { time, thread }),
            17 => Record::Unsampled(Unsampled { thread, micros: n[0] }),
            _ => Record::Source(Source {
                source: SourceKind::Timers,
                fallback: Fallback::Seccomp,
                continues: n[0],
                began: n[1],
                parent: n[2],
                exits_unseen: n[3],
            }),
        }
    })
}

/// Records of every kind, as the text of a dump and as [`shown`] gives them.
pub fn dumps() -> impl Strategy<Value = (String, Vec<String>)> {
    let others = vec(prop_oneof![3 => record(), 1 => name_record()], 0..6);
    let runs = vec((vec(sample(), 0..12), sample(), others), 1..4);
    (0..1_u32 << 24, runs).prop_map(|(id, runs)| {
        fn borrow((head, callers): &(SampleHead, Vec<u64>)) -> Sample<'_> {
            Sample { head: *head, callers }
        }
        let mut records = Vec::new();
        for (samples, snapshot, others) in &runs {
            records.extend(samples.iter().map(borrow).map(Record::Sample));
            records.push(Record::Snapshot(borrow(snapshot)));
            records.extend(others.iter().cloned());
        }
        let mut writer = Writer::new(id);
        writer.write(&records);
        (writer.take(), shown(records))
    })
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn every_record_comes_back((text, records) in dumps()) {
        prop_assert_eq!(decoded(&text), records);
    }

    #[test]
    fn a_line_under_another_id_says_the_same((text, records) in dumps()) {
        let moved: String = lines(text.as_bytes()).map(|(_, line)| line.unwrap().with_id(77)).collect();
        for ((_, line), sequence) in lines(moved.as_bytes()).zip(0..) {
            prop_assert_eq!(line.map(|line| (line.id, line.sequence)), Ok((77, sequence)));
        }
        prop_assert_eq!(decoded(&moved), records);
    }

    #[test]
    fn a_changed_byte_costs_its_own_line_only((text, _) in dumps(), at: prop::sample::Index, flip in 1..=255_u8) {
        let mut bytes = text.clone().into_bytes();
        let at = at.index(bytes.len());
        bytes[at] ^= flip;
        let good = |bytes| lines(bytes).filter(|(_, line)| line.is_ok()).map(|(range, _)| range);
        let untouched = good(text.as_bytes()).filter(|range| !range.contains(&at));
        prop_assert!(good(&bytes).eq(untouched));
    }

    #[test]
    fn any_digits_under_a_right_checksum_are_read_or_refused(
        kind in "[B-T]|[g-l]B",
        bodies in vec("[A-P]{0,60}|[A-Za-z0-9_-]{0,60}|[A-D_]{0,60}", 20),
    ) {
        for body in bodies {
            let text = sealed(&format!("@tp1.AAAAA{kind}A{body}"));
            let (_, line) = lines(text.as_bytes()).next().unwrap();
            let mut records = 0;
            let _ = line.unwrap().records(|_| records += 1);
            prop_assert!(records <= body.len().max(1));
        }
    }
}

#[test]
fn lines_are_found_among_other_output() {
    let line = sealed("@tp1.BAAACGBD");
    let text = format!("\x1b[32m[1.5] a@b @tp @tp1 {}tail{line}@tp1.BAAA", line.trim_end());
    let found: Vec<_> =
        lines(text.as_bytes()).map(|(_, line)| line.map(|l| (l.id, l.sequence))).collect();
    assert_eq!(found, [Ok((1, 2)), Ok((1, 2)), Err(Damage::Broken)]);
}

#[test]
fn a_later_version_is_told_from_damage() {
    let damage = |text: &str| lines(text.as_bytes()).next().unwrap().1.err();
    assert_eq!(damage(&sealed("@tp2.AAAAA")), Some(Damage::Newer(2)));
    assert_eq!(damage(&sealed("@tp1.AAAAA").replace("@tp1", "@tp2")), Some(Damage::Broken));
    assert_eq!(damage(&sealed("@tp1.AAA")), Some(Damage::Broken));
}

#[test]
fn records_that_break_the_format_are_refused() {
    let too_deep = format!("BAA{}AA{}", "kgQ", "A".repeat(MAX_FRAMES + 1));
    for (what, body) in [
        ("a length past the end", "GZA"),
        ("a number that does not end", "GBg"),
        ("a number of more than 64 bits", "GN____________f"),
        ("more bytes than there are digits", "JDBfA"),
        ("a time shift of 64", "BAgCAAA"),
        ("a node that there is not", "BAAAAB"),
        ("a count of 2^64", "BAABgIBAA"),
        ("too many callers", &too_deep),
    ] {
        let text = sealed(&format!("@tp1.AAAAA{body}"));
        let (_, line) = lines(text.as_bytes()).next().unwrap();
        assert_eq!(line.unwrap().records(|_| {}), Err(Malformed), "{what}");
    }
}

#[test]
fn times_lose_under_a_64th_of_an_interval_and_under_31_microseconds() {
    for clock_hz in [0, 100, 32_768, 10_000_000, 1_000_000_000, (1 << 32) - 1, 1 << 32] {
        for rate in [0, 18, 1000, 1023, 1024, 1_000_000] {
            let profiler = profiler(20, Config::new().clock_hz(clock_hz).rate(rate));
            profiler.record(NewSample::new(1).time(u64::MAX));
            let Stack { head, .. } = Dump::of(profiler).samples[0];
            let error = u64::MAX - head.time.unwrap();
            assert!(error * 64 * u64::from(rate) <= clock_hz && error * 32_768 <= clock_hz);
        }
    }
}

/// How many bytes a dump has for each of `samples`.
fn bytes_each(config: Config<'_>, samples: impl Fn(&tickprof::Profiler, usize)) -> usize {
    let length = |count| {
        let (profiler, mut text) = (profiler(512, config), String::new());
        (0..count).for_each(|index| samples(profiler, index));
        profiler.dump(&mut text).unwrap();
        text.len()
    };
    (length(1000) - length(0)) / 1000
}

#[test]
fn a_stack_is_written_once_a_line() {
    let stacks = [callers_of(1, 20), callers_of(2, 20)];
    let each = bytes_each(Config::new(), |profiler, index| {
        profiler.record_stack(NewSample::new(1), &stacks[index % 2][..]);
    });
    assert_eq!(each, 5);
}

#[test]
fn an_address_is_written_as_a_difference_unless_it_is_much_shorter_itself() {
    const HIGH: usize = 0x7000_0000;
    let each = |base| {
        bytes_each(Config::new(), |profiler, index| {
            profiler.record_stack(NewSample::new(HIGH), &[base + index % 400][..]);
        })
    };
    assert_eq!([each(HIGH), each(1)], [5, 6]);
}

#[test]
fn times_are_no_finer_than_they_need_be() {
    let each = bytes_each(Config::new().rate(1000).clock_hz(1_000_000_000), |profiler, index| {
        profiler.record(NewSample::new(1).time(index as u64 * 1_000_000));
    });
    assert_eq!(each, 5);
}

fn written(head: SampleHead, callers: &[u64]) -> Stack {
    let mut writer = Writer::new(1);
    writer.write(&[Record::Sample(Sample { head: SampleHead { count: 1, ..head }, callers })]);
    Dump::parse(&writer.take()).samples.remove(0)
}

#[test]
fn the_deepest_stack_comes_back() {
    assert_eq!(written(SampleHead::default(), &[1; MAX_FRAMES]).callers, [1; MAX_FRAMES]);
}

#[test]
fn a_loose_end_without_frame_pointers_is_the_first_release_s_broken_stack() {
    let head = SampleHead { flags: Flags::LOOSE_END | Flags::IDLE, ..SampleHead::default() };
    assert_eq!(written(head, &[]).head.flags, Flags::BROKEN | Flags::IDLE);
}
