//! Dumps made of given records, and their stacks resolved.

use std::path::{Path, PathBuf};

use tickprof::format::{self, Architecture, Flags, Record, Sample, SampleHead};
use tickprof::{Config, FramePointers, Profiler, StaticProfiler};
use tickprof_cli::Warning;
use tickprof_cli::symbols::{CodeLayout, NamedFrame, RawStack, Symbolizer};

use crate::Stop;

#[derive(Clone, Default)]
pub struct Dump {
    layout: CodeLayout,
    samples: Vec<(SampleHead, Vec<u64>)>,
}

pub struct Resolved {
    /// One for each sample, leaf first.
    pub stacks: Vec<Vec<NamedFrame>>,
    pub findings: Vec<Warning>,
}

impl Dump {
    pub fn with(mut self, record: Record<'_>) -> Self {
        self.layout.add(&record);
        if let Record::Sample(sample) = record {
            self.samples.push((sample.head, sample.callers.to_vec()));
        }
        self
    }

    pub fn sample(self, head: SampleHead, callers: &[u64]) -> Self {
        self.with(Record::Sample(Sample {
            head: SampleHead { count: head.count.max(1), ..head },
            callers,
        }))
    }

    pub fn pcs(self, pcs: impl IntoIterator<Item = u64>) -> Self {
        pcs.into_iter()
            .fold(self, |dump, pc| dump.sample(SampleHead { pc, ..Default::default() }, &[]))
    }

    /// Adds what the core's own walk, store and encoder make of each stop.
    pub fn walked(self, architecture: Architecture, stops: &[Stop]) -> Self {
        self.recorded(stops, |profiler, stop| {
            let read = |address| stop.word(address, architecture);
            let walk = FramePointers::new(stop.sp as usize, stop.fp as usize, read);
            let walk = walk.link(stop.link as usize).of_architecture(architecture);
            profiler.record_stack(tickprof::Sample::new(stop.pc as usize), walk);
        })
    }

    /// Adds the one sample that `record` takes of each stop.
    pub(crate) fn recorded(mut self, stops: &[Stop], record: impl Fn(&Profiler, &Stop)) -> Self {
        static PROFILER: StaticProfiler<4096> = StaticProfiler::new();
        static IN_USE: std::sync::Mutex<bool> = std::sync::Mutex::new(false);
        let mut is_set_up = IN_USE.lock().unwrap();
        if !std::mem::replace(&mut *is_set_up, true) {
            PROFILER.init(Config::new()).unwrap();
        }
        PROFILER.clear().unwrap();
        stops.iter().for_each(|stop| record(&PROFILER, stop));
        let (mut text, before) = (String::new(), self.samples.len());
        PROFILER.dump(&mut text).unwrap();
        for (_, line) in format::lines(text.as_bytes()) {
            let keep = |record: Record<'_>| {
                if matches!(record, Record::Sample(_)) {
                    self = std::mem::take(&mut self).with(record);
                }
            };
            line.unwrap().records(keep).unwrap();
        }
        assert_eq!(self.samples.len() - before, stops.len());
        self
    }

    /// The same samples as a user program's.
    pub fn as_program(&self, program: u64, mut into: Self) -> Self {
        for (head, callers) in &self.samples {
            into = into
                .sample(SampleHead { program, flags: head.flags | Flags::USER, ..*head }, callers);
        }
        into
    }

    pub fn try_resolve(&self, binaries: &[&Path]) -> Result<Resolved, String> {
        let binaries: Vec<PathBuf> = binaries.iter().map(PathBuf::from).collect();
        self.resolve_with(&mut Symbolizer::new(&binaries).map_err(|error| error.to_string())?)
    }

    pub fn resolve_with<'a>(&'a self, symbolizer: &mut Symbolizer) -> Result<Resolved, String> {
        let mut resolver = symbolizer.for_dump(&self.layout).map_err(|error| error.to_string())?;
        let raw = |(head, callers): &'a (SampleHead, Vec<u64>)| {
            RawStack::of(&Sample { head: *head, callers })
        };
        resolver.survey(self.samples.iter().map(raw));
        let (mut stacks, mut ids) = (Vec::new(), Vec::new());
        for sample in &self.samples {
            resolver.resolve(&raw(sample), sample.0.count, &mut ids);
            stacks.push(ids.iter().map(|&id| resolver.frame(id).clone()).collect());
        }
        Ok(Resolved { stacks, findings: resolver.finish() })
    }

    #[track_caller]
    pub fn resolve(&self, binaries: &[&Path]) -> Resolved {
        self.try_resolve(binaries).unwrap_or_else(|error| panic!("{error}"))
    }
}

impl Resolved {
    /// Each stack's names, leaf first, with ` < ` between them.
    pub fn names(&self) -> Vec<String> {
        self.stacks.iter().map(|stack| names(stack)).collect()
    }

    pub fn kinds(&self) -> Vec<String> {
        self.findings.iter().map(Warning::kind).collect()
    }

    #[track_caller]
    pub fn message(&self, kind: &str) -> String {
        let finding = self.findings.iter().find(|finding| finding.kind() == kind);
        finding.unwrap_or_else(|| panic!("no {kind:?} in {:?}", self.findings)).to_string()
    }
}

pub fn names(stack: &[NamedFrame]) -> String {
    stack.iter().map(|frame| &*frame.name).collect::<Vec<_>>().join(" < ")
}
