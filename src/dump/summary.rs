//! The line that describes a dump and gives its counts.

use crate::footprint::{IS_MICROCONTROLLER, LinkedOnDemand, not_unrolled};
use crate::format::{Body, Counts, Digits, Header, LineWriter, Status, write_bytes};
use crate::store::{Counter, Progress, ReadMode, Settings, Stream};
use crate::{Config, Loss, Profiler};

type BuildIdWriter = fn(&mut LineWriter<'_>, &Settings);
/// Firmware that has no build id does without it.
static BUILD_ID_WRITER: LinkedOnDemand<BuildIdWriter> = LinkedOnDemand::new();

/// Must come before a profiler with a build id is ready.
#[inline]
pub(crate) fn link_build_id_writer() {
    if IS_MICROCONTROLLER {
        BUILD_ID_WRITER.link(&(write_build_id as BuildIdWriter));
    }
}

#[inline]
fn write_build_id(line: &mut LineWriter<'_>, settings: &Settings) {
    let byte = |index: usize| {
        (settings.build_id[index % Config::MAX_BUILD_ID / 4].get() >> (index % 4 * 8)) as u8
    };
    write_bytes(settings.build_id_len.get().min(Config::MAX_BUILD_ID), byte, line);
}

#[inline(never)]
pub(super) fn write_header(line: &mut LineWriter<'_>, profiler: &Profiler, mode: ReadMode) {
    let settings = &profiler.header().settings;
    line.short_record(Header::KIND, |line| {
        line.word(&settings.architecture);
        line.word(&settings.system);
        line.word(&settings.taken_by);
        line.word(&settings.clock);
        line.word(&settings.rate);
        line.number(settings.clock_hz.get());
        line.word(&settings.cpus);
        line.word(&settings.depth);
        line.word(&settings.process);
        line.word(&settings.anchor);
        line.word(&settings.landmark);
        if !IS_MICROCONTROLLER {
            write_build_id(line, settings);
        } else if let Some(write) = BUILD_ID_WRITER.get() {
            write(line, settings);
        } else {
            line.word(&settings.build_id_len);
        }
        line.word(&settings.counted);
        line.word(&settings.allocation_interval);
        line.count(usize::from(mode == ReadMode::Consume));
        line.count(profiler.header().gaps.get() & 1);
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
        line.count(stream as usize);
        line.count(Loss::COUNT);
        line.count(overwritten);
        let mut taken = 0_usize;
        if is_end || mode == ReadMode::Consume {
            taken = overwritten.wrapping_add(progress.kept[stream as usize].get());
        }
        for reason in not_unrolled(Loss::COUNT - 1) {
            let lost = profiler.sum_counter(stream, Counter::Lost(reason as u8 + 1, mode));
            line.count(lost);
            taken = taken.wrapping_add(lost);
        }
        if !is_end {
            taken = taken.wrapping_add(profiler.sum_counter(stream, Counter::Pending));
        }
        line.count(taken);
    });
}

#[inline]
pub(super) fn write_status(line: &mut LineWriter<'_>, profiler: &Profiler) {
    let header = profiler.header();
    line.short_record(Status::KIND, |line| {
        line.count(profiler.state() as usize);
        line.word(&header.rate);
        line.word(&header.interruptions);
        line.word(&header.ticks);
        line.number(header.active_micros.get());
        line.word(&header.events.refused);
        line.word(&header.names.refused);
    });
}
