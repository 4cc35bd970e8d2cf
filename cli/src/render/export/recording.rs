//! A recording: the names of every stack, and then the dumps' lines as they were.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::rc::Rc;

use anyhow::{Context, Result};
use tickprof::format::{
    self, End, Flags, Function, Listing, Location, Member, Name, Origin, RECORDING_VERSION, Record,
    Sample, SampleHead, SourceFile, Stack, Unmasking, Writer,
};

use super::hot_code::HotCode;
use crate::input::magic::RECORDING_START;
use crate::input::source_code;
use crate::model::dump::{Dump, Entry};
use crate::model::dumps::Dumps;
use crate::model::layout::file_name;
use crate::model::machine_code::MachineCode;
use crate::model::recording::{Recorded, Version, WHOLE_RUN};
use crate::model::source_versions::SourceVersions;
use crate::model::stack::RawStack;
use crate::model::warning::Warning;
use crate::symbols::{LocationId, NamedFrame, Resolver, Symbolizer};
use crate::{Map, Set};

/// How many ids a line can have.
const IDS: u32 = 1 << 24;
/// Records are turned into lines once there are this many.
const BATCH: usize = 4096;

/// A recording that is ready to be written.
pub struct Draft {
    names: String,
    dumps: Vec<DumpText>,
    spool: File,
}

enum DumpText {
    /// Where they are in the spool, and another id if the dump's own is taken.
    Spooled(Vec<Range<u64>>, Option<u32>),
    Made(String),
}

impl Draft {
    /// Names the stacks of the `dumps` that are used, which must have been read with their lines.
    /// `is_one_run` says that they were taken side by side.
    pub fn new(
        dumps: &Dumps,
        symbolizer: &mut Symbolizer,
        is_one_run: bool,
        keeps_code: bool,
    ) -> Result<Self> {
        let spool = dumps.spool.as_ref().context("the lines were not kept")?.try_clone()?;
        let mut taken = Set::default();
        let mut free_id = |wanted: u32| {
            let mut ids = (wanted..IDS).chain(0..wanted);
            ids.find(|&id| taken.insert(id)).context("there are too many dumps for one recording")
        };
        let ids = dumps.used().map(|dump| free_id(dump.id)).collect::<Result<Vec<u32>>>()?;
        let fingerprint = dumps.used().fold(0, |all, dump| all ^ dump.fingerprint);
        let mut names = Names::new(free_id(fingerprint as u32 % IDS)?);

        let empty_files =
            dumps.empty_files.iter().map(|file| names.text(&file_name(file).into())).collect();
        let head = Record::Recording(format::Recording {
            version: RECORDING_VERSION,
            one_run: (is_one_run || dumps.is_one_run()).into(),
            empty_files,
            command: names.text(&dumps.command.as_deref().unwrap_or_default().into()),
        });
        names.records.insert(0, head.clone());
        dumps.warnings.iter().for_each(|warning| names.add_warning(WHOLE_RUN, warning));
        let (mut lines, mut repeated) = (Vec::new(), vec![head]);
        for (dump, id) in dumps.used().zip(ids) {
            repeated.push(names.add_dump(dump, id, dumps.is_interrupted, symbolizer)?);
            lines.push(match dump.extents[..] {
                [] => DumpText::Made(from_addresses(dump, id)),
                _ => DumpText::Spooled(dump.extents.clone(), Some(id).filter(|&id| id != dump.id)),
            });
        }
        names.add_source_files(&SourceVersions::of(dumps));
        if keeps_code {
            names.add_listings(symbolizer.code());
        }
        Ok(Self { names: names.finish(&repeated), dumps: lines, spool })
    }

    pub fn write(mut self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{RECORDING_START} Read it with: tickprof report FILE")?;
        out.write_all(self.names.as_bytes())?;
        self.dumps.iter().try_for_each(|lines| match lines {
            DumpText::Made(text) => out.write_all(text.as_bytes()),
            DumpText::Spooled(extents, id) => {
                extents.iter().try_for_each(|extent| copy(&mut self.spool, extent, *id, out))
            }
        })
    }
}

