//! The line that describes a dump and gives its counts.

use crate::footprint::not_unrolled;
use crate::format::{Body, Counts, Digits, Header, LineWriter, Status, write_bytes};
use crate::store::{Counter, Progress, ReadMode, Stream};
use crate::word::Word;
use crate::{Config, Loss, Profiler};

#[inline]
fn number(word: &Word) -> u64 {
    word.get() as u64
}

#[inline(never)]
pub(super) fn write_header(line: &mut LineWriter<'_>, profiler: &Profiler, mode: ReadMode) {
    let settings = &profiler.header().settings;
    let build_id = |index: usize| {
        (settings.build_id[index % Config::MAX_BUILD_ID / 4].get() >> (index % 4 * 8)) as u8
    };
    line.short_record(Header::KIND, |line| {
        line.number(number(&settings.architecture));
        line.number(number(&settings.system));
        line.number(number(&settings.taken_by));
        line.number(number(&settings.clock));
        line.number(number(&settings.rate));
        line.number(settings.clock_hz.get());
        line.number(number(&settings.cpus));
        line.number(number(&settings.depth));
        line.number(number(&settings.process));
        line.number(number(&settings.anchor));
        line.number(number(&settings.landmark));
        write_bytes(settings.build_id_len.get().min(Config::MAX_BUILD_ID), build_id, line);
        line.number(number(&settings.counted));
        line.number(number(&settings.allocation_interval));
        line.number(u64::from(mode == ReadMode::Consume));
        line.number(number(&profiler.header().gaps) & 1);
    });
}

/// Until the end, `taken` includes what is still to be written, so that a reader of a dump that
/// was cut short knows how much is missing.
#[inline]
pub(super) fn write_counts(
    line: &mut LineWriter<'_>,
    profiler: &Profiler,
    progress: &Progress,
    (stream, mode, is_end): (Stream, ReadMode, bool),
) {
    line.short_record(Counts::KIND, |line| {
        let overwritten = progress.overwritten[stream as usize].get();
        line.number(stream as u64);
        line.number(Loss::COUNT as u64);
        line.number(overwritten as u64);
        let mut taken = 0_usize;
        if is_end || mode == ReadMode::Consume {
            taken = overwritten.wrapping_add(progress.kept[stream as usize].get());
        }
        for reason in not_unrolled(Loss::COUNT - 1) {
            let lost = profiler.sum_counter(stream, Counter::Lost(reason as u8 + 1, mode));
            line.number(lost as u64);
            taken = taken.wrapping_add(lost);
        }
        if !is_end {
            taken = taken.wrapping_add(profiler.sum_counter(stream, Counter::Pending));
        }
        line.number(taken as u64);
    });
}

#[inline]
pub(super) fn write_status(line: &mut LineWriter<'_>, profiler: &Profiler) {
    let header = profiler.header();
    let status = || Status {
        state: profiler.state(),
        rate: number(&header.rate),
        interruptions: number(&header.interruptions),
        ticks: number(&header.ticks),
        active_micros: header.active_micros.get(),
        events_refused: number(&header.events.refused),
        names_refused: number(&header.names.refused),
    };
    line.short_record(Status::KIND, |line| status().write_fields(line));
}
