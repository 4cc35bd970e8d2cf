//! How long a dump's run was and at what rate it was really sampled, as far as it can tell.

use tickprof::Loss;
use tickprof::format::{Clock, SourceKind, TakenBy};

use crate::Map;
use crate::model::dump::Dump;
use crate::model::dumps::Dumps;
use crate::model::losses::Counts;
use crate::model::tally::Tally;

#[derive(Default)]
pub struct Timing {
    pub seconds: Option<f64>,
    /// Whether `seconds` comes from the count and the rate asked, not from a clock.
    pub is_estimate: bool,
    pub rate_achieved: Option<f64>,
    /// The seconds that the rate was measured over, where those are not `seconds`.
    pub sampled_seconds: Option<f64>,
    /// Timer ticks that were due, and how many of them never arrived.
    pub ticks: Option<(u64, u64)>,
}

/// How long each dump that is used lasted. Those of one run overlap, so the first has the whole.
pub fn lengths(dumps: &Dumps, timings: &[Timing]) -> Vec<Option<f64>> {
    let mut lengths = Vec::from_iter(timings.iter().map(|timing| timing.seconds));
    let mut firsts = Map::default();
    for (index, dump) in dumps.used().enumerate() {
        let Some(first) = dump.run().map(|run| *firsts.entry(run).or_insert(index)) else {
            continue;
        };
        if first != index {
            let end = dump.span.and_then(|(_, last)| dump.seconds_from_start(last));
            let candidates = [lengths[first], lengths[index].replace(0.0), end];
            lengths[first] = candidates.into_iter().flatten().reduce(f64::max);
        }
    }
    lengths
}

impl Timing {
    pub fn new(dump: &Dump, counts: &Counts) -> Self {
        let Some(header) = &dump.header else { return Self::default() };
        if dump.is_counted() {
            let whole = dump.emulator.as_ref().map(|emulator| emulator.micros as f64 / 1e6);
            return Self { seconds: whole.or(dump.seconds_to_end()), ..Self::default() };
        }
        let active =
            (dump.status.active_micros > 0).then(|| dump.status.active_micros as f64 / 1e6);
        let span = dump.span.and_then(|(first, last)| dump.seconds(last - first));
        // A ring that overflowed covers less than the whole run.
        let overflowed = dump.lost([Loss::Overwritten, Loss::Full]) > 0.0;
        let measured = if overflowed { span.or(active) } else { active.or(span) };
        // The kernel's own timers take these samples, each thread's at a pace of its own.
        let is_unpaced = matches!(
            dump.source.source,
            SourceKind::Events | SourceKind::Timers | SourceKind::Outside
        );
        let estimate = dump.rate().filter(|_| counts.samples > 0 && !is_unpaced).map(|rate| {
            let cpus = crate::Set::from_iter(dump.contexts.iter().map(|context| context.cpu));
            counts.samples as f64 / f64::from(rate) / cpus.len() as f64
        });
        let mut timing = Self {
            // A process that ended before its first sample must not make the sum unknown.
            seconds: measured.or(estimate).or((counts.taken == 0 && is_unpaced).then_some(0.0)),
            is_estimate: measured.is_none() && estimate.is_some(),
            ..Self::default()
        };
        match header.taken_by {
            _ if is_unpaced => timing.add_weights(dump),
            TakenBy::ProfilerThread => {
                timing.rate_achieved = active.map(|seconds| dump.status.ticks as f64 / seconds);
                // A thread that is sampled late, or by its CPU timer, misses some of those ticks.
                if header.clock == Clock::Cpu {
                    timing.add_weights(dump);
                }
            }
            TakenBy::Handler => {
                // A resting ring's losses lie before or after all that it kept. Otherwise they
                // leave gaps, which cannot be told from ticks that never came.
                let was_running =
                    dump.is_drained() || dump.pace.first_taken < Some(dump.counts[0].taken);
                if !(overflowed && was_running) {
                    timing.add_pace(dump, counts, header.clock_hz);
                }
            }
        }
        timing
    }

    /// Takes the rate as samples in each second of the time that they stand for.
    fn add_weights(&mut self, dump: &Dump) {
        let of_time =
            dump.tallies_by_context().filter(|(of, _)| of.is_weighted && !of.is_allocation());
        let all: Tally = of_time.map(|(_, tally)| tally).sum();
        if all.weight > 0.0 {
            self.rate_achieved = Some(all.samples as f64 * 1e6 / all.weight);
            self.sampled_seconds = Some(all.weight / 1e6);
        }
    }

    fn add_pace(&mut self, dump: &Dump, counts: &Counts, clock_hz: u64) {
        let pace = dump.intervals();
        if clock_hz == 0 || pace.length <= 0.0 {
            return;
        }
        let seconds = pace.length / clock_hz as f64;
        // These ticks arrived and left no sample. Take them as spread evenly over the run.
        let unrecorded = dump.lost([Loss::Nested, Loss::Phase]);
        let recorded = (counts.taken as f64 - unrecorded).max(1.0);
        let arrived = pace.count * (1.0 + unrecorded / recorded);
        self.rate_achieved = Some(arrived / seconds);
        self.ticks = dump.ticks_due(&pace).map(|due| {
            // Jittered intervals drift from their mean by less than this.
            let missed = if due - arrived > due.sqrt() { due - arrived } else { 0.0 };
            (due.round() as u64, missed.round() as u64)
        });
    }
}