fn copy(
    spool: &mut File,
    extent: &Range<u64>,
    id: Option<u32>,
    out: &mut dyn Write,
) -> io::Result<()> {
    spool.seek(SeekFrom::Start(extent.start))?;
    let mut text = BufReader::with_capacity(1 << 16, spool.take(extent.end - extent.start));
    let Some(id) = id else { return io::copy(&mut text, out).map(drop) };
    for text in text.split(b'\n') {
        for line in format::lines(&text?).flat_map(|(_, line)| line) {
            out.write_all(line.with_id(id).as_bytes())?;
        }
    }
    Ok(())
}

/// The lines of a dump that was a list of addresses.
fn from_addresses(dump: &Dump, id: u32) -> String {
    let samples = dump.entries.iter().map(|&Entry { stack, tally, .. }| {
        let pc = dump.stacks[stack as usize].as_raw().pc;
        let head = SampleHead { pc, count: tally.samples, ..SampleHead::default() };
        Record::Sample(Sample { head, callers: &[] })
    });
    let mut writer = Writer::new(id);
    writer.write(&[Record::Counts(format::Counts::default())]);
    writer.write(&Vec::from_iter(samples));
    if dump.has_ended {
        writer.write(&[Record::End(End { lines: writer.sequence() + 1 })]);
    }
    writer.take()
}

/// The lines of names while they grow. Each thing is written when it is first needed, and its id is
/// its index plus one.
struct Names {
    writer: Writer,
    records: Vec<Record<'static>>,
    texts: Set<Rc<str>>,
    /// Frames without their places.
    functions: Set<NamedFrame>,
    /// Each with the function that its frames lie in.
    locations: Map<LocationId, u64>,
    hot_code: HotCode,
    /// The path of a binary for each source file.
    source_files: Map<Rc<str>, Rc<str>>,
}

impl Names {
    fn new(id: u32) -> Self {
        let (records, texts, functions, locations, hot_code, source_files) = Default::default();
        Self {
            writer: Writer::new(id),
            records,
            texts,
            functions,
            locations,
            hot_code,
            source_files,
        }
    }

