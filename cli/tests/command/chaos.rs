//! Dumps whose checksums are right and whose numbers are absurd. They may be refused, but nothing
//! may overflow, divide by zero or run away.

use fastrand::Rng;
use tickprof::format::*;

use crate::support::bytes;

/// Mostly small, so that records refer to each other, and otherwise at an edge.
fn number(random: &mut Rng) -> u64 {
    match random.u8(..8) {
        0 => u64::MAX - random.u64(..2),
        1 => 1 << random.u8(..64),
        _ => random.u64(..4),
    }
}

fn record(random: &mut Rng) -> Record<'static> {
    let kind = random.u8(..20);
    let [a, b, c, d, e, f, g, h] = [(); 8].map(|()| number(random));
    let [time, thread] = [a, b].map(|value| (random.u8(..4) > 0).then_some(value));
    let text = bytes(["", " ", "a;b 1", "<\u{fdd0}>", "[x]", "関数\n"][random.usize(..6)]);
    let head = SampleHead {
        flags: Flags::from_bits_truncate(random.u16(..) & random.u16(..)),
        pc: c,
        count: d.max(1),
        weight: e,
        size: f,
        cpu: g,
        label: h,
        generation: h,
        time,
        thread,
        ..SampleHead::default()
    };
    let sample = Sample { head, callers: &[1, 0, u64::MAX][random.usize(..4)..] };
    let taken_by = if random.bool() { TakenBy::Handler } else { TakenBy::ProfilerThread };
    match kind {
        0 | 1 => Record::Header(Header { taken_by, rate: a, clock_hz: b, ..Header::default() }),
        2 => Record::Counts(Counts { stream: a, taken: b, lost: vec![c, d, e].into() }),
        3 => Record::Status(Status { ticks: a, active_micros: b, ..Status::default() }),
        4 => Record::Unsampled(Unsampled { thread, micros: c }),
        5 => Record::Thread(Thread { id: a, name: text }),
        6 => Record::Name(Name { id: a, text }),
        7 => Record::Code(Code { generation: a, start: b, size: c, name: text, ..Code::default() }),
        8 | 9 => Record::Frame(Frame { time, thread }),
        10 => Record::Event(Event { time, thread, code: c, bytes: text }),
        11 => Record::Snapshot(sample),
        _ => Record::Sample(sample),
    }
}

/// One of those that name the stacks of the dump with id 1, which have `keys`.
fn name_record(random: &mut Rng, keys: &[u64]) -> Record<'static> {
    let [id, a, b, c, d] = [(); 5].map(|()| number(random));
    let mut list = || Vec::from_iter((0..random.u8(..8)).map(|_| number(random))).into();
    let (first, second) = (list(), list());
    let key = random.choice(keys).copied().unwrap_or(id);
    match random.u8(..9) {
        0 => {
            Record::Recording(Recording { version: 1, one_run: a, empty_files: first, command: b })
        }
        1 => Record::Member(Member {
            dump: id,
            lines: a,
            broken_lines: b,
            repeated_lines: c,
            module: d,
            ..Member::default()
        }),
        2 => Record::Name(Name { id, text: bytes("text") }),
        3 => Record::Warning(Warning {
            dump: 1,
            kind: bytes("new"),
            message: bytes("5% of %"),
            figures: bytes("{"),
        }),
        4 => Record::Function(Function {
            id,
            module: a,
            file: b,
            rank: c,
            line: d,
            ..Function::default()
        }),
        5 | 6 => Record::Location(Location { id, address: a, handles_traps: b, frames: first }),
        _ => Record::Stack(Stack {
            key,
            idle: a,
            ending: b,
            locations: first,
            user_locations: second,
            ..Stack::default()
        }),
    }
}

#[test]
fn absurd_numbers_crash_nothing() {
    let shown = (0..200).filter(|&seed| {
        let (mut random, mut writer) = (Rng::with_seed(seed), Writer::new(1));
        let records = Vec::from_iter((0..random.u8(1..30)).map(|_| record(&mut random)));
        records.chunks(1).for_each(|record| writer.write(record));
        let keys = Vec::from_iter(records.iter().filter_map(|record| match record {
            Record::Sample(Sample { head, callers }) => {
                Some(stack_key(1, [head.pc, 0, 0, head.generation], head.flags, callers))
            }
            _ => None,
        }));
        // Every other one is a recording.
        let mut names = Writer::new(2);
        (0..seed % 2 * 40).for_each(|_| names.write(&[name_record(&mut random, &keys)]));
        let dump = names.take() + &writer.take();
        let result = std::panic::catch_unwind(|| tickprof_cli::exercise(dump.as_bytes()).is_ok());
        result.unwrap_or_else(|_| panic!("seed {seed} crashed"))
    });
    assert!(shown.count() > 100, "most dumps should get as far as the exports");
}
