//! A second decoder, written from `docs/format.md`, whose tables it reads. It shares no code with
//! the crate's, only the types that the two are compared in.

use proptest::prelude::*;
use tickprof::format::{CodeCheck, Flags, Record, Sample, SampleHead, stack_key};
use tickprof::{Code, Config, Module, Stamp, Store, ThreadId};

use crate::format::{decoded, dumps, sealed};
use crate::support::{Dump, callers_of, profiler, seeded, shown};

const PAGE: &str = include_str!("../../docs/format.md");

/// The cells of each row of a table under `heading`.
fn rows(heading: &str) -> impl Iterator<Item = Vec<&'static str>> {
    let section = PAGE.split_once(heading).unwrap().1.split("\n#").next().unwrap();
    let cells = |row: &'static str| row.split('|').skip(1).map(str::trim).collect();
    section.lines().filter(|line| line.starts_with('|')).map(cells)
}

fn text_block(heading: &str) -> &'static str {
    let section = PAGE.split_once(heading).unwrap().1;
    section.split_once("```text").unwrap().1.split_once("```").unwrap().0.trim()
}

struct Digits<'a>(&'a [u64]);

impl Digits<'_> {
    fn take(&mut self, count: usize) -> Self {
        Self(self.0.split_off(..count).unwrap())
    }

    /// A field that the body ends before reads as zero.
    fn number(&mut self) -> u64 {
        let count = self.0.iter().position(|&digit| digit < 32).map_or(0, |last| last + 1);
        self.take(count).0.iter().rev().fold(0, |sum, digit| sum << 5 | (digit % 32))
    }

    fn list(&mut self) -> Vec<u64> {
        (0..self.number()).map(|_| self.number()).collect()
    }

    fn bytes(&mut self) -> Vec<u64> {
        let count = self.number() as usize;
        let digits = self.take((8 * count).div_ceil(6)).0;
        let bit = |at: usize| digits[at / 6] >> (at % 6) & 1;
        (0..count).map(|byte| (0..8).map(|place| bit(8 * byte + place) << place).sum()).collect()
    }

    fn field(&mut self, field: &str) -> String {
        let (name, kind) = field.split_once(": ").unwrap_or((field, "number"));
        let value = match kind {
            "number" => self.number().to_string(),
            "bytes" => format!("{:?}", self.bytes()),
            "list" => format!("{:?}", self.list()),
            "optional" => format!("{:?}", self.list().pop()),
            "pairs" => {
                let pair = |digits: &mut Self| {
                    format!(
                        "SourceLine {{ offset: {}, line: {} }}",
                        digits.number(),
                        digits.number()
                    )
                };
                format!(
                    "[{}]",
                    (0..self.number()).map(|_| pair(self)).collect::<Vec<_>>().join(", ")
                )
            }
            "choice" => {
                let row = rows("### Choices").find(|row| row[0] == name).unwrap();
                let values: Vec<&str> = row[1].split(", ").collect();
                values.get(self.number() as usize).unwrap_or(&values[0]).to_string()
            }
            unknown => panic!("the page has the type {unknown}"),
        };
        format!("{name}: {value}")
    }
}

fn changed(value: u64, n: u64) -> u64 {
    if n.is_multiple_of(2) { value.wrapping_add(n / 2) } else { value.wrapping_sub(n / 2 + 1) }
}

