//! The order of a dump's lines, and filling them from the stores.

use core::fmt;

use super::Extent;
use super::summary::Summary;
use crate::Profiler;
use crate::format::{
    Appended, LINE_BYTES, LineBuffer, LineWriter, SampleEncoder, SampleHead, is_repeated,
    time_shift,
};
use crate::random::{fold, scramble};
use crate::store::{Progress, QueueReader, Reader, Reading, Stream};
use crate::word::{Word, precedes};

/// Lines between repeats, so that a log cut at either end is still a profile.
const SUMMARY_EVERY: usize = 64;
const NAMES_EVERY: usize = 512;

pub(super) struct Scratch {
    line: LineBuffer,
    work: Work,
}

struct Work {
    encoder: SampleEncoder,
    head: SampleHead,
    summary: Summary,
}

impl Scratch {
    pub(super) const fn new() -> Self {
        let work = Work {
            encoder: SampleEncoder::new(),
            head: SampleHead::EMPTY,
            summary: Summary::new(),
        };
        Self { line: LineBuffer::new(), work }
    }
}

/// Why writing stopped early. What was not written has not been taken.
pub(super) enum Halt {
    Budget,
    Write,
}

pub(super) struct DumpWriter<'a> {
    profiler: &'a Profiler,
    line: LineWriter<'a>,
    work: &'a mut Work,
    progress: &'a Progress,
    reading: Reading,
    extent: Extent,
    pub(super) written: usize,
}

impl<'a> DumpWriter<'a> {
    pub(super) fn new(
        profiler: &'a Profiler,
        out: &'a mut dyn fmt::Write,
        Scratch { line, work }: &'a mut Scratch,
        progress: &'a Progress,
        reading: Reading,
        extent: Extent,
    ) -> Self {
        Self {
            profiler,
            line: LineWriter::new(out, line),
            work,
            progress,
            reading,
            extent,
            written: 0,
        }
    }

    pub(super) fn run(&mut self) -> Result<(), Halt> {
        if self.progress.id.get() == 0 {
            self.start();
        }
        self.remind()?;
        self.write_new_names()?;
        self.write_events()?;
        self.write_lanes()?;
        // Those that the last samples need may have come meanwhile.
        self.write_new_names()?;
        match self.extent {
            Extent::Some(_) => Ok(()),
            Extent::All => self.write_summary(false),
            Extent::AllAndEnd => {
                self.repeat_names()?;
                self.write_summary(true)
            }
        }
    }

    /// Without a clock, what tells one boot's dumps from another's is what they have sampled.
    #[inline(never)]
    fn start(&self) {
        let (header, progress) = (self.profiler.header(), self.progress);
        let seed = fold(header.settings.seed.get() as u32, header.dumps.add(1));
        let hash = self.profiler.lanes().fold(seed, |hash, (.., lane)| fold(hash, lane.pending()));
        progress.id.set((scramble(hash) >> 8) as usize + 1);
        progress.sequence.set(0);
        progress.summary_due.set(0);
        progress.repeat_due.set(NAMES_EVERY);
        progress.names.set(self.profiler.names().start());
        progress.repeated.set(progress.names.get());
    }

    fn begin_line(&mut self) -> Result<(), Halt> {
        let (room, may_exceed) = match self.extent {
            Extent::Some(max_bytes) => (max_bytes.saturating_sub(self.written), self.written == 0),
            _ => (usize::MAX, true),
        };
        if room < LINE_BYTES && !may_exceed {
            return Err(Halt::Budget);
        }
        let id = self.progress.id.get().wrapping_sub(1) as u32;
        self.line.begin(id, self.progress.sequence.get() as u64, room, may_exceed);
        Ok(())
    }

    /// `last` is what became of the last record that was offered to the line.
    fn end_line(&mut self, last: Appended) -> Result<(), Halt> {
        let was_empty = self.line.is_empty();
        let ended = self.line.end();
        self.written = self.written.saturating_add(ended.map_err(|_| Halt::Write)?);
        if !was_empty {
            self.progress.sequence.bump(1);
        }
        if was_empty && last == Appended::NoRoom { Err(Halt::Budget) } else { Ok(()) }
    }

    fn is_due(&self, due: &Word) -> bool {
        !precedes(self.progress.sequence.get(), due.get())
    }

    fn remind(&mut self) -> Result<(), Halt> {
        if self.is_due(&self.progress.summary_due) {
            self.write_summary(false)?;
        }
        if self.is_due(&self.progress.repeat_due) {
            self.repeat_names()?;
        }
        Ok(())
    }

