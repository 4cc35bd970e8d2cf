//! Storing a machine's samples in the core's profiler, and draining that into a file.
//!
//! The code at an address differs from one sample to the next, and a dump says what lay where by
//! generations. So each combination of binaries that a stack has gets a generation to itself.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use tickprof::format::{self, Flags, Marker, Record, SampleHead, SourceKind};
use tickprof::{Config, Profiler, Remote, WhenFull};
use tickprof_unwind::arch::Privilege;

use super::guest::Observation;
use super::locate::Placement;
use super::modes::Mode;
use super::owners::Owners;
use super::unwind::DEPTH;
use crate::model::stack::interrupts;
use crate::symbols::Executable;
use crate::{Map, Set};

/// Each CPU's ring holds this many of the deepest stacks, twice over.
const STOPS_PER_DRAIN: usize = 64;
const RECORDS_PER_DRAIN: usize = 512;
const BYTES_PER_CPU: usize = 4 * STOPS_PER_DRAIN * DEPTH * size_of::<usize>();
/// What a recorder that is killed can lose.
const DRAIN_PERIOD: Duration = Duration::from_millis(100);
const NAMES_KIB: usize = 1024;
/// From here on, a program is shown by its name and not its number.
const FIRST_PROGRAM: u64 = 1 << 29;
const FIRMWARE: &str = "[firmware]";
/// So much around the PC is called that, in a stack that goes on in other code.
const FIRMWARE_STRETCH: u64 = 1 << 16;

/// What lies in memory for the samples of one generation.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
struct Generation {
    /// The start and the size of firmware that has no binary.
    firmware: Option<(u64, u64)>,
    /// Each with the program that it is of, or 0.
    placements: Vec<(u64, Placement)>,
    /// From 1 on, it also has sections of modules that are not among those.
    variant: u32,
}

/// One CPU at one stop.
pub struct CpuSample {
    pub cpu: usize,
    pub seen: Rc<Observation>,
    pub mode: Mode,
    /// In microseconds or instructions, or 0 for one interval of the rate.
    pub weight: u64,
}

pub struct Dump {
    pub remote: Remote<'static>,
    profiler: &'static Profiler,
    file: File,
    generations: Set<Generation>,
    /// Those that have joined each generation.
    sections: Map<u64, Set<Placement>>,
    owners: Owners,
    stops_in_memory: usize,
    records_in_memory: usize,
    next_drain: Duration,
}

impl Dump {
    pub fn create(path: &Path, source: SourceKind, cpus: usize, rate: u32) -> Result<Self> {
        let memory = Box::new_uninit_slice(cpus * BYTES_PER_CPU + 2 * NAMES_KIB * 1024);
        let profiler = Profiler::in_memory(Box::leak(memory))?;
        let config = Config::new().cpus(cpus).rate(rate).depth(DEPTH).seed(std::process::id());
        let config = config.names_kib(NAMES_KIB).when_full(WhenFull::Refuse);
        let remote = Remote::new(profiler, config)?;
        let source = format::Source { source, ..Default::default() };
        remote.define(&Record::Source(source))?;
        let file =
            File::create(path).with_context(|| format!("cannot create {}", path.display()))?;
        let (generations, sections, owners, stops_in_memory, records_in_memory, next_drain) =
            Default::default();
        Ok(Self {
            remote,
            profiler,
            file,
            generations,
            sections,
            owners,
            stops_in_memory,
            records_in_memory,
            next_drain,
        })
    }

    /// Adds one stop's samples.
    pub fn add(&mut self, time: Duration, cpus: &[CpuSample], files: &[Executable]) -> Result<()> {
        for CpuSample { cpu: index, seen, mode, weight } in cpus {
            let Observation { cpu, stack, code, .. } = &**seen;
            let (pc, time, weight) = (cpu.pc, Some(time.as_nanos() as u64), *weight);
            let mut head =
                SampleHead { pc, time, weight, cpu: *index as u64, ..Default::default() };
            head.flags.set(Flags::IDLE, cpu.is_halted);
            head.flags.set(Flags::MASKED, cpu.is_masked);
            head.flags.set(Flags::USER, cpu.privilege == Privilege::User);
            head.flags.set(Flags::FIRMWARE, *mode == Mode::Firmware);
            head.link = stack.link;
            let firmware = (*mode == Mode::Firmware && code.placement().is_none())
                .then_some((pc & !(FIRMWARE_STRETCH - 1), FIRMWARE_STRETCH));
            let mut markers =
                stack.callers.iter().filter_map(|&caller| Marker::of(caller)).peekable();
            // Frame pointers in firmware lead to nothing that could be named.
            if firmware.is_some() && markers.peek().is_none() {
                head.generation = self.head_of(Mode::Firmware, None, files)?.generation;
                self.remote.post(&SampleHead { link: 0, ..head }, &[]);
                continue;
            }
            if (markers.peek().is_some() || *mode != Mode::Firmware)
                && !markers.any(interrupts)
                && let Some((thread, record)) =
                    self.owners.thread(stack.base, stack.program(), files)
            {
                head.thread = Some(thread);
                record
                    .map_or(Ok(()), |of| self.remote.define(&of))
                    .context("too many threads have run")?;
            }
            head.program = stack.program().map_or(0, |file| FIRST_PROGRAM + file as u64);
            let of_programs = [0, head.program].into_iter().zip(&stack.placements);
            let mut placements = Vec::from_iter(
                of_programs.flat_map(|(of, all)| all.iter().map(move |&it| (of, it))),
            );
            placements.sort_unstable();
            let generation = Generation { firmware, placements, variant: 0 };
            head.generation = match code.placement() {
                Some(_) => self.generation_with_sections(generation, files)?,
                None => self.generation(generation, files)?,
            };
            head.flags |= stack.flags;
            self.remote.post(&head, &stack.callers);
        }
        self.stops_in_memory += 1;
        if self.stops_in_memory == STOPS_PER_DRAIN || time >= self.next_drain {
            self.next_drain = time + DRAIN_PERIOD;
            self.drain()?;
        }
        Ok(())
    }