fn samples(mut body: Digits<'_>, kind: u64, found: &mut Vec<String>) {
    let shift = body.number();
    let (mut scalars, mut time, mut pc, mut link) = ([0; 64], 0, 0, 0);
    let (mut recent, mut slots) = ([0; 15], (0..15).cycle());
    let mut address = |body: &mut Digits<'_>, reference| {
        let address = match body.number() {
            slot @ 0..15 => return recent[slot as usize],
            15 => body.number(),
            n => changed(reference, n - 16),
        };
        recent[slots.next().unwrap()] = address;
        address
    };
    let mut stacks = vec![Vec::new()];
    while !body.0.is_empty() {
        let lead = body.number();
        let mask = if lead & 1 != 0 { body.number() } else { 0 };
        for scalar in (0..64).filter(|scalar| mask >> scalar & 1 != 0) {
            scalars[scalar] = changed(scalars[scalar], body.number());
        }
        let [weight, thread, flags, cpu, program, label, phase, generation, more, size, check, ..] =
            scalars;
        if flags & 256 != 0 {
            time = changed(time, body.number());
        }
        pc = changed(pc, body.number());
        let (mut callers, mut reference) = (stacks[body.number() as usize].clone(), pc);
        for _ in 0..lead / 4 {
            reference = address(&mut body, reference);
            callers.insert(0, reference);
            stacks.push(callers.clone());
        }
        if lead & 2 != 0 {
            link = address(&mut body, pc);
        }
        let (time, thread) =
            ((flags & 256 != 0).then_some(time << shift), (flags & 512 != 0).then_some(thread));
        let flags = if flags & 0x50 == 0x10 { flags & !0x10 | 0x800 } else { flags };
        let (flags, count) = (Flags::from_bits_retain(flags as u16 & 0xfcff), more + 1);
        #[rustfmt::skip]
        let head = SampleHead {
            pc, link, flags, time, thread, cpu, program, label, phase, generation, count, weight, size,
            check: CodeCheck(check as u16),
        };
        let sample = Sample { head, callers: &callers };
        let record = if kind == 1 { Record::Sample(sample) } else { Record::Snapshot(sample) };
        found.extend(shown([record]));
    }
}

fn decoded_by_the_page(text: &str) -> Vec<String> {
    let alphabet = text_block("## Digits and values");
    let mut found = Vec::new();
    for rest in text.split("@tp1.").skip(1) {
        let (line, checksum) = rest.split_once('.').unwrap();
        assert!(sealed(&format!("@tp1.{line}")).trim_end().ends_with(&checksum[..5]));
        let digits: Vec<u64> =
            line.chars().map(|digit| alphabet.find(digit).unwrap() as u64).collect();
        let mut records = Digits(&digits[4..]);
        let _sequence = records.number();
        while !records.0.is_empty() {
            let (kind, length) = (records.number(), records.number() as usize);
            let mut body = records.take(if length == 0 { records.0.len() } else { length });
            match (kind, rows("## Records").find(|row| row[0] == kind.to_string())) {
                (1 | 2, _) => samples(body, kind, &mut found),
                (_, Some(row)) => {
                    let fields: Vec<String> =
                        row[2].split(", ").map(|field| body.field(field)).collect();
                    found.push(format!("{0}({0} {{ {1} }})", row[1], fields.join(", ")));
                }
                (_, None) => {}
            }
        }
    }
    found
}

#[track_caller]
fn read_alike(text: &str) -> Vec<String> {
    let records = decoded(text);
    assert_eq!(decoded_by_the_page(text), records);
    records
}

#[test]
fn the_example_says_what_the_page_says() {
    let text = text_block("## Example");
    read_alike(text);
    let dump = Dump::whole(text);
    let shown_samples = dump.samples.iter().map(|sample| {
        let callers: Vec<String> =
            sample.callers.iter().map(|caller| format!("{caller:#x}")).collect();
        [
            sample.head.thread.unwrap().to_string(),
            format!("{:#x}", sample.head.pc),
            callers.join(" "),
        ]
    });
    assert!(shown_samples.eq(
        rows("## Example").skip(2).take(3).map(|row| [row[0], row[1], row[2]].map(String::from))
    ));
    assert_eq!((dump.id, dump.taken[0], dump.lost_to(tickprof::Loss::Full)), (Some(1), 4, 1));
    assert_eq!(dump.header.unwrap().rate, 1000);

    let digits: String =
        rows("## Example").skip(7).map(|row| row[0].replace(['`', ' '], "")).collect();
    assert!(text.contains(&format!("@tp1.BAAAB{digits}.")));
}

#[test]
fn the_key_of_a_stack_is_the_one_on_the_page() {
    let key = |flags| stack_key(1, [0x1040, 0, 0, 0], flags, &[0x2010, 0x3020]);
    assert!(PAGE.contains(&format!("has the key `{:#x}`", key(Flags::empty()))));
    let bits = (0..16).map(|bit| 1 << bit);
    let keyed = bits.filter(|&bit| key(Flags::from_bits_retain(bit)) != key(Flags::empty()));
    assert!(PAGE.contains(&format!("masked with `{:#x}`", keyed.sum::<u16>())));
}

