//! What one dump says about where code was.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use object::Architecture;
use tickprof::format::{self, Flags, Record, Sample, SourceKind, SourceLine, System};
use tickprof_unwind::Arch;

use super::address_map::{AddressMap, Span};
use super::architecture;
use super::sampled_addresses::Evidence;
use super::stack::RawStack;

/// The path of the module that stands for the kernel below a program. Code records name its functions.
pub const LINUX: &str = "[kernel]";

/// The image that holds the profiler, from the dump's header.
#[derive(Clone)]
pub struct Host {
    pub architecture: Option<Architecture>,
    pub arch: Option<&'static Arch>,
    pub is_hosted: bool,
    /// Its instructions were counted, so none stands for a sleep.
    pub is_counted: bool,
    pub anchor: u64,
    pub landmark: u64,
    pub build_id: Vec<u8>,
}

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Module {
    pub program: u64,
    pub generation: u64,
    /// This and `end` are 0 for a file that lies where it says.
    pub start: u64,
    pub end: u64,
    pub path: String,
    pub build_id: Vec<u8>,
    /// These tell builds apart that have no id, and are 0 where they are not known.
    pub code_checksum: u64,
    pub modified: u64,
}

#[derive(Clone)]
pub struct Generated {
    pub name: String,
    pub file: Option<String>,
    /// Sorted by offset.
    lines: Vec<SourceLine>,
}

impl Generated {
    pub fn line_at(&self, offset: u64) -> Option<u32> {
        let after = self.lines.partition_point(|entry| u64::from(entry.offset) <= offset);
        self.lines[..after].last().map(|entry| entry.line).filter(|&line| line != 0)
    }
}

/// Within one generation, changes are applied in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Retire,
    Move { to: u64 },
    Register { size: u64 },
}

/// Where code was in one dump. An empty one suits a plain list of addresses.
#[derive(Clone, Default)]
pub struct CodeLayout {
    pub host: Option<Host>,
    pub modules: BTreeSet<Module>,
    /// The first of the process itself, which is its main program, or of the kernel.
    pub first_module: Option<Module>,
    /// A file that a recording from outside found not to be the code that ran.
    pub wrong_binary: Option<String>,
    /// The file that such a recording found to be the kernel.
    pub kernel: Option<String>,
    /// Whether samples can be taken while interrupts are off.
    pub sees_masked_code: bool,
    /// Program, start and generation.
    unloads: BTreeSet<(u64, u64, u64)>,
    /// By the same, how far into its file a module starts that is only a section of that.
    offsets: BTreeMap<(u64, u64, u64), u64>,
    /// By generation, change and the address that it applies to.
    changes: BTreeMap<(u64, Change, u64), Option<Generated>>,
    /// By user program; `None` is the kernel, or the process itself.
    pub evidence: BTreeMap<Option<u64>, Evidence>,
    /// When the file that holds the dump was last written.
    pub written: Option<SystemTime>,
}

