//! What each run-time address of a dump belongs to.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use foldhash::HashSet;

use super::match_by_samples::{Fit, fit};
use super::matcher::{Image, Matcher, NOT_FOUND, WhyMissing};
use super::second_mappings::{Alias, ForeignAddresses, Mapping};
use crate::Set;
use crate::model::address_map::{AddressMap, Span};
use crate::model::layout::{Generated, LINUX, Module, file_name, program_name};
use crate::model::stack::RawStack;
use crate::model::warning::{Warning, WhyUnnamed};

/// A piece of code that should have a binary.
pub struct Region<'a> {
    pub name: String,
    pub origin: Origin<'a>,
    /// Looked for when first needed: a process has many libraries that no sample is in.
    found: OnceCell<Result<Image, WhyMissing>>,
}

/// Whose addresses a stack has.
#[derive(Clone, Copy, PartialEq, Hash)]
pub enum Space {
    /// The kernel's, or the process's own.
    Own,
    Program(u64),
    /// Those of the region with this index: one of several programs that share a number.
    Region(usize),
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The image that holds the profiler, or what a plain list of addresses is of.
    Host,
    Module(&'a Module),
    /// A user program without module records.
    Program(u64),
}

impl Region<'_> {
    pub fn found(&self) -> Option<&Result<Image, WhyMissing>> {
        self.found.get()
    }
}

#[derive(Clone, Copy)]
pub enum Place<'a> {
    /// In the region with this index.
    Region(usize, Option<&'a Image>),
    Generated {
        code: &'a Generated,
        start: u64,
    },
    Foreign,
}

pub struct LoadedCode<'a> {
    matcher: Matcher<'a>,
    pub regions: Vec<Region<'a>>,
    generated: AddressMap<&'a Generated>,
    /// Regions by program; 0 is the kernel, or the process itself.
    modules: BTreeMap<u64, AddressMap<usize>>,
    /// The regions to try, in order, for an address outside every module.
    hosts: Vec<usize>,
    programs: BTreeMap<u64, usize>,
    /// For a number that several programs ran under, the region of each.
    shared_numbers: BTreeMap<u64, Vec<usize>>,
    /// Second mappings, each with its region.
    aliases: Vec<(Range<u64>, usize)>,
}

impl<'a> LoadedCode<'a> {
    pub fn new(matcher: Matcher<'a>) -> Self {
        let layout = matcher.layout;
        let mut loaded = Self {
            matcher,
            regions: Vec::new(),
            generated: layout.generated_code(),
            modules: BTreeMap::new(),
            hosts: Vec::new(),
            programs: BTreeMap::new(),
            shared_numbers: BTreeMap::new(),
            aliases: Vec::new(),
        };
        loaded.add_modules();
        loaded.add_hosts();
        for &program in layout.evidence.keys().flatten() {
            if !layout.is_hosted() && (program == 0 || !loaded.modules.contains_key(&program)) {
                let region = loaded.add(format!("[program {program}]"), Origin::Program(program));
                loaded.programs.insert(program, region);
            }
        }
        loaded
    }

    fn add(&mut self, name: String, origin: Origin<'a>) -> usize {
        self.regions.push(Region { name, origin, found: OnceCell::new() });
        self.regions.len() - 1
    }

    fn add_modules(&mut self) {
        let layout = self.matcher.layout;
        let mut spans: BTreeMap<u64, Vec<Span<usize>>> = BTreeMap::new();
        for module in &layout.modules {
            let name = if module.program == 0 { file_name } else { program_name };
            let value = self.add(name(&module.path).into(), Origin::Module(module));
            let addresses = match (module.start, module.end) {
                (0, 0) => match self.image(value) {
                    Some(image) => image.binary.extent(),
                    None if module.program != 0 => 0..u64::MAX,
                    None => continue,
                },
                (start, end) => start..end,
            };
            let span = Span {
                addresses,
                since: module.generation,
                until: layout.unloading(module),
                value,
            };
            spans.entry(module.program).or_default().push(span);
        }
        self.modules =
            spans.into_iter().map(|(id, found)| (id, found.into_iter().collect())).collect();
    }

    fn add_hosts(&mut self) {
        let layout = self.matcher.layout;
        let host = layout.host.as_ref().filter(|host| host.anchor != 0);
        let holds_anchor = |module: &Module| {
            module.program == 0
                && host.is_none_or(|host| (module.start..module.end).contains(&host.anchor))
        };
        if layout.modules.iter().any(holds_anchor) {
            return;
        }
        let images = match host {
            Some(host) => vec![self.matcher.host(host)],
            None => self.matcher.given_as_linked().into_iter().map(Ok).collect(),
        };
        for found in if images.is_empty() { vec![Err(NOT_FOUND)] } else { images } {
            let name =
                if layout.host.is_some() && !layout.is_hosted() { "[kernel]" } else { "[program]" };
            let region = self.add(name.into(), Origin::Host);
            self.regions[region].found = found.into();
            self.hosts.push(region);
        }
    }