#[test]
fn a_check_of_the_code_is_the_one_on_the_page() {
    assert!(PAGE.contains("sum = (rotate_left(sum, 5) xor w) × 0x9e3779b9"));
    let words: [u32; 8] = std::array::from_fn(|index| 0x0102_0304 << index);
    let sum = words.iter().fold(0_u32, |sum, w| (sum.rotate_left(5) ^ w).wrapping_mul(0x9e37_79b9));
    let check = CodeCheck::new(3, |offset| Some(words[offset / 4].to_le_bytes()));
    assert_eq!(check, Some(CodeCheck(0x3000 | (sum >> 20) as u16)));
    assert_eq!([0x1010, 0x1017].map(CodeCheck::start), [0x1008; 2]);
}

#[test]
fn the_page_has_the_anchor_and_every_reason_for_a_loss() {
    let anchor = tickprof::format::ANCHOR.map(|byte| format!("{byte:02x}")).join(" ");
    assert!(PAGE.contains(&anchor));
    let losses = rows("### Counts, Status and End").filter(|row| row[0].parse::<u8>().is_ok());
    assert_eq!(losses.count(), tickprof::Loss::ALL.len());
}

#[test]
fn real_dumps_read_alike() {
    for store in [Store::Ring, Store::Counted] {
        let config =
            Config::new().cpus(2).depth(300).rate(997).clock_hz(1 << 31).build_id(b"build");
        let profiler = profiler(1024, config.store(store).allocation_interval(1));
        let label = profiler.name("label").ok();
        profiler.name_thread(ThreadId(3), "main").unwrap();
        profiler.add_module(Module::new("init").program(1).range(1..usize::MAX)).unwrap();
        for index in 0..400 {
            let sample = tickprof::Sample::new(index % 70).cpu(index % 2).thread(index % 3);
            let sample = sample.time((index as u64) << 21).label(label.filter(|_| index % 5 == 0));
            let callers = callers_of(index % 7, if index % 100 == 0 { 350 } else { index % 12 });
            profiler.record_stack(sample, callers.as_slice());
            if index % 50 == 0 {
                profiler
                    .record(sample.allocation(profiler.choose_allocation(0, index + 1).unwrap()));
                profiler.register_code(Code::new("f", index..index + 9)).unwrap();
                profiler.event(Stamp::new().time(5), 1, &[255; 7]).unwrap();
                profiler.snapshot(sample, callers.as_slice()).unwrap();
            }
        }
        let mut text = String::new();
        profiler.dump(&mut text).unwrap();
        profiler.finish(&mut text).unwrap();
        assert!(read_alike(&text).len() > 800);
    }
}

#[test]
fn what_a_later_writer_may_add_is_skipped_by_both() {
    let read = |records: &str| read_alike(&sealed(&format!("@tp1.AAAAA{records}")));
    for (what, later, plain) in [
        ("an unknown kind", "eDxyzGBF", "GBF"),
        ("an unknown kind to the end of the line", "GBFfAxyz", "GBF"),
        ("a kind that is a known one modulo 256", "mIBAGBF", "GBF"),
        ("a field after the last", "GEFxyBGBF", "GBFGBF"),
        ("fields left out", "MBF", "MDFAA"),
        ("an unknown choice", "FBZ", "FBA"),
        ("an unknown scalar", "BAABgggBZCA", "BAAACA"),
        ("an unknown flag", "BAABEgggECA", "BAAACA"),
        ("a number that is not in its shortest form", "GDlgA", "GBF"),
    ] {
        assert!(!read(plain).is_empty());
        assert_eq!(read(later), read(plain), "{what}");
    }
}

proptest! {
    #![proptest_config(seeded(50))]

    #[test]
    fn records_of_every_kind_read_alike((text, records) in dumps()) {
        prop_assert_eq!(decoded_by_the_page(&text), records);
    }
}
