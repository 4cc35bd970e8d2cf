//! The order of a dump's lines, and filling them from the stores.
//!
//! This runs on the stacks of interrupt handlers. So its state is in a [`Scratch`], and each step
//! is a function that is not inlined, whose frame is gone before the next step begins.

use core::mem::{MaybeUninit, take};

use super::{Amount, summary};
use crate::footprint::{IS_MICROCONTROLLER, LinkedOnDemand, not_unrolled};
use crate::format::{
    Appended, Body, End, LINE_BYTES, LineBuffer, LineWriter, Output, SampleEncoder, System,
    is_repeated, time_shift,
};
use crate::random::{fold, scramble};
use crate::store::{Counter, CpuStore, Cursor, Progress, ReadMode, Stream};
use crate::word::{Word, const_fn, precedes};
use crate::{Error, Profiler};

/// Lines between repeats, so that a log cut at either end is still a profile.
const SUMMARY_EVERY: usize = 64;
const NAMES_EVERY: usize = 512;

type QueueWriter = fn(&mut DumpWriter<'_>, Pass) -> Result<bool, StopReason>;
/// Firmware that gives no name and no event does without it.
static QUEUE_WRITER: LinkedOnDemand<QueueWriter> = LinkedOnDemand::new();

/// Must come before anything is put in a queue.
#[inline]
pub(crate) fn link_queue_writer() {
    const WRITE: QueueWriter = |writer, pass| writer.write_queue_line(pass);
    if IS_MICROCONTROLLER {
        QUEUE_WRITER.link(&WRITE);
    }
}

pub(super) struct Scratch {
    line: LineBuffer,
    work: WriterState,
    /// That of a dump. A drain's is in the profiler.
    progress: Progress,
}

struct WriterState {
    mode: ReadMode,
    amount: Amount,
    written: usize,
    pass: Pass,
    /// Where the pass over a queue ends.
    end: usize,
    /// The store and the part of it that the cursor was last opened on, and how many stores follow.
    cpu_store: usize,
    part: usize,
    stores_left: usize,
    is_open: bool,
    cursor: Cursor,
    encoder: SampleEncoder,
}

impl WriterState {
    #[inline(never)]
    fn wants(&self, cpu_store: &CpuStore<'_>) -> bool {
        !matches!(self.amount, Amount::Some(_)) || cpu_store.is_worth_draining()
    }
}

impl Scratch {
    const_fn! {
        pub(super) fn new() -> Self {
            let work = WriterState {
                mode: ReadMode::Keep,
                amount: Amount::All,
                written: 0,
                pass: Pass::Names,
                end: 0,
                cpu_store: 0,
                part: 0,
                stores_left: 0,
                is_open: false,
                encoder: SampleEncoder::new(),
                cursor: Cursor::new(),
            };
            Self { line: LineBuffer::new(), work, progress: Progress::new() }
        }
    }

    /// Makes one in place, without bringing `memset` into an image.
    #[inline(always)]
    pub(super) fn new_in(room: &mut MaybeUninit<Self>) -> &mut Self {
        #[cfg(all(loom, test))]
        return room.write(Self::new());
        #[cfg(not(all(loom, test)))]
        {
            // SAFETY: it is never used. The compiler rejects it unless zeros are a valid value.
            const _: Scratch = unsafe { core::mem::zeroed() };
            for index in not_unrolled(size_of::<Self>() / size_of::<usize>()) {
                // SAFETY: a scratch is aligned as its words are, and this one lies inside it.
                unsafe { room.as_mut_ptr().cast::<usize>().add(index).write_volatile(0) };
            }
            // SAFETY: it is all zeros. A job sets each field before it reads it.
            unsafe { room.assume_init_mut() }
        }
    }

    #[inline]
    pub(super) fn for_job(&mut self, mode: ReadMode, amount: Amount) -> &mut Self {
        (self.work.mode, self.work.amount) = (mode, amount);
        self
    }
}

/// Why writing stopped early. What was not written has not been taken.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StopReason {
    Budget,
    Busy,
    Write,
}