impl CodeLayout {
    /// Takes in any record of the dump, samples included, in any order and as often as it comes.
    pub fn add(&mut self, record: &Record<'_>) {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        match record {
            Record::Header(header) => self.host = Some(Host::of(header)),
            Record::Sample(sample) | Record::Snapshot(sample) => {
                self.sees_masked_code |= sample.head.flags.contains(Flags::MASKED);
                for part in RawStack::of(sample).parts() {
                    self.evidence.entry(part.user_program()).or_default().add(&part);
                }
            }
            Record::Module(module) => {
                let &format::Module {
                    program,
                    generation,
                    start,
                    end,
                    code_checksum,
                    modified,
                    ..
                } = module;
                let (path, build_id) = (text(&module.path), module.build_id.to_vec());
                let module = Module {
                    program,
                    generation,
                    start,
                    end,
                    path,
                    build_id,
                    code_checksum,
                    modified,
                };
                if program == 0 {
                    self.first_module.get_or_insert_with(|| module.clone());
                }
                self.modules.insert(module);
            }
            &Record::Section(format::Section { generation, program, start, offset }) => {
                self.offsets.insert((program, start, generation), offset);
            }
            Record::Emulator(emulator) => {
                let path = |bytes: &[u8]| Some(text(bytes)).filter(|path| !path.is_empty());
                (self.wrong_binary, self.kernel) =
                    (path(&emulator.wrong_binary), path(&emulator.kernel));
            }
            Record::Source(of) => self.sees_masked_code |= of.source == SourceKind::Emulator,
            Record::Unload(unload) => {
                self.unloads.insert((unload.program, unload.start, unload.generation));
            }
            Record::Code(code) => {
                let mut lines = code.lines.to_vec();
                lines.sort_by_key(|entry| entry.offset);
                let file = Some(text(&code.file)).filter(|file| !file.is_empty());
                let key = (code.generation, Change::Register { size: code.size }, code.start);
                self.changes.insert(key, Some(Generated { name: text(&code.name), file, lines }));
            }
            Record::CodeMove(moved) => {
                self.changes
                    .insert((moved.generation, Change::Move { to: moved.to }, moved.from), None);
            }
            Record::CodeRetire(retired) => {
                self.changes.insert((retired.generation, Change::Retire, retired.start), None);
            }
            _ => {}
        }
    }

    /// Takes in what a sample says of the code, which is not the same for all samples of one stack.
    pub fn add_check(&mut self, sample: &Sample<'_>) {
        if sample.head.check.0 != 0 {
            let stack = RawStack::of(sample);
            let evidence = self.evidence.entry(stack.user_program()).or_default();
            evidence.add_check(&stack, sample.head.check);
        }
    }

    /// What the kernel calls a user program: the file of its first module.
    pub fn program_name(&self, program: u64) -> Option<&str> {
        let module = self.modules_of(program).next().filter(|_| program != 0)?;
        Some(program_name(&module.path))
    }

    pub fn modules_of(&self, program: u64) -> impl Iterator<Item = &Module> {
        let from_first = self.modules.range(Module { program, ..Module::default() }..);
        from_first.take_while(move |module| module.program == program)
    }

    pub fn is_hosted(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.is_hosted)
    }

    /// Whether it was recorded from outside of a machine, which then has no profiler in it.
    pub fn is_of_machine(&self) -> bool {
        self.host.as_ref().is_some_and(|host| !host.is_hosted && host.anchor == 0)
    }

    /// How far above its file's lowest segment `module` starts.
    pub fn offset_of(&self, module: &Module) -> u64 {
        self.offsets.get(&(module.program, module.start, module.generation)).copied().unwrap_or(0)
    }

    /// The generation in which `module` was unloaded.
    pub fn unloading(&self, module: &Module) -> Option<u64> {
        let key = |generation| (module.program, module.start, generation);
        let mut later = self.unloads.range(key(module.generation.checked_add(1)?)..=key(u64::MAX));
        later.next().map(|&(_, _, generation)| generation)
    }

    /// Replays the registrations, moves and retirements of generated code.
    pub fn generated_code(&self) -> AddressMap<&Generated> {
        let mut spans: Vec<Span<&Generated>> = Vec::new();
        let mut live: BTreeMap<u64, usize> = BTreeMap::new();
        for (&(since, change, start), code) in &self.changes {
            let left = live.remove(&start).map(|index| {
                let span = &mut spans[index];
                span.until = Some(since);
                (span.value, span.addresses.end - span.addresses.start)
            });
            let (start, value, size) = match (change, code, left) {
                (Change::Register { size }, Some(code), _) => (start, code, size),
                (Change::Move { to }, _, Some((code, size))) => (to, code, size),
                _ => continue,
            };
            let end = start.saturating_add(size);
            while let Some((&overlapped, &index)) = live.range(..end).next_back()
                && start < spans[index].addresses.end
            {
                spans[index].until = Some(since);
                live.remove(&overlapped);
            }
            live.insert(start, spans.len());
            spans.push(Span { addresses: start..end, since, until: None, value });
        }
        spans.into_iter().collect()
    }
}

impl Host {
    fn of(header: &format::Header<'_>) -> Self {
        Self {
            architecture: architecture::in_file(header.architecture),
            arch: architecture::of_dump(header.architecture),
            is_hosted: header.system != System::None,
            is_counted: header.clock == format::Clock::Instructions,
            anchor: header.anchor,
            landmark: header.landmark,
            build_id: header.build_id.to_vec(),
        }
    }
}

/// The name of a user program's file, without the hash that Cargo may have added to it.
pub fn program_name(path: &str) -> &str {
    let is_hash = |end: &str| end.len() == 16 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    let name = file_name(path.strip_suffix(".debug").unwrap_or(path));
    name.rsplit_once('-').filter(|(_, end)| is_hash(end)).map_or(name, |(name, _)| name)
}

/// The last part of a path from any system.
pub fn file_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or(path)
}
