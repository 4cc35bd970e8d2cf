//! Counting where samples land, to find what is wrong with the binaries or the sampling.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::mem::discriminant;

use foldhash::{HashMap, HashSet};
use tickprof::format::Flags;

use crate::Map;
use crate::model::layout::CodeLayout;
use crate::model::warning::{Runtime, Warning, WhyUnnamed};
use crate::symbols::binary::{
    Binary, has_unoptimized_rust, is_unoptimized_gcc, is_written_in_rust,
};
use crate::symbols::matching::{Image, LoadedCode, NOT_FOUND, Origin, Place, Region, WhyMissing};

/// Below this share of the samples, a fault does not change what a reader concludes.
const NOTABLE_PERCENT: u64 = 5;
/// Precompiled libraries without frame pointers take a share that a user can do little about.
const FRAMELESS_PERCENT: u64 = 10;
/// Fewer samples than this in one place are chance, not a pile.
const SMALLEST_PILE: u64 = 10;

/// Samples by region and run-time address.
#[derive(Default)]
struct Counts {
    at: HashMap<(usize, u64), u64>,
    all: u64,
}

impl Counts {
    fn add(&mut self, found: Option<(Place<'_>, u64)>, count: u64) {
        self.all = self.all.saturating_add(count);
        if let Some((Place::Region(region, _), address)) = found {
            add(self.at.entry((region, address)).or_default(), count);
        }
    }

    fn percent(&self, samples: u64) -> u64 {
        (u128::from(samples) * 100 / u128::from(self.all.max(1))) as u64
    }

    /// The samples at the addresses that `name` gives a name to, and the name with the most.
    fn sum<T: Ord>(&self, name: impl Fn(usize, u64) -> Option<T>) -> Option<(u64, T)> {
        let mut by_name: BTreeMap<T, u64> = BTreeMap::new();
        for (&(region, address), &count) in &self.at {
            if let Some(name) = name(region, address) {
                add(by_name.entry(name).or_default(), count);
            }
        }
        let samples = by_name.values().copied().fold(0, u64::saturating_add);
        let (name, _) = by_name.into_iter().min_by_key(|&(_, count)| Reverse(count))?;
        Some((samples, name))
    }

    /// As `sum`, with a share in place of the count, if that is at least `least` percent.
    fn share<T: Ord>(
        &self,
        least: u64,
        name: impl Fn(usize, u64) -> Option<T>,
    ) -> Option<(u64, T)> {
        let (samples, name) = self.sum(name)?;
        Some((self.percent(samples), name)).filter(|&(percent, _)| percent >= least)
    }
}

#[derive(Default)]
pub struct SampleCounts {
    leaves: Counts,
    /// Kernel samples that were not idle.
    busy: Counts,
    /// Walked stacks, at the function that broke their chain.
    frameless: Counts,
    /// Samples by the region of the user program that they ran in or for.
    programs: BTreeMap<usize, u64>,
    /// Samples outside all known code, by page.
    foreign: BTreeMap<u64, u64>,
    /// The idle functions that samples were in.
    pub idled_in: HashSet<String>,
}

impl SampleCounts {
    pub fn sampled(&mut self, place: Place<'_>, pc: u64, flags: Flags, count: u64) {
        self.leaves.add(Some((place, pc)), count);
        match place {
            _ if flags.contains(Flags::USER) => self.called_from(place, count),
            Place::Foreign => add(self.foreign.entry(pc & !0xfff).or_default(), count),
            _ => {}
        }
        if !flags.intersects(Flags::IDLE | Flags::ALLOCATION) {
            self.busy.add(Some((place, pc)).filter(|_| !flags.contains(Flags::USER)), count);
        }
    }

    /// A sample ran in, or in a system call of, the user program at `place`.
    pub fn called_from(&mut self, place: Place<'_>, count: u64) {
        if let Place::Region(region, _) = place {
            add(self.programs.entry(region).or_default(), count);
        }
    }