impl From<StopReason> for Error {
    #[inline]
    fn from(reason: StopReason) -> Self {
        if reason == StopReason::Busy { Self::Busy } else { Self::Write }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Pass {
    Names,
    Events,
    Samples,
    /// Those that the last samples need may have come meanwhile.
    LateNames,
    /// Between any two lines when it is due, and before the end.
    RepeatedNames,
}

pub(super) struct DumpWriter<'a> {
    profiler: &'a Profiler,
    line: LineWriter<'a>,
    work: &'a mut WriterState,
    progress: &'a Progress,
}

impl<'a> DumpWriter<'a> {
    /// Returns how many bytes it wrote.
    #[inline(never)]
    pub(super) fn run(
        profiler: &'a Profiler,
        out: &'a mut dyn Output,
        Scratch { line, work, progress }: &'a mut Scratch,
    ) -> Result<usize, StopReason> {
        work.written = 0;
        progress.reset();
        progress.next_store.set(0);
        let progress =
            if work.mode == ReadMode::Consume { &profiler.header().drain } else { &*progress };
        let mut writer = Self { profiler, line: LineWriter { out, buffer: line }, work, progress };
        match writer.write_all() {
            Ok(()) | Err(StopReason::Budget) => Ok(writer.work.written),
            Err(reason) => Err(reason),
        }
    }

    #[inline]
    fn write_all(&mut self) -> Result<(), StopReason> {
        if self.progress.id.get() == 0 {
            self.start();
        }
        self.begin_pass(Pass::Names);
        while self.step()? || self.next_pass() {}
        match self.work.amount {
            Amount::Some(_) => Ok(()),
            Amount::All => self.write_summary(false),
            Amount::AllAndEnd if IS_MICROCONTROLLER => self.write_summary(true),
            Amount::AllAndEnd => self.write_summary(true).map(|()| self.write_advice()),
        }
    }

    /// Tells whoever watches a kernel's console what has gone by. The dump is whole even if this fails.
    #[inline(never)]
    fn write_advice(&mut self) {
        if self.profiler.header().settings.system.get() == System::None as usize {
            let bytes = self.line.write_advice(self.progress.kept[Stream::Time as usize].get());
            self.work.written = self.work.written.saturating_add(bytes);
        }
    }

    /// Returns false after the last.
    #[inline]
    fn next_pass(&mut self) -> bool {
        self.begin_pass(match self.work.pass {
            Pass::Names => Pass::Events,
            Pass::Events => Pass::Samples,
            Pass::Samples => Pass::LateNames,
            Pass::LateNames if self.work.amount == Amount::AllAndEnd => Pass::RepeatedNames,
            _ => return false,
        });
        true
    }

    #[inline(never)]
    fn begin_pass(&mut self, pass: Pass) {
        let (header, work) = (self.profiler.header(), &mut *self.work);
        work.end = if pass == Pass::Events { &header.events } else { &header.names }.end();
        (work.cpu_store, work.stores_left) =
            (self.progress.next_store.get(), header.settings.cpu_stores.get());
        (work.pass, work.part, work.is_open) = (pass, 0, false);
    }

    /// Writes a line at most, and returns whether the pass has more.
    #[inline]
    fn step(&mut self) -> Result<bool, StopReason> {
        if self.is_due(&self.progress.summary_due) {
            return self.write_summary(false).map(|()| true);
        }
        match if self.is_due(&self.progress.repeat_due) {
            Pass::RepeatedNames
        } else {
            self.work.pass
        } {
            Pass::Samples if self.work.is_open => self.write_sample_line().map(|()| true),
            Pass::Samples => self.open_next_part(),
            pass if !IS_MICROCONTROLLER => self.write_queue_line(pass),
            pass => match QUEUE_WRITER.get() {
                Some(write) => write(self, pass),
                None => Ok(self.after_queue(pass)),
            },
        }
    }

