//! Getting the data out, through writers that fail, are slow, or are interrupted.

use tickprof::format::{self, ANCHOR, Clock, Damage, Record, TakenBy};
use tickprof::{Config, Error, Loss, Profiler, Sample, Stamp, Store, ThreadId, WhenFull};

use crate::support::*;

const STORES: [Store; 2] = [Store::Ring, Store::Counted];

/// Some of everything: about forty lines.
fn filled(store: Store) -> &'static Profiler {
    let profiler = profiler(512, Config::new().cpus(2).store(store));
    for index in 0..300 {
        let sample = Sample::new(0x1000 + index).cpu(index % 2);
        profiler.record_stack(sample, callers_of(index, index % 20).as_slice());
    }
    for index in 0..50 {
        profiler.event(Stamp::new(), index, &[7; 30]).unwrap();
        profiler.name(&format!("name {index}")).unwrap();
    }
    profiler
}

fn contents(dump: Dump) -> (Vec<Stack>, Vec<String>) {
    let Dump { mut samples, mut notes, .. } = dump;
    samples.sort_by_key(|sample| sample.head.pc);
    notes.sort();
    notes.dedup_by(|a, b| a == b && a.starts_with("Name"));
    (samples, notes)
}

#[test]
fn the_header_has_the_configuration() {
    let build_id: Vec<u8> = (201..=232).collect();
    let config = Config::new().cpus(3).depth(17).rate(250).clock_hz(5 << 32).build_id(&build_id);
    let profiler = profiler(256, config.store(Store::Counted).allocation_interval(99));
    let header = Dump::after(0, profiler).header.unwrap();
    let expected = format::Header {
        taken_by: TakenBy::Handler,
        clock: Clock::Ticks,
        rate: 250,
        clock_hz: 5 << 32,
        cpus: 3,
        depth: 17,
        anchor: ANCHOR.as_ptr().addr() as u64,
        build_id: build_id.clone().into(),
        counted: 1,
        allocation_interval: 99,
        marks_gaps: 1,
        architecture: header.architecture,
        landmark: header.landmark,
        ..Default::default()
    };
    assert_eq!(header, expected);
    assert_eq!(header.architecture.word_bytes(), size_of::<usize>());
    assert_eq!(Dump::finished_after(0, profiler, String::new()).header.unwrap().drained, 1);
}

#[test]
fn a_dump_keeps_the_data_and_has_an_id_of_its_own() {
    for profiler in STORES.map(filled) {
        let (first, second) = (Dump::after(300, profiler), Dump::after(300, profiler));
        assert_ne!(first.id, second.id);
        assert_eq!(first.samples.len(), 300);
        assert_eq!(contents(first), contents(second));
    }
}

#[test]
fn lines_are_short_and_each_comes_in_one_piece() {
    let mut out = Tap(String::new(), |text: &str| {
        assert!(text.len() <= 400 && text.ends_with('\n') && text.lines().count() == 1, "{text}");
        let is_advice = text.starts_with("tickprof: ");
        assert!(is_advice || text.trim_end().bytes().all(|byte| byte.is_ascii_graphic()));
        Ok(())
    });
    filled(Store::Ring).dump(&mut out).unwrap();
    assert!(out.0.lines().count() > 20);
}

#[test]
fn a_writer_that_fails_at_any_line_loses_nothing() {
    for store in STORES {
        let expected = Dump::after(300, filled(store));
        let lines = expected.sequences.len();
        let expected = contents(expected);
        for accepted in 0..lines {
            let (profiler, mut out) = (filled(store), failing_after(accepted));
            assert_eq!(profiler.dump(&mut failing_after(accepted)), Err(Error::Write));
            assert_eq!(profiler.finish(&mut out), Err(Error::Write));
            assert_eq!(contents(Dump::finished_after(300, profiler, out.0)), expected);
        }
    }
}

#[test]
fn a_writer_that_fails_inside_a_long_line_costs_a_damaged_line_and_no_sample() {
    let profiler = profiler(256, Config::new().depth(1000));
    profiler.record_stack(Sample::new(1), callers_of(1, 999).as_slice());
    let mut out = failing_after(3);
    assert_eq!(profiler.finish(&mut out), Err(Error::Write));
    profiler.finish(&mut out.0).unwrap();
    let dump = Dump::parse(&out.0);
    assert_eq!((dump.damaged, dump.taken[0], dump.pcs()), (1, 1, vec![1]));
    assert_eq!(dump.samples[0].callers, callers_of(1, 999));
}

