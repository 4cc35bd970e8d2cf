//! One binary with its debug information. Addresses here are the file's own.

mod arm;
mod build;
mod build_flags;
mod demangle;
mod disassembly;
mod dwarf;
mod elf32;
mod file;
mod flow;
mod idle;
mod intervals;
mod itanium;
mod layout;
mod listed_functions;
mod listed_symbols;
mod listing;
mod module;
mod pdb;
mod relocations;
mod sections;
mod split_debug_paths;
mod stubs;
mod table;
mod written_elf;

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use object::{Object, ObjectSection, ObjectSymbol};
use tickprof_unwind::code::{Facts, FrameState, Marks, Routine, Target};
use tickprof_unwind::tables::{self, ArmIndex, Dwarf, Section};
use tickprof_unwind::{Entry, Frame, Memory, Place, Region, Rule, Step};

pub use self::build::{Build, Extent, Version};
pub use self::build_flags::{has_unoptimized_rust, is_unoptimized_gcc, is_written_in_rust};
use self::demangle::{demangle, is_cold_part};
pub use self::disassembly::Disassembler;
use self::dwarf::DebugInfo;
pub use self::file::{File, Form, build_ids, code_address, section_reader};
pub use self::idle::{is_asleep_at, is_named};
use self::listed_symbols::{Listed, code_symbols, embedded_symbols};
pub use self::listing::is_listing;
use self::pdb::Pdb;
pub use self::split_debug_paths::SplitDebugPaths;
use self::table::{Kind, SymbolTable};
use crate::model::function::Definition;

/// Code longer than this under one name is not read: it is not a compiler's function.
const LONGEST_ROUTINE: u64 = 1 << 20;

/// The most code at a file's entry point that is taken for one function, if nothing names it.
const LONGEST_START: u64 = 256;

/// Every section is at hand, so tables need no memory to be read from.
const NO_MEMORY: &Region<'_> = &(0, &[]);

pub type Text = tickprof_unwind::code::Text<Vec<Region<'static>>>;

/// A function, and the place in it, that an address stands for.
#[derive(Default)]
pub struct Source {
    pub name: Option<String>,
    pub definition: Option<Definition>,
    pub file: Option<String>,
    pub line: Option<u32>,
}

/// The other files that may know more of a binary's code.
pub struct DebugFiles {
    pub debug: Option<Rc<File>>,
    /// Holds what `dwz` took out of several debug files.
    pub supplement: Option<Rc<File>>,
    pub split_paths: SplitDebugPaths,
}

pub struct Binary {
    pub file: Rc<File>,
    others: DebugFiles,
    /// Whether it has a compressed symbol table.
    embeds_symbols: bool,
    pub base: u64,
    segments: Vec<Range<u64>>,
    /// `None` for a debug file alone, and for an instruction set that is not known.
    pub text: Option<Text>,
    table: Rc<SymbolTable>,
    unwind: Dwarf,
    arm_index: Option<ArmIndex<'static>>,
    /// Sorted, from the unwind data and the like.
    functions: Vec<Range<u64>>,
    /// Sorted: no function reaches across one of these.
    bounds: Vec<u64>,
    dwarf: OnceCell<Option<DebugInfo>>,
    pdb: Option<Pdb>,
    routines: RefCell<HashMap<u64, Option<Rc<Routine>>>>,
    facts: RefCell<HashMap<u64, Facts>>,
    call_targets: OnceCell<HashSet<u64>>,
}

impl Binary {
    pub fn new(file: Rc<File>, others: DebugFiles) -> Self {
        let files = || others.debug.iter().chain([&file]);
        let objects = || files().filter_map(|file| file.object.as_ref());
        let sections = file.code();
        let arch = file.arch().filter(|_| !sections.is_empty());
        let text = arch.map(|arch| Text { arch, memory: sections, marks: arm::marks(objects()) });

        let embedded = objects().find_map(embedded_symbols);
        let mut listed: Listed = objects().chain(&embedded).map(code_symbols).collect();
        let stubs =
            file.object.as_ref().map(|object| stubs::stubs(object, text.as_ref(), &listed.symbols));
        listed.symbols.extend(stubs.into_iter().flatten());

        let mut functions: Vec<_> =
            objects().flat_map(listed_functions::listed_functions).collect();
        let pdb = files()
            .find(|file| file.object.is_none())
            .and_then(|file| Pdb::read(file.build.bytes()));
        // Firmware's applications are often built without unwind data.
        let in_pdb = pdb.iter().filter(|_| file.is_for_firmware());
        functions.extend(in_pdb.flat_map(|pdb| pdb.functions(file.base())));
        // What follows a listed function is another, or one that is not listed.
        let mut bounds: Vec<_> = functions.iter().map(|function| function.end).collect();
        let unwind = unwind_tables(objects(), &mut functions);
        functions.sort_by_key(|function| function.start);
        bounds.extend(functions.iter().map(|function| function.start));
        // Where symbols have no sizes and nothing lists the functions, each is taken for one.
        if file.is_for_firmware() || files().any(|file| file.form == Form::Listing) {
            bounds.extend(listed.symbols.iter().map(|symbol| symbol.range.start));
        }
        bounds.retain(|bound| !listed.inner_labels.contains(bound));
        bounds.sort_unstable();

        let segments = file.segments().map(|(range, _)| range).collect();
        Self {
            base: file.base(),
            segments,
            table: Rc::new(SymbolTable::new(listed, &bounds, text.as_ref())),
            pdb,
            text,
            unwind,
            arm_index: file.object.as_ref().and_then(arm::index),
            functions,
            bounds,
            embeds_symbols: embedded.is_some(),
            dwarf: OnceCell::new(),
            routines: RefCell::default(),
            facts: RefCell::default(),
            call_targets: OnceCell::new(),
            file,
            others,
        }
    }