    /// What a sample with no callers has that is in the code of `placement`, but for its PC.
    pub fn head_of(
        &mut self,
        mode: Mode,
        placement: Option<Placement>,
        files: &[Executable],
    ) -> Result<SampleHead> {
        let program =
            placement.filter(|_| mode == Mode::User).map_or(0, |of| FIRST_PROGRAM + of.file as u64);
        let generation = Generation {
            firmware: (mode == Mode::Firmware && placement.is_none()).then_some((0, u64::MAX)),
            placements: Vec::from_iter(placement.map(|placement| (program, placement))),
            variant: 0,
        };
        let mut flags = Flags::empty();
        flags.set(Flags::USER, mode == Mode::User);
        flags.set(Flags::FIRMWARE, mode == Mode::Firmware);
        Ok(SampleHead {
            program,
            flags,
            generation: self.generation(generation, files)?,
            ..Default::default()
        })
    }

    /// Adds one of many records, for which the profiler would have no room.
    pub fn define_many(&mut self, record: &Record<'_>) -> Result<()> {
        self.remote.define(record)?;
        self.records_in_memory += 1;
        if self.records_in_memory == RECORDS_PER_DRAIN { self.drain() } else { Ok(()) }
    }

    pub fn drain(&mut self) -> Result<()> {
        self.write(|profiler, text| profiler.drain(text))
    }

    /// Its number, after recording it if it is new.
    fn generation(&mut self, generation: Generation, files: &[Executable]) -> Result<u64> {
        let (index, is_new) = self.generations.insert_full(generation);
        let (generation, next) = (index as u64 + 1, index as u64 + 2);
        let define = |record| self.remote.define(&record).context("too many binaries have run");
        if !is_new {
            return Ok(generation);
        }
        let Generation { firmware, placements, .. } = &self.generations[index];
        if let &Some((start, size)) = firmware {
            let name = FIRMWARE.as_bytes().into();
            define(Record::Code(format::Code {
                generation,
                start,
                size,
                name,
                ..Default::default()
            }))?;
            define(Record::CodeRetire(format::CodeRetire { generation: next, start }))?;
        }
        for &(program, placement) in placements {
            self.define_module(generation, program, placement, files)?;
        }
        Ok(generation)
    }

    /// A module can have thousands of sections, and each stack other ones. So they join the first
    /// generation with the other binaries in which no section has taken their addresses.
    fn generation_with_sections(
        &mut self,
        mut generation: Generation,
        files: &[Executable],
    ) -> Result<u64> {
        let is_section = |(_, of): &mut (u64, Placement)| files[of.file].is_module();
        let sections = Vec::from_iter(generation.placements.extract_if(.., is_section));
        if sections.is_empty() {
            return self.generation(generation, files);
        }
        let collide = |one: Placement, other: Placement| {
            let [first, second] = [one, other].map(|of| files[of.file].extent());
            let ahead = second.start.wrapping_add(other.bias);
            let ahead = ahead.wrapping_sub(first.start.wrapping_add(one.bias));
            ahead < first.end - first.start || ahead.wrapping_neg() < second.end - second.start
        };
        loop {
            generation.variant += 1;
            let number = self.generation(generation.clone(), files)?;
            let held = self.sections.entry(number).or_default();
            let new = Vec::from_iter(sections.iter().filter(|of| !held.contains(&of.1)));
            if !new.iter().any(|new| held.iter().any(|&old| collide(old, new.1))) {
                held.extend(new.iter().map(|of| of.1));
                for &(program, placement) in new {
                    self.define_module(number, program, placement, files)?;
                }
                return Ok(number);
            }
        }
    }

    fn define_module(
        &self,
        generation: u64,
        program: u64,
        Placement { file, bias }: Placement,
        files: &[Executable],
    ) -> Result<()> {
        let define = |record| self.remote.define(&record).context("too many binaries have run");
        let (file, extent) = (&files[file], files[file].extent());
        let start = extent.start.wrapping_add(bias);
        let path = std::path::absolute(file.path())?;
        define(Record::Module(format::Module {
            generation,
            program,
            start,
            end: start.saturating_add(extent.end - extent.start),
            build_id: file.build_id().into(),
            path: path.into_os_string().into_encoded_bytes().into(),
            code_checksum: 0,
            modified: file.modified_nanos(),
        }))?;
        if file.is_module() {
            let offset = extent.start - file.binary().base;
            let section = format::Section { generation, program, start, offset };
            define(Record::Section(section))?;
        }
        define(Record::Unload(format::Unload { generation: generation + 1, program, start }))
    }

    pub fn finish(&mut self, emulator: format::Emulator<'_>, unsampled: Duration) -> Result<()> {
        if !unsampled.is_zero() {
            let micros = unsampled.as_micros() as u64;
            self.remote.define(&Record::Unsampled(format::Unsampled { thread: None, micros }))?;
        }
        self.remote.define(&Record::Emulator(emulator))?;
        self.write(|profiler, text| profiler.finish(text))
    }

    fn write(
        &mut self,
        take: impl FnOnce(&Profiler, &mut String) -> Result<usize, tickprof::Error>,
    ) -> Result<()> {
        let mut text = String::new();
        take(self.profiler, &mut text)?;
        (self.stops_in_memory, self.records_in_memory) = (0, 0);
        self.file.write_all(text.as_bytes()).context("cannot write the samples; free some space")
    }
}
