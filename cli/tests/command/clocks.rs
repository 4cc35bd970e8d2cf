//! A kernel's clock may wrap, and the profile is the same as if it did not.

use serde_json::Value;
use tickprof::format::{Frame, Record};

use crate::support::{Dump, Folder};

/// Two seconds on each of two CPUs, written one CPU after the other, with a frame in each second.
fn run(start: u64, clock: impl Fn(u64) -> u64) -> Folder {
    let mut dump = Dump::new();
    for (cpu, later) in [(0, 0), (1, 2000)] {
        dump.now = start + later;
        for name in ["early", "late"] {
            dump = dump.add_with(name, 1000, |of| (of.cpu, of.time) = (cpu, of.time.map(&clock)));
        }
    }
    let frames = [1500, 1_000_000, 1_900_000]
        .map(|at| Frame { time: Some(clock(start + at)), thread: None });
    Folder::of(&frames.into_iter().map(Record::Frame).fold(dump, Dump::record))
}

fn shown(folder: &Folder) -> (Value, Value, Vec<String>, Vec<String>) {
    let info = folder.json("info log");
    let (seconds, missed) = (info["duration_seconds"].clone(), info["ticks_missed"].clone());
    (
        seconds,
        missed,
        folder.folded("--from 1.5s --group-by cpu"),
        folder.folded("--slower-than 950ms"),
    )
}

#[test]
fn a_wrap_changes_nothing_wherever_it_falls() {
    let expected = shown(&run(1 << 40, |time| time));
    assert_eq!(expected.0, 2.001);
    for bits in [24, 32] {
        // At 1,000, the first CPU starts before the wrap and the second after it.
        for before in [1000, 700_000, 1_800_000] {
            let folder = run((1 << bits) - before, |time| time % (1 << bits));
            assert_eq!(shown(&folder), expected, "{bits} bits, after {before}");
        }
    }
}

#[test]
fn a_signed_count_is_read_as_its_32_bits() {
    let expected = shown(&run(1 << 40, |time| time));
    for start in [(1 << 31) - 700_000, (1 << 32) - 700_000] {
        assert_eq!(shown(&run(start, |time| time as i32 as u64)), expected);
    }
}

#[test]
fn a_clock_may_wrap_many_times_and_at_no_round_number() {
    for period in [1 << 16, 300_000] {
        let dump = Dump::new().add_with("main", 2000, |of| of.time = of.time.map(|at| at % period));
        let info = Folder::of(&dump).json("info log");
        assert!((info["duration_seconds"].as_f64().unwrap() - 2.0).abs() < 0.01, "{info}");
    }
}
