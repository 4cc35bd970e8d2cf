//! pprof's gzipped protocol buffer. Field numbers are those of its `profile.proto`.

use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use tickprof::format::Flags;

use super::root;
use crate::analysis::filter::Selection;
use crate::analysis::group::Grouper;
use crate::model::catalog::{FrameId, StackFrame, StackId};
use crate::model::measure::Measure;
use crate::model::profile::Context;
use crate::model::tally::Tally;
use crate::render::text::escape;
use crate::{Map, Set};

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(int64, tag = "10")]
    duration_nanos: i64,
    #[prost(message, optional, tag = "11")]
    period_type: Option<ValueType>,
    #[prost(int64, tag = "12")]
    period: i64,
    #[prost(int64, repeated, tag = "13")]
    comments: Vec<i64>,
}

#[derive(Clone, Message)]
struct ValueType {
    #[prost(int64, tag = "1")]
    name: i64,
    #[prost(int64, tag = "2")]
    unit: i64,
}

#[derive(Message)]
struct Sample {
    #[prost(uint64, repeated, tag = "1")]
    locations: Vec<u64>,
    #[prost(int64, repeated, tag = "2")]
    values: Vec<i64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Clone, Message)]
struct Label {
    #[prost(int64, tag = "1")]
    key: i64,
    #[prost(int64, tag = "2")]
    text: i64,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "3")]
    memory_limit: u64,
    #[prost(int64, tag = "5")]
    file: i64,
    /// Keeps pprof from looking for the binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(uint64, tag = "2")]
    mapping: u64,
    #[prost(uint64, tag = "3")]
    address: u64,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint64, tag = "1")]
    function: u64,
    #[prost(int64, tag = "2")]
    line: i64,
}

#[derive(Message)]
struct Function {
    #[prost(uint64, tag = "1")]
    id: u64,
    #[prost(int64, tag = "2")]
    name: i64,
    #[prost(int64, tag = "4")]
    file: i64,
}

/// The message's tables while they grow. An id is an index plus one.
#[derive(Default)]
struct Tables {
    strings: Set<String>,
    /// By file name.
    mappings: Set<i64>,
    /// By name, file and module.
    functions: Set<(i64, i64, u64)>,
    /// By mapping, address, function and line. An inlined frame gets a location of its own,
    /// since speedscope reads only one line of each.
    locations: Set<(u64, u64, u64, i64)>,
    location_of_frame: Map<FrameId, u64>,
}

impl Tables {
    fn string(&mut self, text: &str) -> i64 {
        self.strings.insert_full(escape(text).into_owned()).0 as i64
    }

    fn value_type(&mut self, (name, unit): (&str, &str)) -> ValueType {
        ValueType { name: self.string(name), unit: self.string(unit) }
    }

    fn location(&mut self, name: &str, module: &str, frame: Option<&StackFrame>) -> u64 {
        let file = frame.and_then(|frame| frame.file.as_deref()).unwrap_or_default();
        let [name, file, module] = [name, file, module].map(|text| self.string(text));
        let mapping = if module == 0 { 0 } else { self.mappings.insert_full(module).0 as u64 + 1 };
        let function = self.functions.insert_full((name, file, mapping)).0 as u64 + 1;
        let (address, line) = frame.map_or((0, 0), |at| (at.address, at.line.unwrap_or(0)));
        self.locations.insert_full((mapping, address, function, line.into())).0 as u64 + 1
    }

    fn stack(&mut self, selection: &Selection<'_>, stack: StackId, roots: &[String]) -> Vec<u64> {
        let catalog = &selection.profile.catalog;
        let mut locations = Vec::new();
        for &id in catalog.stack(stack) {
            if !self.location_of_frame.contains_key(&id) {
                let function = catalog.function(catalog.frame(id).function);
                let location =
                    self.location(&function.label, &function.binary.name, Some(catalog.frame(id)));
                self.location_of_frame.insert(id, location);
            }
            locations.push(self.location_of_frame[&id]);
        }
        locations.extend(roots.iter().rev().map(|name| self.location(&root(name), "", None)));
        locations
    }

    fn labels(&mut self, context: &Context, has_cpus: bool) -> Vec<Label> {
        let flags = [
            (Flags::USER, "user"),
            (Flags::IDLE, "idle"),
            (Flags::MASKED, "masked"),
            (Flags::FIRMWARE, "firmware"),
        ];
        let flags =
            flags.map(|(flag, key)| (key, context.flags.contains(flag).then(|| "yes".into())));
        let labels = [
            ("process", context.process.as_ref().map(ToString::to_string)),
            ("thread", context.thread.as_ref().map(ToString::to_string)),
            ("cpu", (has_cpus && !context.is_unsampled).then(|| context.cpu.to_string())),
            ("program", context.shown_program()),
            ("label", context.label.as_deref().map(String::from)),
            ("phase", context.phase.as_deref().map(String::from)),
        ];
        let given = labels.into_iter().chain(flags).filter_map(|(key, text)| Some((key, text?)));
        given.map(|(key, text)| Label { key: self.string(key), text: self.string(&text) }).collect()
    }
}