    /// Takes the user's word for a second mapping of the kernel, or of one of its modules.
    pub fn add_alias(&mut self, alias: &Alias) -> Result<()> {
        let modules = self.regions.iter().enumerate();
        let modules =
            modules.filter(|(_, of)| matches!(of.origin, Origin::Module(of) if of.program == 0));
        let mut regions =
            self.main_region().into_iter().chain(self.hosts.clone()).chain(modules.map(|of| of.0));
        let found = regions.find_map(|at| Some((at, alias.in_binary(&self.image(at)?.binary)?)));
        let (region, mapping) = found.with_context(|| {
            format!(
                "--alias: the binary that was profiled has no `{}`; give that binary with --elf, and \
                 after the = a symbol of it, or an address in it that begins with 0x",
                alias.of
            )
        })?;
        self.add_mapping(region, mapping);
        Ok(())
    }

    fn add_mapping(&mut self, of: usize, Mapping { addresses, bias }: Mapping) {
        let Some(binary) = self.image(of).map(|image| image.binary.clone()) else { return };
        let region = self.add(self.regions[of].name.clone(), self.regions[of].origin);
        self.regions[region].found = Ok(Image { binary, bias }).into();
        self.aliases.push((addresses, region));
        // One that the user gave reaches far, so where two overlap the later start holds.
        self.aliases.sort_by_key(|(addresses, _)| std::cmp::Reverse(addresses.start));
    }

