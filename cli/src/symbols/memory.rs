//! What each run-time address of a dump belongs to.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::layout::{Generated, Module};
use super::library::file_name;
use super::matching::{Absence, Image, Matcher};
use super::timeline::{Tenant, Timeline};

/// A piece of code that should have a binary.
pub struct Region<'a> {
    pub name: String,
    pub origin: Origin<'a>,
    /// Looked for when first needed: a process has many libraries that no sample is in.
    found: OnceCell<Result<Image, Absence>>,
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
    pub fn found(&self) -> Option<&Result<Image, Absence>> {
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

pub struct Memory<'a> {
    matcher: Matcher<'a>,
    pub regions: Vec<Region<'a>>,
    generated: Timeline<&'a Generated>,
    /// Regions by program; 0 is the kernel, or the process itself.
    modules: BTreeMap<u64, Timeline<usize>>,
    /// The regions to try, in order, for an address outside every module.
    hosts: Vec<usize>,
    programs: BTreeMap<u64, usize>,
}

impl<'a> Memory<'a> {
    pub fn new(matcher: Matcher<'a>) -> Self {
        let layout = matcher.layout;
        let mut memory = Self {
            matcher,
            regions: Vec::new(),
            generated: layout.generated_code(),
            modules: BTreeMap::new(),
            hosts: Vec::new(),
            programs: BTreeMap::new(),
        };
        memory.add_modules();
        memory.add_hosts();
        for &program in layout.evidence.keys().flatten() {
            if !layout.is_hosted() && (program == 0 || !memory.modules.contains_key(&program)) {
                let region = memory.add(format!("[program {program}]"), Origin::Program(program));
                memory.programs.insert(program, region);
            }
        }
        memory
    }

    fn add(&mut self, name: String, origin: Origin<'a>) -> usize {
        self.regions.push(Region { name, origin, found: OnceCell::new() });
        self.regions.len() - 1
    }

    fn add_modules(&mut self) {
        let layout = self.matcher.layout;
        let mut tenants: BTreeMap<u64, Vec<Tenant<usize>>> = BTreeMap::new();
        for module in &layout.modules {
            let value = self.add(file_name(&module.path).into(), Origin::Module(module));
            let addresses = match (module.start, module.end) {
                (0, 0) => match self.image(value) {
                    Some(image) => image.binary.extent(),
                    None if module.program != 0 => 0..u64::MAX,
                    None => continue,
                },
                (start, end) => start..end,
            };
            let tenant = Tenant {
                addresses,
                since: module.generation,
                until: layout.unloading(module),
                value,
            };
            tenants.entry(module.program).or_default().push(tenant);
        }
        self.modules =
            tenants.into_iter().map(|(id, found)| (id, found.into_iter().collect())).collect();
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
        for found in if images.is_empty() { vec![Err(Absence::NotFound)] } else { images } {
            let name =
                if layout.host.is_some() && !layout.is_hosted() { "[kernel]" } else { "[program]" };
            let region = self.add(name.into(), Origin::Host);
            self.regions[region].found = found.into();
            self.hosts.push(region);
        }
    }

    fn image(&self, region: usize) -> Option<&Image> {
        let region = &self.regions[region];
        let find = || match region.origin {
            Origin::Module(module) => self.matcher.module(module),
            Origin::Program(program) => {
                self.matcher.program(program, self.hosts.first().and_then(|&host| self.image(host)))
            }
            Origin::Host => Err(Absence::NotFound),
        };
        region.found.get_or_init(find).as_ref().ok()
    }

    /// What lay at `address` for a sample of `user_program`, or of the kernel or process itself.
    pub fn place(&self, user_program: Option<u64>, generation: u64, address: u64) -> Place<'_> {
        if let Some(tenant) = self.generated.find(address, generation) {
            return Place::Generated { code: tenant.value, start: tenant.addresses.start };
        }
        let user_program = user_program.filter(|_| !self.matcher.layout.is_hosted());
        let modules = self.modules.get(&user_program.unwrap_or(0));
        if let Some(tenant) = modules.and_then(|modules| modules.find(address, generation)) {
            return Place::Region(tenant.value, self.image(tenant.value));
        }
        let others = match user_program {
            Some(program) => self.programs.get(&program).map_or(&[][..], std::slice::from_ref),
            None => &self.hosts,
        };
        // A region without its binary could be anywhere.
        let mut regions = others.iter().map(|&region| (region, self.image(region)));
        let found = regions.find(|(_, image)| image.is_none_or(|image| image.holds(address)));
        found.map_or(Place::Foreign, |(region, image)| Place::Region(region, image))
    }
}