    /// Its code, loaded `bias` above its own addresses.
    pub fn text_at(&self, bias: u64) -> Option<Text> {
        let Text { arch, memory, marks } = self.text.as_ref()?;
        let memory = memory.iter().map(|&(at, bytes)| (at.wrapping_add(bias), bytes)).collect();
        Some(Text { arch, memory, marks: Marks { bias, ..*marks } })
    }

    /// It and its debug files.
    pub fn files(&self) -> impl Iterator<Item = &Rc<File>> {
        self.others.debug.iter().chain(&self.others.supplement).chain([&self.file])
    }

    /// Whether the file loads anything at `address`.
    pub fn holds(&self, address: u64) -> bool {
        address >= self.base && self.segments.iter().any(|segment| segment.contains(&address))
    }

    /// From the lowest address that the file loads to the highest.
    pub fn extent(&self) -> Range<u64> {
        self.base..self.segments.iter().map(|segment| segment.end).max().unwrap_or(self.base)
    }

    pub fn has_names(&self) -> bool {
        self.pdb.is_some() || self.symbols().next().is_some()
    }

    /// Whether it knows no more names than a program needs to run.
    pub fn is_stripped(&self) -> bool {
        let knows_names = |file: &Rc<File>| {
            let has_local_symbols = |object: &object::File| {
                object.symbols().any(|symbol| symbol.is_local() && symbol.is_definition())
            };
            file.has_debug_info() || file.object.as_ref().is_some_and(has_local_symbols)
        };
        !self.embeds_symbols && !self.others.debug.iter().chain([&self.file]).any(knows_names)
    }

    /// The address and demangled name of each function whose symbol contains `word`.
    pub fn functions_named(&self, word: &str) -> impl Iterator<Item = (u64, String)> {
        let symbols = self.symbols().filter(move |(_, name)| name.contains(word));
        symbols.map(|(range, name)| (range.start, demangle(name)))
    }

    /// The addresses and raw name of each symbol of code, in order.
    pub fn symbols(&self) -> impl Iterator<Item = (Range<u64>, &str)> {
        self.table.symbols().iter().map(|symbol| (symbol.range.clone(), &*symbol.name))
    }

    /// The addresses of each symbol that is known to be a whole function.
    pub fn functions(&self) -> impl Iterator<Item = Range<u64>> {
        let functions = self.table.symbols().iter().filter(|symbol| symbol.kind == Kind::Function);
        functions.map(|symbol| symbol.range.clone())
    }

    /// The addresses of the function at `address`, if its symbol is known to be a whole one.
    pub fn function_at(&self, address: u64) -> Option<Range<u64>> {
        let function = self.table.find(address).filter(|symbol| symbol.kind == Kind::Function);
        function.map(|symbol| symbol.range.clone())
    }

    /// The demangled name of the symbol at `address`. It needs no debug information.
    pub fn symbol_at(&self, address: u64) -> Option<String> {
        self.table.find(address).map(|symbol| demangle(&symbol.name))
    }

    pub fn producer(&self, address: u64) -> Option<String> {
        self.dwarf()?.producer(address)
    }

    fn dwarf(&self) -> Option<&DebugInfo> {
        self.dwarf.get_or_init(|| DebugInfo::read(&self.file, &self.others, &self.table)).as_ref()
    }

    /// A `.dwo` or object file that the names so far had to do without.
    pub fn missing_debug_file(&self) -> Option<&Path> {
        self.dwarf.get()?.as_ref()?.missing_file()
    }

