//! Telling one dump what lies at the addresses of its stacks, and of no others.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashSet;
use object::{Object, ObjectSymbol};
use tickprof::format::{self, Architecture, Record};
use tickprof_unwind::arch::{aarch64, x86};
use tickprof_unwind::code::{Control, Target, Text};

use super::elf::Elf;
use super::kernel::{KERNEL, SYSTEM_TIME};
use super::perf_map::PerfMap;
use super::shelf::{File, Shelf, VDSO};
use super::space::{Mapping, Space};
use super::walk::Stack;
use crate::model::layout::LINUX;
use crate::record::outside::dump::Dump;

struct Module {
    file: Rc<File>,
    bias: u64,
    addresses: Range<u64>,
}

/// A function that a JIT has named.
struct Published {
    end: u64,
    name: Box<[u8]>,
    /// The generation from which it holds.
    since: u64,
    is_defined: bool,
}

#[derive(Default)]
pub struct Definitions {
    generation: u64,
    /// `None` until the process has mapped it.
    program: Option<Rc<File>>,
    modules: Vec<Module>,
    /// The functions of the kernel and the vDSO that the dump has, by their starts.
    functions: HashSet<u64>,
    perf_map: Option<PerfMap>,
    published: BTreeMap<u64, Published>,
    /// Addresses in generated code whose names may still come.
    unnamed: BTreeSet<u64>,
}

fn overlap(one: &Range<u64>, other: &Range<u64>) -> bool {
    one.start < other.end && other.start < one.end
}

fn code(addresses: Range<u64>, name: &[u8], generation: u64) -> Record<'static> {
    let (start, size) = (addresses.start, addresses.end - addresses.start);
    let name = name.to_vec().into();
    Record::Code(format::Code { generation, start, size, name, ..Default::default() })
}

impl Definitions {
    /// A dump's first module is its program, so none is defined until that is mapped.
    pub fn begin(&mut self, space: &Space, shelf: &Shelf, dump: &mut Dump) {
        let Some(program) = space.program.as_ref().filter(|_| self.program.is_none()) else {
            return;
        };
        self.program = program.file.clone();
        self.bias_in_dump(program, space, shelf, dump);
        if cfg!(target_arch = "x86_64") && program.elf().is_some_and(|elf| !elf.is_64) {
            dump.set_architecture(Architecture::I386);
        }
        let (start, end, path) = (KERNEL, u64::MAX, LINUX.as_bytes().into());
        dump.define(Record::Module(format::Module { start, end, path, ..Default::default() }));
    }

    /// Whether `space` has the dump's program, or none yet.
    pub fn is_of_program(&self, space: &Space) -> bool {
        let files =
            space.program.as_ref().and_then(|of| of.file.as_ref()).zip(self.program.as_ref());
        files.is_none_or(|(its, own)| Rc::ptr_eq(its, own))
    }

    /// Unloads whatever lies at `addresses`, unless it is `file`.
    pub fn make_way(&mut self, addresses: &Range<u64>, file: Option<&Rc<File>>, dump: &mut Dump) {
        let generation = self.generation + 1;
        let is_in_the_way = |old: &mut Module| {
            overlap(&old.addresses, addresses) && !file.is_some_and(|of| Rc::ptr_eq(of, &old.file))
        };
        for Module { addresses, .. } in self.modules.extract_if(.., is_in_the_way) {
            self.generation = generation;
            dump.define(Record::Unload(format::Unload {
                generation,
                program: 0,
                start: addresses.start,
            }));
        }
    }

    /// A dump has each file in one place, however often it is mapped.
    fn bias_in_dump(
        &mut self,
        mapping: &Mapping,
        space: &Space,
        shelf: &Shelf,
        dump: &mut Dump,
    ) -> Option<u64> {
        let file = mapping.binary()?;
        if let Some(known) = self.modules.iter().find(|known| Rc::ptr_eq(&known.file, file)) {
            return Some(known.bias);
        }
        let mapping = space.largest_of(file).unwrap_or(mapping);
        let (bias, extent) = (mapping.bias(), file.elf().map(|elf| elf.extent()));
        let moved = |of: Range<u64>| of.start.wrapping_add(bias)..of.end.wrapping_add(bias);
        let addresses = extent.map_or(bias..mapping.addresses.end, moved);
        self.make_way(&addresses, None, dump);
        let (generation, Range { start, end }) = (self.generation, addresses.clone());
        dump.define(Record::Module(format::Module { generation, start, end, ..file.module() }));
        shelf.keep(file);
        self.modules.push(Module { file: file.clone(), bias, addresses });
        Some(bias)
    }