    /// Returns the record that lists the dump.
    fn add_dump(
        &mut self,
        dump: &Dump,
        id: u32,
        is_interrupted: bool,
        symbolizer: &mut Symbolizer,
    ) -> Result<Record<'static>> {
        let mut resolver = symbolizer.for_stacks_of(dump)?;
        let (module, binary) = resolver.main_binary().unwrap_or_default();
        let member = Record::Member(Member {
            dump: id.into(),
            origin: dump.kind,
            run: dump.repetition,
            lines: dump.lines.read,
            broken_lines: match dump.kind {
                Origin::JosLine | Origin::AddressList => dump.lines.damaged,
                Origin::Dump | Origin::MemoryImage => dump.lines.broken,
            },
            repeated_lines: dump.lines.repeated,
            module: self.text(&module),
            binary: self.text(&binary),
            interrupted: (is_interrupted || dump.recorded.iter().any(Recorded::was_interrupted))
                .into(),
        });
        self.records.push(member.clone());
        for (stack, samples) in dump.stacks_with_samples() {
            resolver.locate(&stack, samples);
            self.add_stack(&resolver, &stack, id, samples);
            if self.records.len() >= BATCH {
                self.writer.write(&std::mem::take(&mut self.records));
            }
        }
        resolver.finish().iter().for_each(|warning| self.add_warning(id.into(), warning));
        Ok(member)
    }

    /// Its words are for a reader that does not know its figures.
    fn add_warning(&mut self, dump: u64, warning: &Warning) {
        let texts = [warning.kind(), warning.to_string(), serde_json::json!(warning).to_string()];
        let [kind, message, figures] = texts.map(|text| text.into_bytes().into());
        self.records.push(Record::Warning(format::Warning { dump, kind, message, figures }));
    }

    fn add_source_files(&mut self, versions: &SourceVersions) {
        for (path, binary) in std::mem::take(&mut self.source_files) {
            let (checksum, built) = match source_code::to_record(versions, &path, &binary) {
                Some(Version::Checksum(sum)) => (sum, 0),
                Some(Version::BuiltAt(time)) => (0, time),
                None => continue,
            };
            let path = self.text(&path);
            self.records.push(Record::SourceFile(SourceFile { path, checksum, built }));
        }
    }

    fn add_listings(&mut self, code: &dyn MachineCode) {
        for (binary, body) in std::mem::take(&mut self.hot_code).bodies(code) {
            let (binary, start, end) = (self.text(&binary), body.start, body.end());
            let body = body.pack().into();
            self.records.push(Record::Listing(Listing { binary, start, end, body }));
        }
    }

    fn add_stack(&mut self, resolver: &Resolver<'_>, raw: &RawStack<'_>, dump: u32, samples: u64) {
        let named = resolver.last_stack();
        let [(ending, locations), (user_ending, user_locations)] =
            named.parts.each_ref().map(|part| {
                let locations = part.locations.iter().enumerate();
                let locations =
                    locations.map(|(depth, &id)| self.location(resolver, id, depth == 0));
                (part.ending.bits().into(), locations.collect())
            });
        if !named.is_idle && !raw.flags.contains(Flags::IDLE) {
            let locations = named.parts.iter().flat_map(|part| &part.locations);
            self.hot_code.add_stack(locations.map(|id| self.locations[id]), samples);
        }
        self.records.push(Record::Stack(Stack {
            key: raw.key(dump),
            idle: named.is_idle.into(),
            unmasking: match named.follows_unmasking {
                None => Unmasking::Unknown,
                Some(false) => Unmasking::No,
                Some(true) => Unmasking::Yes,
            },
            ending,
            locations,
            user_ending,
            user_locations,
        }));
    }

    fn location(&mut self, resolver: &Resolver<'_>, known_as: LocationId, is_leaf: bool) -> u64 {
        if let Some(index) = self.locations.get_index_of(&known_as) {
            return index as u64 + 1;
        }
        let (location, id) = (resolver.location(known_as), self.locations.len() as u64 + 1);
        let frames = location.frames.iter().map(|&frame| resolver.frame(frame));
        let frames = frames.flat_map(|frame| {
            let file = frame.file.as_ref().map_or(0, |file| {
                self.source_files.entry(file.clone()).or_insert_with(|| frame.binary.clone());
                self.text(file)
            });
            [self.function(frame), file, frame.line.unwrap_or(0).into()]
        });
        let frames = frames.collect();
        let address = resolver.frame(location.frames[0]).address;
        let handles_traps = location.handles_traps.into();
        self.records.push(Record::Location(Location { id, address, handles_traps, frames }));
        let outermost = resolver.frame(location.frames[location.frames.len() - 1]);
        let function = self.function(outermost);
        self.hot_code.add_location(function, outermost, is_leaf);
        self.locations.insert(known_as, function);
        id
    }

    fn function(&mut self, frame: &NamedFrame) -> u64 {
        let placeless =
            NamedFrame { file: None, line: None, address: 0, inlined: false, ..frame.clone() };
        let (index, is_new) = self.functions.insert_full(placeless);
        let (id, definition) = (index as u64 + 1, frame.definition.as_ref());
        if is_new {
            let function = Function {
                id,
                name: frame.name.as_bytes().to_vec().into(),
                kind: frame.kind,
                module: self.text(&frame.module),
                binary: self.text(&frame.binary),
                file: definition.map_or(0, |definition| self.text(&definition.file)),
                rank: definition.map_or(0, |definition| definition.rank.into()),
                line: definition.and_then(|definition| definition.line).unwrap_or(0).into(),
                unique: frame.has_unique_name.into(),
                aliases: frame.aliases.iter().map(|name| self.text(name)).collect(),
            };
            self.records.push(Record::Function(function));
        }
        id
    }

    fn text(&mut self, text: &Rc<str>) -> u64 {
        if text.is_empty() {
            return 0;
        }
        let (index, is_new) = self.texts.insert_full(text.clone());
        let id = index as u64 + 1;
        if is_new {
            self.records.push(Record::Name(Name { id, text: text.as_bytes().to_vec().into() }));
        }
        id
    }

    /// `repeated` stand again, on lines of their own, so that no one line is needed.
    fn finish(mut self, repeated: &[Record<'_>]) -> String {
        self.writer.write(&self.records);
        self.writer.write(repeated);
        self.writer.write(&[Record::End(End { lines: self.writer.sequence() + 1 })]);
        self.writer.take()
    }
}
