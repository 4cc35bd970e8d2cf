//! How the samples of time divide among processes, threads and CPUs.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;
use tickprof::format::Flags;

use super::weights::Scale;
use crate::Map;
use crate::model::dumps::Dumps;
use crate::model::losses::add;
use crate::model::measure::Unit;
use crate::model::process::{Process, Thread};
use crate::model::tally::Tally;

const FLAGS: [(&str, Flags); 8] = [
    ("user", Flags::USER),
    ("firmware", Flags::FIRMWARE),
    ("idle", Flags::IDLE),
    ("masked", Flags::MASKED),
    ("truncated", Flags::TRUNCATED),
    ("out_of_bounds", Flags::OUT_OF_BOUNDS),
    ("broken", Flags::BROKEN),
    ("guessed", Flags::GUESSED),
];

#[derive(Default, Serialize)]
pub struct Parts {
    pub weight: u64,
    pub unsampled_microseconds: u64,
    /// How many samples have each.
    pub flags: BTreeMap<&'static str, u64>,
    /// One for each program that a process ran. These and the threads are heaviest first.
    pub processes: Vec<Part<Process>>,
    pub threads: Vec<Part<Thread>>,
    pub cpus: Vec<Cpu>,
}

#[derive(Serialize)]
pub struct Part<T> {
    #[serde(flatten)]
    pub of: T,
    pub samples: u64,
    pub weight: u64,
    pub unsampled_microseconds: u64,
}

#[derive(Serialize)]
pub struct Cpu {
    pub id: u64,
    pub samples: u64,
    pub weight: u64,
}

/// What was sampled, and the microseconds that were not.
type Sums<T> = Map<T, (Tally, u64)>;

impl Parts {
    pub fn new(dumps: &Dumps, unit: Unit) -> Self {
        let mut parts = Self { flags: FLAGS.map(|(name, _)| (name, 0)).into(), ..Self::default() };
        let mut processes: Sums<Option<Process>> = Map::default();
        let mut threads: Sums<Option<Thread>> = Map::default();
        let mut cpus: BTreeMap<u64, Tally> = BTreeMap::new();
        for dump in dumps.used() {
            processes.entry(dump.process()).or_default();
            let scale = Scale::new(dump, unit);
            for &id in dump.thread_names.keys() {
                threads.entry(dump.thread(Some(id))).or_default();
            }
            for (&(_, cpu, _), executed) in &dump.executed {
                cpus.entry(cpu).or_default().weight += executed.count as f64;
            }
            for (&id, &micros) in &dump.unsampled_micros {
                add(&mut parts.unsampled_microseconds, micros);
                add(&mut processes.entry(dump.process_of(id)).or_default().1, micros);
                add(&mut threads.entry(dump.thread(id)).or_default().1, micros);
            }
            for (context, tally) in dump.tallies_by_context().filter(|of| !of.0.is_allocation()) {
                let mut tally = scale.apply(tally, context.is_in_intervals());
                tally.weight *= f64::from(u8::from(dump.executed.is_empty()));
                processes.entry(dump.process_of(context.thread)).or_default().0 += tally;
                threads.entry(dump.thread(context.thread)).or_default().0 += tally;
                *cpus.entry(context.cpu).or_default() += tally;
                for (name, _) in FLAGS.iter().filter(|(_, flag)| context.flags.contains(*flag)) {
                    add(parts.flags.entry(name).or_default(), tally.samples);
                }
            }
        }
        let cpu = |(&id, tally): (&u64, &Tally)| Cpu {
            id,
            samples: tally.samples,
            weight: weight(tally),
        };
        Self {
            weight: weight(&cpus.values().copied().sum()),
            processes: heaviest_first(processes, |process| process.id),
            threads: heaviest_first(threads, |thread| thread.id),
            cpus: cpus.iter().map(cpu).collect(),
            ..parts
        }
    }
}

fn heaviest_first<T>(sums: Sums<Option<T>>, id: fn(&T) -> u64) -> Vec<Part<T>> {
    let part = |(of, (tally, unsampled_microseconds)): (Option<T>, (Tally, u64))| {
        Some(Part {
            of: of?,
            samples: tally.samples,
            weight: weight(&tally),
            unsampled_microseconds,
        })
    };
    let mut parts = Vec::from_iter(sums.into_iter().filter_map(part));
    parts.sort_by_key(|part| (Reverse(part.weight), id(&part.of)));
    parts
}

fn weight(tally: &Tally) -> u64 {
    tally.weight.round() as u64
}