    /// Learns what only all of a kernel's stacks together can tell.
    pub fn survey<'s>(&mut self, stacks: impl Iterator<Item = RawStack<'s>>) {
        let (mut foreign, mut seen) = (ForeignAddresses::default(), HashSet::default());
        let mut by_program: BTreeMap<u64, Vec<RawStack<'_>>> = BTreeMap::new();
        for part in stacks.flat_map(|stack| stack.parts()) {
            if let Some(program) = part.user_program() {
                by_program.entry(program).or_default().push(part);
                continue;
            }
            // Where a module lay at another time, what ran is that module's successor.
            let was_module =
                |at| self.matcher.layout.modules_of(0).any(|of| (of.start..of.end).contains(&at));
            let is_foreign = |&at: &u64| {
                matches!(self.place(Space::Own, part.generation, at), Place::Foreign)
                    && !was_module(at)
            };
            Some(part.pc).filter(is_foreign).into_iter().for_each(|pc| foreign.add_pc(pc));
            if seen.insert((part.sure_callers(), part.generation)) {
                let calls = part.sure_callers().iter().filter_map(|to| to.checked_sub(1));
                calls.filter(is_foreign).for_each(|call| foreign.add_call(call));
            }
        }
        if let Some(kernel) = self.main_region() {
            let mappings = self.image(kernel).map(|image| foreign.mappings(&image.binary));
            mappings.into_iter().flatten().for_each(|mapping| self.add_mapping(kernel, mapping));
        }
        for (program, stacks) in by_program {
            self.survey_program(program, &stacks);
        }
    }

    fn survey_program(&mut self, program: u64, stacks: &[RawStack<'_>]) {
        let Some(&region) = self.programs.get(&program) else { return };
        if self.matcher.tied_to(program).next().is_some() {
            return;
        }
        let proven = self.matcher.proven_by(stacks);
        let fits_all =
            |image: &Image| stacks.iter().all(|of| fit(&image.binary, of) > Fit::Refuted);
        match &proven[..] {
            [] => {}
            [only] if fits_all(only) => self.regions[region].found = Ok(only.clone()).into(),
            _ => {
                self.regions[region].found = Err(WhyMissing::Unnamed(WhyUnnamed::Mixed)).into();
                for image in proven {
                    let shared =
                        self.add(self.regions[region].name.clone(), Origin::Program(program));
                    self.regions[shared].found = Ok(image).into();
                    self.shared_numbers.entry(program).or_default().push(shared);
                }
            }
        }
    }

    /// That of a stack, or of one part of one.
    pub fn space(&self, stack: &RawStack<'_>) -> Space {
        let Some(program) = stack.user_program().filter(|_| !self.matcher.layout.is_hosted())
        else {
            return Space::Own;
        };
        let regions = self.shared_numbers.get(&program).into_iter().flatten();
        let rate = |&region: &usize| Some((fit(&self.image(region)?.binary, stack), region));
        let mut fitting = Vec::from_iter(regions.filter_map(rate).filter(|of| of.0 > Fit::Refuted));
        fitting.sort_unstable();
        match fitting[..] {
            [(_, only)] => Space::Region(only),
            [.., (second, _), (best, region)] if best > second => Space::Region(region),
            _ => Space::Program(program),
        }
    }

    /// That of the kernel, or of a process's main program.
    pub fn main_region(&self) -> Option<usize> {
        let layout = self.matcher.layout;
        let is_main = |region: &Region<'_>| match (region.origin, &layout.kernel) {
            (Origin::Module(module), Some(kernel)) => module.path == *kernel,
            (Origin::Module(module), None) => Some(module) == layout.first_module.as_ref(),
            _ => false,
        };
        let host = self.hosts.first().copied();
        let first = self.regions.iter().position(is_main);
        if layout.is_hosted() { first.or(host) } else { host.or(first) }
    }

    pub fn image(&self, region: usize) -> Option<&Image> {
        let region = &self.regions[region];
        let find = || match region.origin {
            Origin::Module(module) => self.matcher.module(module),
            Origin::Program(program) => {
                self.matcher.program(program, self.hosts.first().and_then(|&host| self.image(host)))
            }
            Origin::Host => Err(NOT_FOUND),
        };
        region.found.get_or_init(find).as_ref().ok()
    }

    /// A region that no warning is about, for samples whose names a recording has.
    pub fn add_recorded(&mut self) -> usize {
        self.add(String::new(), Origin::Host)
    }

    /// Keeps a region's file from being called wrong, where a recording has its names.
    pub fn excuse(&mut self, region: usize) {
        let found = &mut self.regions[region].found;
        if matches!(found.get(), Some(Err(WhyMissing::Wrong { .. }))) {
            found.take();
        }
    }

    /// Why binaries that are in use may not be the ones that ran.
    pub fn doubts(&self) -> Vec<Warning> {
        let (layout, mut seen) = (self.matcher.layout, HashSet::default());
        let doubt = |(index, region): (usize, &Region<'_>)| {
            let image = region.found()?.as_ref().ok()?;
            let (program, has_id, loaded) = match region.origin {
                Origin::Host => {
                    let host = layout.host.as_ref();
                    (None, host.is_some_and(|host| !host.build_id.is_empty()), 0..u64::MAX)
                }
                Origin::Program(program) => (Some(program), false, 0..u64::MAX),
                Origin::Module(module) => (
                    Some(module.program).filter(|&program| program != 0),
                    !module.build_id.is_empty() || module.code_checksum != 0,
                    module.generation..layout.unloading(module).unwrap_or(u64::MAX),
                ),
            };
            // A binary is judged where it first stands, and not again at a second mapping.
            if !seen.insert(Rc::as_ptr(&image.binary)) || has_id {
                return None;
            }
            // Where programs share a number, a check may be of any of them.
            let is_shared = self.shared_numbers.values().flatten().any(|&shared| shared == index);
            let counts = |generation| !is_shared && loaded.contains(&generation);
            self.matcher.weigh(image, program, counts)?.code.doubt(&image.binary)
        };
        self.regions.iter().enumerate().filter_map(doubt).collect()
    }

    /// The files in use that were found below the working folder.
    pub fn found_nearby(&self) -> Set<&Path> {
        let images = self.regions.iter().filter_map(|region| region.found()?.as_ref().ok());
        let files = images.map(|image| &image.binary.file);
        files.filter(|file| self.matcher.library.is_nearby(file)).map(|file| &*file.path).collect()
    }

    /// Why files could not be fetched from servers.
    pub fn fetch_failures(&self) -> Vec<Warning> {
        self.matcher.library.servers.failures()
    }

    pub fn is_in_linux(&self, address: u64) -> bool {
        let module = self.modules.get(&0).and_then(|modules| modules.find(address, 0));
        module.is_some_and(|span| self.regions[span.value].name == LINUX)
    }

    /// What lay at `address` in `space`.
    pub fn place(&self, space: Space, generation: u64, address: u64) -> Place<'_> {
        if let Some(span) = self.generated.find(address, generation) {
            return Place::Generated { code: span.value, start: span.addresses.start };
        }
        let (modules, others) = match &space {
            Space::Own => (self.modules.get(&0), &self.hosts[..]),
            Space::Program(program) => {
                let region = self.programs.get(program).map_or(&[][..], std::slice::from_ref);
                (self.modules.get(program), region)
            }
            Space::Region(region) => (None, std::slice::from_ref(region)),
        };
        let module = modules.and_then(|modules| modules.find(address, generation));
        let holds =
            |region: &&usize| self.image(**region).is_some_and(|image| image.holds(address));
        let aliased = || self.aliases.iter().find(|(addresses, _)| addresses.contains(&address));
        let region = (module.map(|span| &span.value))
            .or_else(|| others.iter().find(holds))
            .or_else(|| aliased().map(|(_, region)| region).filter(holds))
            // A region without its binary could be anywhere.
            .or_else(|| others.iter().find(|&&region| self.image(region).is_none()));
        region.map_or(Place::Foreign, |&region| Place::Region(region, self.image(region)))
    }
}
