//! How far apart samples really were, which shows the rate achieved and ticks that never came.

use tickprof::format::SampleHead;

use crate::Map;

#[derive(Default)]
pub struct Pace {
    /// The time of each CPU's latest sample, unless lines have gone missing since.
    latest: Map<u64, u64>,
    /// Intervals between one CPU's neighbouring samples, and their length together.
    pub intervals: u64,
    pub length: u64,
    /// The first and last time of any sample.
    pub span: Option<(u64, u64)>,
    /// How many samples had been taken, by the dump's first counts.
    pub first_taken: Option<u64>,
}

impl Pace {
    pub fn add_sample(&mut self, sample: &SampleHead) {
        let Some(time) = sample.time else { return };
        let (first, last) = self.span.unwrap_or((time, time));
        self.span = Some((first.min(time), last.max(time)));
        let previous = self.latest.insert(sample.cpu, time);
        if let Some(length) = previous.and_then(|previous| time.checked_sub(previous)) {
            self.intervals += 1;
            self.length = self.length.saturating_add(length);
        }
    }

    /// Lines are missing here.
    pub fn interrupt(&mut self) {
        self.latest.clear();
    }
}
