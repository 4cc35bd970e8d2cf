//! Modules, generated code, and the generations that tie samples to them.

use tickprof::format::{self, CodeMove, CodeRetire, Record, Unload};
use tickprof::{Code, Config, Error, Module, Sample, SourceLine, Store};

use crate::support::*;

fn generations(dump: &Dump) -> Vec<(u64, u64)> {
    dump.samples.iter().map(|sample| (sample.head.generation, sample.head.count)).collect()
}

#[test]
fn samples_at_one_address_carry_the_generation_that_they_were_taken_in() {
    let lines = [SourceLine { offset: 0, line: 3 }, SourceLine { offset: 9, line: u32::MAX }];
    for store in [Store::Ring, Store::Counted] {
        let profiler = profiler(64, Config::new().store(store));
        let sample = || profiler.record_stack(Sample::new(0x100), [0x900].as_slice());
        sample();
        profiler.register_code(Code::new("f", 0x100..0x140).source("f.js", &lines)).unwrap();
        sample();
        profiler.move_code(0x100, 0x200).unwrap();
        sample();
        profiler.retire_code(0x200).unwrap();
        sample();

        let dump = Dump::after(4, profiler);
        assert_eq!(generations(&dump), [(0, 1), (1, 1), (2, 1), (3, 1)]);
        let (name, file, lines) = (b"f".into(), b"f.js".into(), lines.as_slice().into());
        let once_each = [
            Record::Code(format::Code {
                generation: 1,
                start: 0x100,
                size: 0x40,
                name,
                file,
                lines,
            }),
            Record::CodeMove(CodeMove { generation: 2, from: 0x100, to: 0x200 }),
            Record::CodeRetire(CodeRetire { generation: 3, start: 0x200 }),
        ];
        assert_eq!(dump.notes, shown(once_each));
    }
}

#[test]
fn a_module_that_replaces_another_is_of_a_later_generation() {
    let profiler = profiler(64, Config::new());
    let load = |path| {
        let module = Module::new(path).program(2).range(0x1000..0x2000).build_id(&[1, 2]);
        profiler.add_module(module).unwrap();
        profiler.record(Sample::new(0x1800).user(2));
    };
    load("old");
    profiler.remove_module(2, 0x1000).unwrap();
    load("new");

    let module = |generation, path: &'static [u8]| {
        let (build_id, path) = ((&[1, 2]).into(), path.into());
        let (program, start, end) = (2, 0x1000, 0x2000);
        Record::Module(format::Module {
            generation,
            program,
            start,
            end,
            build_id,
            path,
            ..Default::default()
        })
    };
    let unload = Record::Unload(Unload { generation: 1, program: 2, start: 0x1000 });
    let dump = Dump::after(2, profiler);
    assert_eq!(dump.notes[..3], shown([module(0, b"old"), unload, module(1, b"new")]));
    assert_eq!(generations(&dump), [(0, 1), (1, 1)]);
}

#[test]
fn a_drained_runtime_can_generate_code_without_end_and_each_name_travels_once() {
    let profiler = profiler(64, Config::new());
    let mut text = String::new();
    for index in 0..3000 {
        profiler.register_code(Code::new(&format!("function {index}"), 0..1)).unwrap();
        if index % 10 == 0 {
            profiler.drain(&mut text).unwrap();
        }
    }
    let notes = Dump::finished_after(0, profiler, text).notes;
    assert_eq!(notes.len(), 3000);
    for (note, generation) in notes.iter().zip(1..) {
        assert!(note.contains(&format!("generation: {generation},")), "{note}");
    }
}

#[test]
fn code_that_finds_no_room_is_refused_and_counted() {
    let profiler = profiler(64, Config::new());
    let name = "n".repeat(100_000);
    assert_eq!(profiler.register_code(Code::new(&name, 0..1)), Err(Error::QueueFull));
    assert_eq!(Dump::after(0, profiler).status.names_refused, 1);
}

#[test]
fn a_program_s_name_is_stored_once_however_often_it_is_asked_for() {
    let names: Vec<String> = (0..200).map(|index| format!("program{index}")).collect();
    let mut numbers = Vec::new();
    // The second must not believe what was found in the first.
    for _ in 0..2 {
        let profiler = profiler(256, Config::new().names_kib(32));
        for name in names.iter().cycle().take(1000) {
            numbers.push(profiler.program(name));
            assert_eq!(Some(&profiler.program(format!("{name}\0stale"))), numbers.last());
        }
        let mut notes = Dump::after(0, profiler).notes;
        let modules = names.iter().zip(&numbers).map(|(name, &program)| {
            let (program, path) = (program as u64, name.as_bytes().into());
            Record::Module(format::Module { program, path, ..Default::default() })
        });
        // A dump repeats them before its end.
        assert_eq!(notes.split_off(200), notes);
        assert_eq!(notes, shown(modules));
    }
    assert_eq!(numbers[..200].repeat(10), numbers);
    assert_eq!(std::collections::BTreeSet::from_iter(numbers).len(), 200);
}