    /// The functions at `address`, the innermost inlined one first. Never empty.
    pub fn sources(&self, address: u64) -> Vec<Source> {
        if let Some(sources) = self.sources_in_pdb(address) {
            return sources;
        }
        let symbol = self.table.find(address);
        let function = symbol.filter(|symbol| symbol.kind == Kind::Function);
        let mut sources = self.dwarf().map_or(Vec::new(), |dwarf| dwarf.sources(address, function));
        let mut outermost = sources.pop().unwrap_or_default();
        if let Some(symbol) = symbol.filter(|_| outermost.name.is_none()) {
            outermost.name = Some(demangle(&symbol.name));
            outermost.definition = symbol.definition();
        }
        sources.push(outermost);
        sources
    }

    /// The other names of the function at `address`.
    pub fn aliases(&self, address: u64) -> impl Iterator<Item = String> {
        self.table.find(address).into_iter().flat_map(|of| &of.aliases).map(|name| demangle(name))
    }

    fn sources_in_pdb(&self, address: u64) -> Option<Vec<Source>> {
        let (sources, start) = self.pdb.as_ref()?.sources(address.checked_sub(self.base)?)?;
        // A public symbol has no size, and seems to cover the unnamed functions after it.
        let before = &self.bounds[..self.bounds.partition_point(|&bound| bound <= address)];
        let in_later_function =
            before.last().is_some_and(|&bound| bound.wrapping_sub(self.base) > start);
        let outermost = sources.last()?;
        let trusted = outermost.name.is_some() && (outermost.line.is_some() || !in_later_function);
        trusted.then_some(sources)
    }

    pub fn facts(&self, address: u64) -> Facts {
        *self.facts.borrow_mut().entry(address).or_insert_with(|| self.learn(address))
    }

    fn learn(&self, address: u64) -> Facts {
        let Some(text) = self.text.as_ref().filter(|text| text.holds(address)) else {
            return Facts::default();
        };
        let routine = self.routine(address);
        let routine = routine.as_deref();
        let instruction = routine.and_then(|routine| routine.instruction_at(address));
        let symbol = self.table.find(address);
        let function =
            symbol.map(|symbol| symbol.range.clone()).or_else(|| self.unnamed_function(address));
        // A stripped file still says where it starts.
        let function = function.or_else(|| {
            let entry = (address.saturating_sub(LONGEST_START)..=address)
                .find(|&at| self.file.is_entered_at(at))?;
            Some(entry..text.end_of_function(entry, address.saturating_add(1)))
                .filter(|of| of.contains(&address))
        });
        let by_unwind_data =
            || FrameState::by_rule(text.arch_at(address)?, self.rule(Place::Before(address)));
        let ends_call = text.call_before(address.wrapping_add(1));
        // All its functions are called, though Linux's return by a jump to the kernel.
        let is_module = self.file.form == Form::Module;
        Facts {
            frame_state: instruction.map(|(_, frame_state)| frame_state).or_else(by_unwind_data),
            instruction_start: instruction.map(|(start, _)| start),
            function_start: function.as_ref().map(|function| function.start),
            ends_call,
            call_confines: ends_call.and_then(|callee| self.called(callee)?.confines),
            has_caller: symbol.is_none_or(|symbol| symbol.kind == Kind::Function)
                && !function.as_ref().is_some_and(|of| self.file.is_entered_at(of.start))
                && routine.map_or(function.is_some(), |routine| routine.returns || is_module),
            handles_traps: routine.is_some_and(|routine| routine.returns_from_trap),
            has_switched: routine.is_some_and(|routine| routine.has_switched_at(address)),
            shifts_stack: routine.is_some_and(|routine| routine.shifts_stack),
        }
    }

    /// What the unwind tables say of `place`.
    pub fn rule(&self, place: Place) -> Rule {
        match self.text.as_ref().map(|text| self.unwind.rule(NO_MEMORY, text.arch, place)) {
            Some(Rule::Missing) if place.is_calling() => self.rule_for_body(place),
            rule => rule.unwrap_or(Rule::Missing),
        }
    }

    /// By Arm's own tables, which hold only between a function's prologue and its epilogue.
    fn rule_for_body(&self, place: Place) -> Rule {
        self.arm_index.as_ref().map_or(Rule::Missing, |index| index.rule(place.instruction()))
    }

    /// What the function's own instructions say of it.
    pub fn rule_by_code(&self, place: Place) -> Rule {
        let Some(routine) = self.routine(place.instruction()) else { return Rule::Missing };
        match routine.rule(place) {
            // It has made a frame whose size the instructions do not show.
            Rule::Missing if routine.instruction_at(place.pc()).is_some() => {
                self.rule_for_body(place)
            }
            rule => rule,
        }
    }

