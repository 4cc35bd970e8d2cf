//! The line that describes a dump and gives its counts.

use crate::format::{self, Architecture, Body, Clock, Digits, System, WayIn, list};
use crate::store::{Progress, Reading, Settings, Stream};
use crate::word::Word;
use crate::{Config, Loss, Profiler};

const STREAMS: [Stream; 2] = [Stream::Time, Stream::Allocations];

pub(super) struct Summary {
    taken: [u64; 2],
    lost: [[u64; Loss::COUNT]; 2],
    build_id: [u8; Config::MAX_BUILD_ID],
}

fn number(word: &Word) -> u64 {
    word.get() as u64
}

impl Summary {
    pub(super) const fn new() -> Self {
        Self { taken: [0; 2], lost: [[0; Loss::COUNT]; 2], build_id: [0; Config::MAX_BUILD_ID] }
    }

    /// Until the end, `taken` includes what is still to be written, so that a reader of a dump that
    /// was cut short knows how much is missing.
    #[inline(never)]
    pub(super) fn count(
        &mut self,
        profiler: &Profiler,
        progress: &Progress,
        reading: Reading,
        is_end: bool,
    ) {
        if reading == Reading::Take {
            profiler.gather_losses();
        }
        for stream in STREAMS {
            let index = stream as usize;
            let lost = &mut self.lost[index];
            lost.fill(0);
            profiler.add_losses(stream, reading == Reading::Keep, lost);
            let mut taken = lost.iter().fold(0_u64, |sum, &lost| sum.wrapping_add(lost));
            let overwritten = number(&progress.overwritten[index]);
            lost[Loss::Overwritten as usize] = overwritten;
            if is_end || reading == Reading::Take {
                taken = taken.wrapping_add(overwritten).wrapping_add(number(&progress.kept[index]));
            }
            for (.., lane) in profiler.lanes().filter(|lane| !is_end && lane.0 == stream) {
                taken = taken.wrapping_add(lane.pending() as u64);
            }
            self.taken[index] = taken;
        }
    }

    /// `end` is the line's sequence number, if it is the last.
    pub(super) fn write(
        &mut self,
        out: &mut dyn Digits,
        profiler: &Profiler,
        reading: Reading,
        end: Option<usize>,
    ) {
        let settings = &profiler.header().settings;
        self.write_header(out, settings, reading);
        let streams = if settings.allocation_interval.get() == 0 { 1 } else { 2 };
        for (stream, (&taken, lost)) in self.taken.iter().zip(&self.lost).enumerate().take(streams)
        {
            format::Counts { stream: stream as u64, taken, lost: list(lost) }.write(out);
        }
        write_status(out, profiler);
        if let Some(sequence) = end {
            format::End { lines: sequence as u64 + 1 }.write(out);
        }
    }

    #[inline(never)]
    fn write_header(&mut self, out: &mut dyn Digits, settings: &Settings, reading: Reading) {
        for (index, byte) in self.build_id.iter_mut().enumerate() {
            *byte = (settings.build_id[index / 4].get() >> (index % 4 * 8)) as u8;
        }
        format::Header {
            architecture: Architecture::from_code(number(&settings.architecture)),
            system: System::from_code(number(&settings.system)),
            way_in: WayIn::from_code(number(&settings.way_in)),
            clock: Clock::from_code(number(&settings.clock)),
            rate: number(&settings.rate),
            clock_hz: settings.clock_hz.get(),
            cpus: number(&settings.cpus),
            depth: number(&settings.depth),
            process: number(&settings.process),
            anchor: number(&settings.anchor),
            landmark: number(&settings.landmark),
            build_id: list(self.build_id.get(..settings.build_id_len.get()).unwrap_or_default()),
            counted: number(&settings.counted),
            allocation_interval: number(&settings.allocation_interval),
            drained: u64::from(reading == Reading::Take),
        }
        .write(out);
    }
}

#[inline(never)]
fn write_status(out: &mut dyn Digits, profiler: &Profiler) {
    let header = profiler.header();
    format::Status {
        state: profiler.state(),
        rate: number(&header.rate),
        interruptions: number(&header.interruptions),
        ticks: number(&header.ticks),
        active_micros: header.active_micros.get(),
        events_refused: number(&header.events.refused),
        names_refused: number(&header.names.refused),
    }
    .write(out);
}