    pub fn walked(&mut self, frameless: Option<(Place<'_>, u64)>, count: u64) {
        self.frameless.add(frameless, count);
    }

    pub fn warnings(
        &self,
        loaded: &LoadedCode<'_>,
        layout: &CodeLayout,
        idle_functions: &[String],
    ) -> Vec<Warning> {
        let regions = &loaded.regions[..];
        let sees_interrupts = !layout.is_hosted() && !layout.sees_masked_code;
        let others = [
            self.missing(regions),
            self.stripped(regions, layout),
            self.without_frame_pointers(regions),
            self.unoptimized(regions),
            sees_interrupts.then(|| self.pile_up(regions)).flatten(),
            self.foreign(regions, layout),
        ];
        let unseen = idle_functions.iter().filter(|name| !self.idled_in.contains(*name));
        let all = (regions.iter().filter_map(wrong))
            .chain(loaded.doubts())
            .chain(self.missing_programs(regions))
            .chain(regions.iter().filter_map(missing_piece))
            .chain(loaded.fetch_failures())
            .chain(others.into_iter().flatten())
            .chain(unseen.map(|name| Warning::NoIdleFunction { function: name.clone() }));
        let mut warnings: Vec<Warning> = Vec::new();
        for warning in all {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        warnings
    }

    fn missing(&self, regions: &[Region<'_>]) -> Option<Warning> {
        let (percent, path) = self.leaves.share(NOTABLE_PERCENT, |index, _| {
            let region = &regions[index];
            let Some(Err(NOT_FOUND)) = region.found() else { return None };
            Some(match region.origin {
                // Linux makes this one up: it has no file.
                Origin::Module(module) if module.path.contains("vdso") => return None,
                _ if self.programs.contains_key(&index) && program_of(region).is_some() => {
                    return None;
                }
                Origin::Module(module) => Some(module.path.to_string()),
                Origin::Program(_) | Origin::Host => None,
            })
        })?;
        Some(Warning::MissingBinary { percent, path })
    }

    /// Why the user programs without a binary have none.
    fn missing_programs(&self, regions: &[Region<'_>]) -> Vec<Warning> {
        let mut missing = Vec::from_iter(self.programs.iter().filter_map(|(&region, &samples)| {
            let Err(WhyMissing::Unnamed(why)) = regions[region].found()? else { return None };
            Some((samples, program_of(&regions[region])?, why))
        }));
        missing.sort_by_key(|&(samples, ..)| Reverse(samples));
        // Those with one reason share a line, which gives the heaviest as its example.
        let mut by_reason = Map::default();
        for (samples, program, why) in missing {
            let (sum, programs, _) = by_reason.entry(discriminant(why)).or_insert((0, vec![], why));
            add(sum, samples);
            programs.push(program);
        }
        let warning = |(samples, programs, why): (u64, Vec<String>, &WhyUnnamed)| {
            let percent = Some(self.leaves.percent(samples)).filter(|&percent| percent >= 1)?;
            Some(Warning::UnnamedPrograms { percent, programs, why: why.clone() })
        };
        by_reason.into_values().filter_map(warning).collect()
    }

    fn foreign(&self, regions: &[Region<'_>], layout: &CodeLayout) -> Option<Warning> {
        let (page, _) = self.foreign.iter().max_by_key(|(_, samples)| **samples)?;
        let samples = self.foreign.values().copied().fold(0, u64::saturating_add);
        let percent = self.leaves.percent(samples);
        let runtime = |region: &Region<'_>| match region.name.split('.').next()? {
            "libjvm" => Some(Runtime::Java),
            "node" | "nodejs" | "libnode" => Some(Runtime::Node),
            "libcoreclr" => Some(Runtime::DotNet),
            _ => None,
        };
        (samples >= SMALLEST_PILE && percent >= NOTABLE_PERCENT).then(|| match layout.is_hosted() {
            true => Warning::UnnamedCode { percent, runtime: regions.iter().find_map(runtime) },
            false => Warning::ForeignCode { percent, page: *page },
        })
    }

    fn stripped(&self, regions: &[Region<'_>], layout: &CodeLayout) -> Option<Warning> {
        let stripped = per_binary(regions, Binary::is_stripped);
        let (percent, path) = self.leaves.share(NOTABLE_PERCENT, |region, address| {
            let (binary, address) =
                in_binary(&regions[region], address).filter(|_| stripped[region])?;
            function_name(binary, address).is_none().then(|| binary.file.path.display().to_string())
        })?;
        Some(Warning::Stripped { percent, path, is_hosted: layout.is_hosted() })
    }

    fn without_frame_pointers(&self, regions: &[Region<'_>]) -> Option<Warning> {
        let in_rust = OnceCell::new();
        let (percent, (function, is_rust)) =
            self.frameless.share(FRAMELESS_PERCENT, |region, address| {
                let (binary, address) = in_binary(&regions[region], address)?;
                let is_rust = match binary.sources(address).pop().and_then(|source| source.file) {
                    Some(file) => file.ends_with(".rs"),
                    None => in_rust.get_or_init(|| per_binary(regions, is_written_in_rust))[region],
                };
                Some((function_label(binary, address), is_rust))
            })?;
        Some(Warning::NoFramePointers { percent, function, is_rust })
    }

    fn unoptimized(&self, regions: &[Region<'_>]) -> Option<Warning> {
        let unoptimized_rust = per_binary(regions, has_unoptimized_rust);
        let (_, (binary, is_rust)) = self.leaves.share(NOTABLE_PERCENT, |region, address| {
            let (binary, address) = in_binary(&regions[region], address)?;
            let by_gcc = binary.producer(address).is_some_and(|gcc| is_unoptimized_gcc(&gcc));
            (by_gcc || unoptimized_rust[region]).then(|| (binary.file.name().into_owned(), !by_gcc))
        })?;
        Some(Warning::Unoptimized { binary, is_rust })
    }

    fn pile_up(&self, regions: &[Region<'_>]) -> Option<Warning> {
        let (samples, function) = self.busy.sum(|region, address| {
            let (binary, address) = in_binary(&regions[region], address)?;
            binary.follows_unmasking(address).then(|| function_label(binary, address))
        })?;
        let percent = self.busy.percent(samples);
        (samples >= SMALLEST_PILE && percent >= NOTABLE_PERCENT)
            .then_some(Warning::InterruptPileUp { percent, function })
    }
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// What `--elf` calls the user program that all of `region` is.
fn program_of(region: &Region<'_>) -> Option<String> {
    match region.origin {
        Origin::Program(id) => Some(id.to_string()),
        Origin::Module(module) if module.program != 0 && module.build_id.is_empty() => {
            Some(region.name.clone())
        }
        _ => None,
    }
}

fn wrong(region: &Region<'_>) -> Option<Warning> {
    let Some(Err(WhyMissing::Wrong { path, reason })) = region.found() else { return None };
    Some(Warning::WrongBinary { path: path.display().to_string(), reason: reason.to_string() })
}

fn missing_piece(region: &Region<'_>) -> Option<Warning> {
    let (binary, _) = in_binary(region, 0)?;
    let path = binary.missing_debug_file()?.display().to_string();
    Some(Warning::MissingDebugFile { path, binary: binary.file.name().into() })
}

fn in_binary<'a>(region: &'a Region<'_>, address: u64) -> Option<(&'a Binary, u64)> {
    let Image { binary, bias } = region.found()?.as_ref().ok()?;
    Some((binary, address.wrapping_sub(*bias)))
}

fn per_binary(regions: &[Region<'_>], test: fn(&Binary) -> bool) -> Vec<bool> {
    let holds = |region| in_binary(region, 0).is_some_and(|(binary, _)| test(binary));
    regions.iter().map(holds).collect()
}

fn function_name(binary: &Binary, address: u64) -> Option<String> {
    binary.sources(address).pop()?.name
}

fn function_label(binary: &Binary, address: u64) -> String {
    function_name(binary, address).unwrap_or_else(|| format!("{address:#x}"))
}