    /// Follows a [`Rule::Complex`], for a frame at run time.
    pub fn follow(&self, entry: Entry, bias: u64, frame: &Frame, stack: &dyn Memory) -> Step {
        self.unwind.follow(NO_MEMORY, entry, bias, frame, stack)
    }

    /// Whether any of its code has a direct call of the function that `address` is in.
    pub fn is_called(&self, address: u64) -> bool {
        self.facts(address).function_start.is_some_and(|start| self.call_targets().contains(&start))
    }

    pub fn call_targets(&self) -> &HashSet<u64> {
        self.call_targets.get_or_init(|| self.text.iter().flat_map(Text::call_targets).collect())
    }

    /// Whether `pc` is where an interrupt arrives that had to wait for interrupts to come on.
    pub fn follows_unmasking(&self, pc: u64) -> bool {
        let after_call = || self.called(self.text.as_ref()?.call_before(pc)?);
        self.routine(pc).is_some_and(|routine| routine.follows_unmasking(pc))
            || after_call().is_some_and(|callee| callee.returns_unmasking)
    }

    /// Whether `pc` is where a system call returns to.
    pub fn follows_system_call(&self, pc: u64) -> bool {
        let call = || {
            let text = self.text.as_ref()?;
            let half = |at: u64| text.memory.word(pc.wrapping_sub(at), 2).unwrap_or(0) as u32;
            (text.arch_at(pc.wrapping_sub(1))?.system_call_before)(
                (half(2) << 16 | half(4)).to_le_bytes(),
            )
        };
        // Its bytes may also be the end of another instruction.
        let start = || self.facts(pc.wrapping_sub(1)).instruction_start;
        call()
            .is_some_and(|(length, _)| start().is_none_or(|start| start == pc.wrapping_sub(length)))
    }

    fn called(&self, target: Target) -> Option<Rc<Routine>> {
        if let Target::Address(address) = target { self.routine(address) } else { None }
    }

    /// Where the function starts that has no name and holds `address`, if the binary says.
    pub fn start_of_unnamed(&self, address: u64) -> Option<u64> {
        self.unnamed_function(address).map(|function| function.start)
    }

    fn unnamed_function(&self, address: u64) -> Option<Range<u64>> {
        let after = self.functions.partition_point(|function| function.start <= address);
        self.functions[..after].last().filter(|function| function.contains(&address)).cloned()
    }

    fn extent_of_routine(&self, address: u64) -> Option<Range<u64>> {
        let symbols = self.table.routine(address).unwrap_or_default();
        match (symbols.first(), symbols.last()) {
            (Some(first), Some(last)) => Some(first.range.start..last.range.end),
            _ => self.unnamed_function(address),
        }
    }

    fn routine(&self, address: u64) -> Option<Rc<Routine>> {
        let text = self.text.as_ref()?;
        let symbols = self.table.routine(address).unwrap_or_default();
        let range = self.extent_of_routine(address)?;
        let read = || {
            let labels = symbols.iter().skip(1).map(|symbol| symbol.range.start);
            let entries: Vec<u64> = [range.start].into_iter().chain(labels).collect();
            let at_start = FrameState::by_rule(text.arch, self.rule(Place::Before(range.start)));
            let is_called = at_start.is_none_or(|frame_state| frame_state == FrameState::AT_ENTRY)
                && !symbols.iter().any(|symbol| is_cold_part(&symbol.name));
            let readable = is_called && range.end - range.start <= LONGEST_ROUTINE;
            readable.then(|| Rc::new(Routine::read(text, range.clone(), &entries)))
        };
        self.routines.borrow_mut().entry(range.start).or_insert_with(read).clone()
    }
}

/// Also adds the functions that they describe to `functions`.
fn unwind_tables<'a>(
    objects: impl Iterator<Item = &'a object::File<'static>>,
    functions: &mut Vec<Range<u64>>,
) -> Dwarf {
    let mut objects = objects.peekable();
    let (is_64, is_little) =
        objects.peek().map_or((true, true), |of| (of.is_64(), of.is_little_endian()));
    let mut dwarf = Dwarf::new(if is_64 { 8 } else { 4 }, is_little);
    for object in objects {
        for (name, kind) in
            [(".eh_frame", tables::Kind::EhFrame), (".debug_frame", tables::Kind::DebugFrame(0))]
        {
            let address = object.section_by_name(name).map_or(0, |found| found.address());
            let content = section_reader(object, name).slice();
            let section = Section { address, length: content.len(), content: content.into() };
            dwarf.add(NO_MEMORY, kind, section, |function| {
                functions.push(function.clone());
                true
            });
        }
    }
    dwarf
}