#[test]
fn bounded_drains_keep_to_their_bound_and_get_everything_out() {
    for store in STORES {
        for max_bytes in [0, 40, 200, 400, 1000, 5000] {
            let (profiler, mut all) = (filled(store), String::new());
            let expected = contents(Dump::after(300, profiler));
            loop {
                let mut text = String::new();
                let bytes = profiler.drain_some(&mut text, max_bytes).unwrap();
                assert_eq!(bytes, text.len());
                assert!(bytes <= max_bytes || (max_bytes < 400 && text.lines().count() == 1));
                if bytes == 0 {
                    break;
                }
                all += &text;
            }
            let left = profiler.status().samples();
            assert!(store == Store::Counted || left < 2 * 48, "{left} were left");
            assert_eq!(contents(Dump::finished_after(300, profiler, all)), expected);
        }
    }
}

#[test]
fn an_idle_loop_drains_a_run_longer_than_the_ring() {
    let profiler = profiler(32, Config::new().when_full(WhenFull::Refuse));
    let mut text = String::new();
    for pc in 0..20_000 {
        profiler.record(Sample::new(pc));
        profiler.drain_some(&mut text, 400).unwrap();
    }
    assert!(text.len() < 5 * 20_000, "lines are poorly filled: {} bytes", text.len());
    assert!(Dump::finished_after(20_000, profiler, text).pcs().into_iter().eq(0..20_000));
}

#[test]
fn an_idle_loop_is_given_a_line_s_worth_of_samples_before_their_block_is_full() {
    let (profiler, mut text) = (profiler(256, Config::new()), String::new());
    record_pcs(profiler, 0..200);
    while profiler.drain_some(&mut text, 400).unwrap() > 0 {}
    assert!(Dump::parse(&text).samples.len() > 200 - 48);
}

#[test]
fn each_of_many_cpus_keeps_its_own_samples_at_any_depth() {
    for (cpus, depth) in [(64, 64), (2, 480), (2, 490), (2, 500), (2, 510)] {
        for store in [Store::Ring, Store::Counted] {
            let mut memory = Buffer::new(2048);
            let profiler = memory.profiler(Config::new().cpus(cpus).depth(depth).store(store));
            for cpu in 0..cpus {
                profiler.record_stack(Sample::new(cpu).cpu(cpu), &callers_of(cpu, depth - 1)[..]);
            }
            let samples =
                Dump::after(cpus, profiler).samples.into_iter().map(|sample| sample.callers);
            assert!(
                samples.eq((0..cpus).map(|cpu| callers_of(cpu, depth - 1))),
                "{cpus} at {depth}"
            );
        }
    }
}

#[test]
fn a_cpu_that_fills_a_line_for_every_drain_does_not_starve_the_next() {
    let profiler = profiler(256, Config::new().cpus(2));
    (0..1000).for_each(|pc| profiler.record(Sample::new(pc).cpu(1)));
    let mut text = String::new();
    for _ in 0..30 {
        record_pcs(profiler, 0..50);
        profiler.drain_some(&mut text, 400).unwrap();
    }
    let samples = Dump::parse(&text).samples;
    assert!(samples.iter().filter(|sample| sample.head.cpu == 1).count() > 900);
}

#[test]
fn dumps_interrupt_dumps_and_drains_at_every_line() {
    fn interrupted(profiler: &Profiler, depth: usize, expected: usize) {
        let mut lines = 0;
        let mut out = Tap(String::new(), |_: &str| {
            lines += 1;
            if depth > 0 && lines == 9 {
                interrupted(profiler, depth - 1, expected);
            }
            Ok(())
        });
        profiler.dump(&mut out).unwrap();
        assert_eq!(Dump::whole(&out.0).accounting_for(expected).samples.len(), expected);
    }
    for profiler in STORES.map(filled) {
        interrupted(profiler, 4, 300);

        let mut written = 0;
        let mut out = Tap(String::new(), |line: &str| {
            assert_eq!(profiler.drain_some(&mut String::new(), 400), Err(Error::Busy));
            assert_eq!(written + Dump::of(profiler).samples.len(), 300, "as a panic handler would");
            written += Dump::parse(line).samples.len();
            Ok(())
        });
        profiler.finish(&mut out).unwrap();
        assert_eq!(Dump::whole(&out.0).accounting_for(300).samples.len(), 300);
    }
}

#[test]
fn a_second_consumer_is_told_that_the_profiler_is_busy() {
    let profiler = profiler(64, Config::new());
    let mut out = Tap(String::new(), |_: &str| {
        assert_eq!(profiler.finish(&mut String::new()), Err(Error::Busy));
        assert_eq!(profiler.clear(), Err(Error::Busy));
        Ok(())
    });
    assert!(profiler.drain(&mut out).unwrap() > 0);
}