    /// Without a clock, what tells one boot's dumps from another's is what they have sampled.
    #[inline]
    fn start(&self) {
        let (header, progress) = (self.profiler.header(), self.progress);
        let seed = fold(header.settings.seed.get() as u32, header.dumps.add(1));
        let hash = fold(seed, self.profiler.sum_counter(Stream::Time, Counter::Pending));
        progress.id.set((scramble(hash) >> 8) as usize + 1);
        progress.sequence.set(0);
        progress.summary_due.set(0);
        progress.repeat_due.set(NAMES_EVERY);
        progress.events.set(header.events.start());
        progress.names.set(header.names.start());
        progress.repeated.set(progress.names.get());
    }

    #[inline(never)]
    fn begin_line(&mut self) -> Result<(), StopReason> {
        let written = self.work.written;
        let (room, may_exceed) = match self.work.amount {
            Amount::Some(max_bytes) => (max_bytes.saturating_sub(written), written == 0),
            _ => (usize::MAX, true),
        };
        if room < LINE_BYTES && !may_exceed {
            return Err(StopReason::Budget);
        }
        let id = self.progress.id.get().wrapping_sub(1) as u32;
        self.line.begin(id, self.progress.sequence.get() as u64, room, may_exceed);
        Ok(())
    }

    /// `last` is what became of the last record that was offered to the line.
    #[inline(never)]
    fn end_line(&mut self, last: Appended) -> Result<(), StopReason> {
        let bytes = self.line.end().map_err(|_| StopReason::Write)?;
        self.work.written = self.work.written.saturating_add(bytes);
        if !self.line.is_empty() {
            self.progress.sequence.add_unshared(1);
        } else if last == Appended::NoRoom {
            return Err(StopReason::Budget);
        }
        Ok(())
    }

    #[inline]
    fn is_due(&self, due: &Word) -> bool {
        !precedes(self.progress.sequence.get(), due.get())
    }

    #[inline(never)]
    fn write_summary(&mut self, is_end: bool) -> Result<(), StopReason> {
        self.begin_line()?;
        let (profiler, progress, mode) = (self.profiler, self.progress, self.work.mode);
        let line = &mut self.line;
        summary::write_header(line, profiler, mode);
        let has_allocations = profiler.header().settings.allocation_interval.get() != 0;
        for index in not_unrolled(1 + usize::from(has_allocations)) {
            let stream = if index == 0 { Stream::Time } else { Stream::Allocations };
            summary::write_counts(line, profiler, progress, (stream, mode, is_end));
        }
        summary::write_status(line, profiler);
        if is_end {
            let lines = (progress.sequence.get() as u64).wrapping_add(1);
            line.short_record(End::KIND, |line| End { lines }.write_fields(line));
        }
        let appended = line.accept(true);
        self.end_line(appended)?;
        progress.summary_due.set(progress.sequence.get().wrapping_add(SUMMARY_EVERY));
        Ok(())
    }

    #[inline]
    fn schedule_repeat(&self) {
        let (progress, start) = (self.progress, self.profiler.header().names.start());
        progress.repeated.set(start);
        // However many names there are, repeating them takes about a tenth of the lines at most.
        let lines = NAMES_EVERY + progress.names.get().wrapping_sub(start) / 4;
        progress.repeat_due.set(progress.sequence.get().wrapping_add(lines));
    }

    /// `pass` has nothing more to write. Returns whether it has only interrupted the one under way.
    #[inline]
    fn after_queue(&self, pass: Pass) -> bool {
        if pass == Pass::RepeatedNames {
            self.schedule_repeat();
        }
        pass != self.work.pass
    }