/// What a sample's values are called, and how each comes from its tally. Readers show the last.
type Column = ((&'static str, &'static str), Box<dyn Fn(&Tally) -> f64>);

fn columns(selection: &Selection<'_>) -> Vec<Column> {
    let summary = &selection.profile.summary;
    let samples: Column = (("samples", "count"), Box::new(|tally| tally.samples as f64));
    let objects: Column = (("alloc_objects", "count"), Box::new(|tally| tally.allocations));
    let space: Column = (("alloc_space", "bytes"), Box::new(|tally| tally.bytes));
    let clock = if summary.is_wall_time() { "wall" } else { "cpu" };
    match (selection.measure, summary.seconds_per_weight()) {
        (Measure::Bytes, _) => vec![objects, space],
        (Measure::Allocations, _) => vec![space, objects],
        (Measure::Time, None) if summary.is_counted() => {
            vec![samples, (("instructions", "count"), Box::new(|tally| tally.weight))]
        }
        (Measure::Time, None) => vec![samples],
        (Measure::Time, Some(seconds)) => {
            vec![samples, ((clock, "nanoseconds"), Box::new(move |t| t.weight * seconds * 1e9))]
        }
    }
}

pub fn write(
    out: &mut dyn Write,
    selection: &Selection<'_>,
    mut grouper: Grouper<'_>,
    comments: &[String],
) -> io::Result<()> {
    let mut merged: Map<_, (&Context, Tally)> = Map::default();
    grouper.for_each(selection, |group, chosen| {
        let context = &*chosen.entry.context;
        let key = (chosen.entry.stack, std::ptr::from_ref(context), group);
        merged.entry(key).or_insert((context, Tally::default())).1 += chosen.tally;
    });

    let mut tables = Tables::default();
    tables.string("");
    // pprof takes the first mapping for the main program.
    if let Some(main) = &selection.profile.main_binary {
        let mut binaries = selection.profile.catalog.functions().map(|function| &function.binary);
        let file = tables.string(&binaries.find(|binary| main.is(binary)).unwrap_or(main).name);
        tables.mappings.insert(file);
    }
    let columns = columns(selection);
    let mut gzip = BufWriter::with_capacity(1 << 16, GzEncoder::new(out, Compression::default()));
    let mut labels = Map::default();
    for ((stack, key, group), (context, tally)) in merged {
        let has_cpus = selection.profile.summary.parts.cpus.len() > 1;
        let sample = Sample {
            locations: tables.stack(selection, stack, grouper.names(group)),
            values: columns.iter().map(|(_, value)| value(&tally).round() as i64).collect(),
            labels: labels.entry(key).or_insert_with(|| tables.labels(context, has_cpus)).clone(),
        };
        // Messages that follow each other are one, so the samples need not be in memory together.
        gzip.write_all(&Profile { samples: vec![sample], ..Profile::default() }.encode_to_vec())?;
    }
    let sample_types: Vec<_> = columns.iter().map(|(name, _)| tables.value_type(*name)).collect();

    let summary = &selection.profile.summary;
    let rate = summary.rate_asked.filter(|_| selection.measure == Measure::Time);
    let profile = Profile {
        period_type: rate.and(sample_types.last().cloned()),
        period: rate.map_or(0, |rate| 1_000_000_000 / i64::from(rate)),
        duration_nanos: (selection.seconds.unwrap_or(0.0) * 1e9).round() as i64,
        comments: comments.iter().map(|comment| tables.string(comment)).collect(),
        sample_types,
        samples: Vec::new(),
        mappings: (tables.mappings.into_iter().zip(1..))
            .map(|(file, id)| Mapping { id, memory_limit: u64::MAX, file, has_functions: true })
            .collect(),
        locations: (tables.locations.into_iter().zip(1..))
            .map(|((mapping, address, function, line), id)| Location {
                id,
                mapping,
                address,
                lines: vec![Line { function, line }],
            })
            .collect(),
        functions: (tables.functions.into_iter().zip(1..))
            .map(|((name, file, _), id)| Function { id, name, file })
            .collect(),
        strings: tables.strings.into_iter().collect(),
    };
    gzip.write_all(&profile.encode_to_vec())?;
    gzip.into_inner()?.finish().map(drop)
}