#[test]
fn a_dump_that_interrupts_a_sample_has_the_others() {
    for store in STORES {
        let profiler = profiler(64, Config::new().store(store));
        profiler.record(Sample::new(1));
        record_interrupted(profiler, 2, || assert_eq!(Dump::after(1, profiler).pcs(), [1]));
        assert_eq!(Dump::after(2, profiler).pcs(), [1, 2]);
    }
}

#[test]
fn a_dump_that_is_overtaken_counts_what_it_missed_and_ends() {
    let profiler = profiler(4 * size_of::<usize>(), Config::new());
    let mut pcs = 0..;
    record_pcs(profiler, pcs.by_ref().take(1000));
    let mut out = Tap(String::new(), |_: &str| {
        record_pcs(profiler, pcs.by_ref().take(300));
        Ok(())
    });
    profiler.dump(&mut out).unwrap();
    // Its first line lets 300 more in before it opens the ring.
    let dump = Dump::whole(&out.0).accounting_for(1300);
    assert!(dump.pcs().is_sorted_by(|a, b| a < b) && dump.lost_to(Loss::Overwritten) > 0);
}

#[test]
fn a_long_stack_that_is_overwritten_while_it_goes_out_is_withdrawn() {
    let profiler = profiler(64, Config::new().depth(400));
    profiler.record_stack(Sample::new(1), callers_of(1, 399).as_slice());
    let mut out = Tap(String::new(), |text: &str| {
        if !text.ends_with('\n') {
            record_pcs(profiler, 2..10_000);
        }
        Ok(())
    });
    profiler.dump(&mut out).unwrap();
    let lines = format::lines(out.0.as_bytes());
    assert_eq!(lines.filter(|(_, line)| matches!(line, Err(Damage::Withdrawn))).count(), 1);
    let dump = Dump::whole(&out.0).accounting_for(1);
    assert_eq!((dump.pcs(), dump.lost_to(Loss::Overwritten)), (vec![], 1));
}

#[test]
fn a_log_cut_at_either_end_has_the_header_the_names_and_what_is_missing() {
    let profiler = profiler(2048, Config::new());
    profiler.name_thread(ThreadId(1), "main").unwrap();
    (0..6000).for_each(|pc| profiler.record_stack(Sample::new(pc), callers_of(pc, 20).as_slice()));
    let mut text = String::new();
    profiler.dump(&mut text).unwrap();
    let middle: Vec<&str> = text.lines().skip(100).take(600).collect();
    assert_eq!(middle.len(), 600);

    let dump = Dump::parse(&middle.join("\n"));
    assert!(dump.header.is_some() && dump.end.is_none());
    assert_eq!(dump.taken[0], 6000);
    assert_eq!(dump.notes, shown([Record::Thread(format::Thread { id: 1, name: b"main".into() })]));
}

#[test]
fn repeats_of_many_names_stay_a_small_part_of_a_long_drain() {
    let profiler = profiler(1024, Config::new().names_kib(512));
    (0..2000).for_each(|_| _ = profiler.name(&"n".repeat(60)).unwrap());
    let mut text = String::new();
    for pc in 0..3000 {
        profiler.record_stack(Sample::new(pc), callers_of(pc, 60).as_slice());
        profiler.drain(&mut text).unwrap();
    }
    assert_eq!(Dump::parse(&text).notes.len(), 2 * 2000);
}

#[test]
fn before_init_samples_are_ignored_and_the_rest_is_an_error() {
    let profiler = untouched(64);
    profiler.record(Sample::new(1));
    let mut text = String::new();
    assert_eq!(profiler.dump(&mut text), Err(Error::NotInitialized));
    assert_eq!(profiler.dump_jos(&mut text), Err(Error::NotInitialized));
    assert_eq!(profiler.drain(&mut text), Err(Error::NotInitialized));
    assert_eq!(profiler.start(), Err(Error::NotInitialized));
    assert_eq!(profiler.name("early"), Err(Error::NotInitialized));
    assert_eq!((text.as_str(), profiler.status().taken()), ("", 0));
    assert_eq!(profiler.next_interval(0, 100), 100);
}

#[test]
fn a_dump_ends_with_a_line_that_a_person_can_read() {
    for samples in [0, 9, 10, 99, 100, 1205] {
        let profiler = profiler(64, Config::new());
        record_pcs(profiler, 0..samples);
        let (mut dumped, mut finished) = (String::new(), String::new());
        profiler.dump(&mut dumped).unwrap();
        assert_eq!(profiler.finish(&mut finished), Ok(finished.len()));
        let advice =
            format!("\ntickprof: {samples} samples; run: tickprof report LOG --elf KERNEL\n");
        assert!(dumped.ends_with(&advice) && finished.ends_with(&advice), "{dumped}");
    }
}
