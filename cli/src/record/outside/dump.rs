//! The dump of one program that one process runs.

use tickprof::Loss;
use tickprof::format::{
    self, Architecture, Clock, Fallback, Record, Sample, SampleHead, SourceKind, State, System,
    TakenBy, Writer,
};

use super::code::{DEPTH, Stack};
use super::{Access, Settings};

pub struct Dump {
    writer: Writer,
    header: format::Header<'static>,
    source: format::Source,
    period_micros: u64,
    records: Vec<Record<'static>>,
    samples: Vec<(SampleHead, Box<[u64]>)>,
    taken: u64,
    lost: u64,
    /// All that it accounts for.
    pub micros: u64,
}

impl Dump {
    pub fn new(id: u32, settings: Settings, [process, parent]: [u32; 2], began: u64) -> Self {
        let is_x86 = cfg!(target_arch = "x86_64");
        let header = format::Header {
            architecture: if is_x86 { Architecture::X86_64 } else { Architecture::Aarch64 },
            system: System::Linux,
            taken_by: TakenBy::ProfilerThread,
            clock: if settings.is_wall_clock { Clock::Wall } else { Clock::Cpu },
            rate: settings.rate.into(),
            clock_hz: 1_000_000_000,
            cpus: 1,
            depth: DEPTH as u64,
            process: process.into(),
            drained: 1,
            ..Default::default()
        };
        let sees_kernel = settings.access >= Access::Kernel;
        let source = format::Source {
            source: SourceKind::Outside,
            fallback: if sees_kernel { Fallback::None } else { Fallback::Forbidden },
            began,
            parent: parent.into(),
            ..Default::default()
        };
        let (writer, period_micros) = (Writer::new(id), settings.period / 1000);
        let (records, samples, taken, lost, micros) = Default::default();
        Self { writer, header, source, period_micros, records, samples, taken, lost, micros }
    }

    pub fn set_architecture(&mut self, architecture: Architecture) {
        self.header.architecture = architecture;
    }

    pub fn define(&mut self, record: Record<'static>) {
        self.records.push(record);
    }

    /// A sample that stands for `count` periods.
    pub fn add(&mut self, stack: &Stack, count: u64, time: u64, thread: u32, cpu: usize) {
        let head = SampleHead {
            pc: stack.addresses[0],
            flags: stack.flags,
            generation: stack.generation,
            time: Some(time),
            thread: Some(thread.into()),
            cpu: cpu as u64,
            count,
            weight: count * self.period_micros,
            ..Default::default()
        };
        (self.taken, self.micros) = (self.taken + count, self.micros + head.weight);
        self.samples.push((head, stack.addresses[1..].into()));
    }

    pub fn add_unsampled(&mut self, thread: Option<u32>, micros: u64) {
        if micros > 0 {
            self.micros += micros;
            let thread = thread.map(u64::from);
            self.define(Record::Unsampled(format::Unsampled { thread, micros }));
        }
    }

    /// Samples for which a ring had no room. Their time still counts.
    pub fn lose(&mut self, thread: Option<u32>, count: u64) {
        (self.taken, self.lost) = (self.taken + count, self.lost + count);
        self.add_unsampled(thread, count * self.period_micros);
    }

    /// The lines of all that is new. With any `state` but `Running`, they are the last.
    pub fn take_text(&mut self, now: u64, state: State) -> String {
        let (is_first, is_last) = (self.writer.sequence() == 0, state != State::Running);
        if !is_first && !is_last && self.records.is_empty() && self.samples.is_empty() {
            return String::new();
        }
        let mut lost = vec![0; Loss::NoBuffer as usize];
        lost.push(self.lost);
        let counts = format::Counts { stream: 0, lost: lost.into(), taken: self.taken };
        let active_micros = now.saturating_sub(self.source.began) / 1000;
        let status =
            format::Status { state, rate: self.header.rate, active_micros, ..Default::default() };
        let mut records = Vec::new();
        if is_first || is_last {
            records
                .extend([Record::Header(self.header.clone()), Record::Source(self.source.clone())]);
        }
        records.extend([Record::Counts(counts), Record::Status(status)]);
        records.append(&mut self.records);
        let samples = std::mem::take(&mut self.samples);
        let samples = samples.iter().map(|(head, callers)| Sample { head: *head, callers });
        self.writer.write(&Vec::from_iter(records.into_iter().chain(samples.map(Record::Sample))));
        if is_last {
            self.writer.write(&[Record::End(format::End { lines: self.writer.sequence() + 1 })]);
        }
        self.writer.take()
    }
}