    /// Defines all that `stack` is in, and gives it the addresses and the generation of the dump.
    pub fn cover(&mut self, stack: &mut Stack, space: &Space, shelf: &Shelf, dump: &mut Dump) {
        // In a shared dump, a file may have to give way that another process had placed. It is then
        // placed again, as this one has it.
        for _ in 0..self.modules.len() {
            let before: u64 = self.generation;
            let mappings = stack.instructions().skip(stack.in_kernel).filter_map(|at| space.at(at));
            mappings.for_each(|mapping| _ = self.bias_in_dump(mapping, space, shelf, dump));
            if self.generation == before {
                break;
            }
        }
        for (index, address) in stack.addresses.iter_mut().enumerate() {
            let beyond = u64::from(index > 0);
            let instruction = address.wrapping_sub(beyond);
            if index < stack.in_kernel {
                let (function, name) = shelf.kernel.function(instruction);
                if function.start == SYSTEM_TIME {
                    *address = SYSTEM_TIME + beyond;
                }
                if self.functions.insert(function.start) {
                    dump.define(code(function, name, 0));
                }
            } else if let Some(mapping) = space.at(instruction) {
                match self.bias_in_dump(mapping, space, shelf, dump) {
                    Some(bias) => {
                        *address = address.wrapping_sub(mapping.bias()).wrapping_add(bias);
                        self.name_in_vdso(mapping, address.wrapping_sub(beyond), bias, dump);
                    }
                    None => self.note_generated(instruction, space.process, dump),
                }
            }
        }
        // A kernel that hides its addresses is one frame.
        while stack.in_kernel > 1 && stack.addresses[..2] == [SYSTEM_TIME, SYSTEM_TIME + 1] {
            stack.addresses.remove(1);
            stack.in_kernel -= 1;
        }
        stack.generation = self.generation;
    }

    /// The vDSO has no file to read at the end. An export is often just a jump to a function that
    /// has no symbol, which then takes its name.
    fn name_in_vdso(
        &mut self,
        mapping: &Mapping,
        address: u64,
        bias: u64,
        dump: &mut Dump,
    ) -> Option<()> {
        let file = mapping.binary().filter(|file| file.path == VDSO)?;
        let elf: &Elf = file.elf()?;
        let function = elf.function(address - bias)?;
        self.functions.insert(function.start + bias).then_some(())?;
        let arch = if cfg!(target_arch = "x86_64") { x86::X86_64 } else { aarch64::AARCH64 };
        let (text, content) = (Text::new(arch, elf), file.content());
        let jump = Control::Jump(Target::Address(function.start));
        let object = object::File::parse(&content[..]).ok()?;
        let exports = object.dynamic_symbols().filter(|export| export.size() > 0);
        let leading_here = exports.filter(|export| {
            let mut instructions =
                text.instructions(export.address()..export.address() + export.size());
            export.address() == function.start || instructions.any(|(_, of)| of.control == jump)
        });
        // `clock_gettime` is a weak alias of `__vdso_clock_gettime`, and the C library's name too.
        let export = leading_here.min_by_key(|of| (of.address() != function.start, of.is_weak()));
        let offset = format!("{:#x} [vdso]", function.start);
        let name = export.as_ref().and_then(|export| export.name().ok()).unwrap_or(&offset);
        dump.define(code(function.start + bias..function.end + bias, name.as_bytes(), 0));
        Some(())
    }

    fn note_generated(&mut self, address: u64, process: u32, dump: &mut Dump) {
        if self.perf_map.is_none() {
            self.perf_map = PerfMap::of(process);
        }
        match self.published.range_mut(..=address).next_back().filter(|of| address < of.1.end) {
            Some((&start, function)) if !function.is_defined => {
                function.is_defined = true;
                dump.define(code(start..function.end, &function.name, function.since));
            }
            Some(_) => {}
            None => _ = self.unnamed.insert(address),
        }
    }

    /// A name comes after its code has run, perhaps only at the end. So it holds for earlier samples
    /// too, unless other code has been there.
    pub fn name_generated_code(&mut self, dump: &mut Dump) {
        let next = self.generation + 1;
        let add = |addresses: Range<u64>, name: &[u8]| {
            let Range { start, end } = addresses;
            if self.published.get(&start).is_some_and(|old| old.end == end && *old.name == *name) {
                return;
            }
            let mut since = 0;
            while let Some((&start, old)) = self.published.range(..end).next_back()
                && addresses.start < old.end
            {
                if old.is_defined {
                    dump.define(Record::CodeRetire(format::CodeRetire { generation: next, start }));
                    (since, self.generation) = (next, next);
                }
                since = since.max(old.since);
                self.published.remove(&start);
            }
            let sampled = Vec::from_iter(self.unnamed.range(addresses.clone()).copied());
            sampled.iter().for_each(|address| _ = self.unnamed.remove(address));
            let is_defined = !sampled.is_empty();
            if is_defined {
                dump.define(code(addresses, name, since));
            }
            self.published.insert(start, Published { end, name: name.into(), since, is_defined });
        };
        self.perf_map.as_mut().and_then(|map| map.read(add));
    }
}
