//! States that take weeks to reach, or another machine: counters that wrap, and 32-bit memory.

use std::string::String;
use std::vec::Vec;

use super::{Header, PAGE, Stream};
use crate::format::{MemoryImage, Record, lines};
use crate::sample::Field;
use crate::word::{Overlay, Word};
use crate::{Config, Loss, Profiler, Sample, Stamp, Store};

fn with_profiler(config: Config<'_>, test: impl FnOnce(&Profiler, &[Word])) {
    let memory: Vec<Word> = (0..8 * PAGE).map(|_| Word::new(0)).collect();
    // SAFETY: that is eight pages of zeros, and no test writes the waker's words.
    let profiler = unsafe { Profiler::from_words(&memory) };
    profiler.init(config).unwrap();
    test(profiler, &memory);
}

fn each_record(text: &str, mut visit: impl FnMut(Record<'_>)) {
    lines(text.as_bytes()).for_each(|(_, line)| line.unwrap().records(&mut visit).unwrap());
}

fn pcs(text: &str) -> Vec<u64> {
    let mut pcs = Vec::new();
    each_record(text, |record| {
        if let Record::Sample(sample) = record {
            pcs.push(sample.head.pc);
        }
    });
    pcs
}

#[test]
fn a_ring_that_was_never_drained_shows_its_newest_after_over_half_the_range_of_a_word() {
    with_profiler(Config::new(), |profiler, _| {
        let ages = usize::MAX / 4 * 3;
        profiler.record(Sample::new(0).with(Field::Count, ages));
        (1..=5000).for_each(|pc| profiler.record(Sample::new(pc)));
        let (status, mut text) = (profiler.status(), String::new());
        profiler.dump(&mut text).unwrap();
        assert!(
            pcs(&text).into_iter().eq(5001 - status.samples()..=5000) && status.samples() > 900
        );
        assert_eq!(status.lost_to(Loss::Overwritten) + status.samples(), ages as u64 + 5000);
    });
}

#[test]
fn the_numbers_of_samples_wrap_between_two_drains() {
    for store in [Store::Ring, Store::Counted] {
        with_profiler(Config::new().store(store), |profiler, _| {
            let state = profiler.cpu_store(Stream::Time, 0).unwrap().state;
            profiler.record(Sample::new(0).with(Field::Count, usize::MAX - 450));
            (0..300).for_each(|_| profiler.record(Sample::new(0)));
            profiler.clear().unwrap();
            let mut text = String::new();
            for pc in 0..400 {
                profiler.record(Sample::new(pc));
                if pc % 60 == 0 {
                    profiler.drain(&mut text).unwrap();
                }
            }
            assert_eq!((state.stored.get(), profiler.status().taken()), (249, 400));
            profiler.finish(&mut text).unwrap();
            assert!(pcs(&text).into_iter().eq(0..400));
        });
    }
}

#[test]
fn a_count_that_would_overflow_starts_another_entry() {
    with_profiler(Config::new().store(Store::Counted), |profiler, _| {
        let counts = [usize::MAX - 1, 2];
        counts.iter().for_each(|&count| profiler.record(Sample::new(1).with(Field::Count, count)));
        let mut found = Vec::new();
        profiler.read(&mut [], |sample| found.push(sample.count() as usize)).unwrap();
        assert_eq!(found, counts);
    });
}

#[test]
fn the_positions_of_a_queue_wrap() {
    with_profiler(Config::new(), |profiler, _| {
        profiler.header().events.move_to(usize::MAX - 40);
        let (mut text, mut codes) = (String::new(), Vec::new());
        for code in 0..300 {
            profiler.event(Stamp::new(), code, b"several words of it").unwrap();
            if code % 20 == 0 {
                profiler.drain(&mut text).unwrap();
            }
        }
        profiler.finish(&mut text).unwrap();
        each_record(&text, |record| {
            if let Record::Event(event) = record {
                codes.push(event.code);
            }
        });
        assert!(codes.into_iter().eq(0..300));
    });
}

#[test]
fn active_time_carries_past_32_bits() {
    with_profiler(Config::new(), |_, memory| {
        let micros = &Header::over(memory).unwrap().active_micros;
        [u64::from(u32::MAX), 2, 5 << 32].into_iter().for_each(|amount| micros.add(amount));
        assert_eq!(micros.get(), (6 << 32) + 1);
    });
}

#[test]
fn the_image_of_a_32_bit_machine_is_read() {
    for store in [Store::Ring, Store::Counted] {
        with_profiler(Config::new().store(store), |profiler, memory| {
            profiler.header().settings.word_bytes.set(4);
            profiler.mark(Stamp::new(), "more than one word").unwrap();
            let sample = Sample::new(0xf010_0000).with(Field::Time, 5).with(Field::TimeHigh, 1);
            profiler.record_stack(sample, [0xffff_fff0].as_slice());

            let mut image = MemoryImage::new();
            for page in memory.chunks(PAGE).rev() {
                image.feed(&Vec::from_iter(
                    page.iter().flat_map(|word| (word.get() as u32).to_le_bytes()),
                ));
            }
            let mut found = 0;
            each_record(&image.finish().remove(0).unwrap(), |record| match record {
                Record::Mark(mark) => found += usize::from(*mark.text == *b"more than one word"),
                Record::Sample(sample) => {
                    assert_eq!((sample.head.pc, sample.callers), (0xf010_0000, &[0xffff_fff0][..]));
                    assert_eq!(sample.head.time, (store == Store::Ring).then_some((1 << 32) + 5));
                    found += 1;
                }
                _ => {}
            });
            assert_eq!(found, 2);
        });
    }
}