    /// Returns false when the pass under way has no more.
    #[inline(never)]
    fn write_queue_line(&mut self, pass: Pass) -> Result<bool, StopReason> {
        let (profiler, progress) = (self.profiler, self.progress);
        let queue = if pass == Pass::Events { profiler.events() } else { profiler.names() };
        let (position, end) = match pass {
            Pass::RepeatedNames => (&progress.repeated, progress.names.get()),
            Pass::Events => (&progress.events, self.work.end),
            _ => (&progress.names, self.work.end),
        };
        let mut reader = queue.reader(position.get(), end);
        if reader.peek().is_none() {
            return Ok(self.after_queue(pass));
        }
        self.begin_line()?;
        let mut last = Appended::Yes;
        while let Some(kind) = reader.peek() {
            if pass != Pass::RepeatedNames || is_repeated(kind) {
                let good = reader.copy(&mut self.line);
                last = self.line.accept(good);
            }
            if last != Appended::Yes {
                break;
            }
            reader.advance();
        }
        self.end_line(last)?;
        position.set(reader.at);
        // Names stay for as long as there is room, to be repeated and to serve later dumps.
        let is_spent = pass == Pass::Events
            || (pass != Pass::RepeatedNames && reader.queue.is_over_half_full());
        if self.work.mode == ReadMode::Consume && is_spent {
            reader.queue.release(reader.at);
        }
        Ok(true)
    }

    /// Returns false when every store has had its turn.
    #[inline(never)]
    fn open_next_part(&mut self) -> Result<bool, StopReason> {
        if self.work.part == CpuStore::PARTS {
            (self.work.cpu_store, self.work.part) = (self.next_store(), 0);
            self.work.stores_left = self.work.stores_left.saturating_sub(1);
        }
        let work = &mut *self.work;
        let (1.., Some((_, cpu, cpu_store))) =
            (work.stores_left, self.profiler.cpu_store_numbered(work.cpu_store))
        else {
            return Ok(false);
        };
        if work.wants(&cpu_store) {
            match cpu_store.open(&mut work.cursor, cpu, work.part, work.mode) {
                // Without these samples the dump would not be whole; a drain can take them later.
                None if work.amount == Amount::AllAndEnd => return Err(StopReason::Busy),
                opened => work.is_open = opened == Some(true),
            }
        }
        work.part = work.part.wrapping_add(1);
        Ok(true)
    }

    #[inline]
    fn next_store(&self) -> usize {
        let next = self.work.cpu_store.wrapping_add(1);
        if next < self.profiler.header().settings.cpu_stores.get() { next } else { 0 }
    }

    #[inline(never)]
    fn write_sample_line(&mut self) -> Result<(), StopReason> {
        self.work.is_open = false;
        let Some((stream, _, cpu_store)) = self.profiler.cpu_store_numbered(self.work.cpu_store)
        else {
            return Ok(());
        };
        self.begin_line()?;
        let settings = &self.profiler.header().settings;
        let shift = time_shift(settings.clock_hz.get(), settings.rate.get() as u32);
        let WriterState { encoder, cursor, .. } = self.work;
        encoder.begin_record(&mut self.line, shift);
        let (mut last, mut kept) = (Appended::Yes, 0_usize);
        while let Some(callers) = cpu_store.peek(cursor) {
            encoder.write(&mut self.line, &cursor.sample, callers);
            last = self.line.accept(cpu_store.is_intact(cursor));
            if last != Appended::Yes {
                break;
            }
            kept = kept.wrapping_add(cursor.count());
            cursor.advance();
        }
        self.end_line(last)?;
        // Stores take turns: a bounded drain starts after the last one that got a line out.
        self.progress.next_store.set(self.next_store());
        let work = &mut *self.work;
        self.progress.kept[stream as usize].add_unshared(kept);
        self.progress.overwritten[stream as usize].add_unshared(take(&mut work.cursor.overwritten));
        if work.mode == ReadMode::Consume {
            cpu_store.release(&work.cursor);
        }
        work.is_open = last != Appended::Yes && work.wants(&cpu_store);
        Ok(())
    }
}