    #[inline(never)]
    fn write_summary(&mut self, is_end: bool) -> Result<(), Halt> {
        self.begin_line()?;
        let summary = &mut self.work.summary;
        summary.count(self.profiler, self.progress, self.reading, is_end);
        let appended = self.line.append(|out| {
            summary.write(
                out,
                self.profiler,
                self.reading,
                is_end.then(|| self.progress.sequence.get()),
            );
            true
        });
        self.end_line(appended)?;
        self.progress.summary_due.set(self.progress.sequence.get().wrapping_add(SUMMARY_EVERY));
        Ok(())
    }

    /// Writes a line of the records that `wanted` accepts. Returns false when there are no more.
    #[inline(never)]
    fn write_queue_line(
        &mut self,
        reader: &mut QueueReader<'_>,
        wanted: fn(u8) -> bool,
    ) -> Result<bool, Halt> {
        if reader.peek().is_none() {
            return Ok(false);
        }
        self.begin_line()?;
        let mut last = Appended::Yes;
        while let Some(kind) = reader.peek() {
            if wanted(kind) {
                last = self.line.append(|out| reader.copy(out));
            }
            if last != Appended::Yes {
                break;
            }
            reader.advance();
        }
        self.end_line(last).map(|()| true)
    }

    #[inline(never)]
    fn write_new_names(&mut self) -> Result<(), Halt> {
        let names = self.profiler.names();
        let mut reader = names.reader(self.progress.names.get(), names.end());
        while self.write_queue_line(&mut reader, |_| true)? {
            self.progress.names.set(reader.at);
            // Names stay for as long as there is room, to be repeated and to serve later dumps.
            if self.reading == Reading::Take && names.is_over_half_full() {
                names.release(reader.at);
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn repeat_names(&mut self) -> Result<(), Halt> {
        let (names, progress) = (self.profiler.names(), self.progress);
        let mut reader = names.reader(progress.repeated.get(), progress.names.get());
        while self.write_queue_line(&mut reader, is_repeated)? {
            progress.repeated.set(reader.at);
        }
        progress.repeated.set(names.start());
        progress.repeat_due.set(progress.sequence.get().wrapping_add(NAMES_EVERY));
        Ok(())
    }

    #[inline(never)]
    fn write_events(&mut self) -> Result<(), Halt> {
        let events = self.profiler.events();
        let mut reader = events.reader(events.start(), events.end());
        while self.write_queue_line(&mut reader, |_| true)? {
            if self.reading == Reading::Take {
                events.release(reader.at);
            }
            self.remind()?;
        }
        Ok(())
    }

    /// Each bounded drain starts at the lane after the one that used up the last one's budget.
    #[inline(never)]
    fn write_lanes(&mut self) -> Result<(), Halt> {
        let lanes = self.profiler.header().settings.lanes.get();
        for _ in 0..lanes {
            let index = self.progress.next_lane.get();
            self.progress.next_lane.set(if index + 1 < lanes { index + 1 } else { 0 });
            let Some((stream, cpu, lane)) = self.profiler.lane_numbered(index) else { continue };
            for part in 0..2 {
                if matches!(self.extent, Extent::Some(_)) && !lane.is_worth_draining() {
                    break;
                }
                let Some(reader) = &mut lane.reader(part, self.reading) else { continue };
                while self.write_sample_line(reader, stream, cpu)? {
                    self.remind()?;
                    if matches!(self.extent, Extent::Some(_)) && !lane.is_worth_draining() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// Returns false when the reader has no more.
    #[inline(never)]
    fn write_sample_line(
        &mut self,
        reader: &mut Reader<'_>,
        stream: Stream,
        cpu: usize,
    ) -> Result<bool, Halt> {
        self.begin_line()?;
        let settings = &self.profiler.header().settings;
        let shift = time_shift(settings.clock_hz.get(), settings.rate.get() as u32);
        let Work { encoder, head, .. } = self.work;
        let (mut last, mut kept) = (Appended::Yes, 0_usize);
        let (mut previous, mut previous_block): (&[Word], usize) = (&[], reader.block());
        while last == Appended::Yes
            && let Some(entry) = reader.peek()
        {
            entry.describe(head, cpu);
            let callers = entry.record.callers();
            let is_first = self.line.is_empty();
            // The stack before is compared in place, so it must be under the same check as this one.
            let before = (is_first || previous_block == reader.block()).then_some(previous);
            last = self.line.append(|out| {
                if is_first {
                    encoder.begin_record(out, shift);
                }
                encoder.write(out, head, callers, before, |caller| caller.get() as u64);
                reader.is_intact()
            });
            if last == Appended::Yes {
                (previous, previous_block) = (callers, reader.block());
                kept = kept.wrapping_add(entry.count);
                reader.advance(&entry);
            }
        }
        self.end_line(last)?;
        self.progress.kept[stream as usize].bump(kept);
        self.progress.overwritten[stream as usize].bump(reader.take_overwritten());
        if self.reading == Reading::Take {
            reader.release();
        }
        Ok(last != Appended::Yes)
    }
}
