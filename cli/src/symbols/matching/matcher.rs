//! Choosing the file for each piece of code in a dump, and finding where it was loaded.

use std::cell::OnceCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};
use object::{Object, ObjectSegment, ReadCache, ReadRef};
use tickprof::format::ANCHOR;

use super::library::Library;
use super::match_by_code::CodeChecks;
use super::match_by_samples::{Verdict, weigh};
use crate::model::layout::{CodeLayout, Host, Module};
use crate::model::warning::WhyUnnamed;
use crate::symbols::binary::{Binary, Extent, File, Form, code_address};

const LANDMARK: &str = "tickprof_landmark";
const SMALLEST_PAGE: u64 = 4096;

/// A binary where it was loaded. Adding `bias` to its addresses gives run-time ones.
#[derive(Clone)]
pub struct Image {
    pub binary: Rc<Binary>,
    pub bias: u64,
}

impl Image {
    pub fn holds(&self, address: u64) -> bool {
        self.binary.holds(address.wrapping_sub(self.bias))
    }
}

/// Why some code has no binary.
#[derive(Clone, PartialEq)]
pub enum WhyMissing {
    Unnamed(WhyUnnamed),
    /// The likeliest file is not the one that ran.
    Wrong {
        path: PathBuf,
        reason: &'static str,
    },
}

pub const NOT_FOUND: WhyMissing = WhyMissing::Unnamed(WhyUnnamed::NotFound);

const OTHER_BUILD_ID: &str = "its build id differs";
const OTHER_CODE: &str = "its code differs";
const OTHER_ADDRESSES: &str = "its code is not where the dump has it";
pub const OTHER_INSTRUCTIONS: &str = "the samples do not fit its instructions";
const NO_PROFILER: &str = "tickprof is not linked into it";

pub struct Matcher<'a> {
    pub library: &'a Library,
    pub layout: &'a CodeLayout,
    /// The files that may be user programs.
    pub programs: OnceCell<Vec<Rc<File>>>,
}

impl Matcher<'_> {
    /// Fails if files were given and none can be for the dump.
    pub fn check_architecture(&self) -> Result<()> {
        let files = || self.library.given.iter().map(|given| &given.file);
        let profiled = self.layout.host.as_ref().and_then(|host| host.architecture);
        let lists_modules = self.layout.is_of_machine() || !self.layout.modules.is_empty();
        if let Some(module) = files().next().filter(|_| !lists_modules)
            && files().all(|file| file.form == Form::Module)
        {
            bail!(
                "{} is an object file, and the dump does not say where it was loaded; give --elf \
                 the linked program",
                module.path.display()
            );
        }
        let first = files().find_map(|file| Some((file, file.architecture()?)));
        if let (Some(profiled), Some((file, found))) = (profiled, first)
            && !files().any(|file| self.could_run(file))
        {
            let [found, profiled] = [found, profiled].map(|of| format!("{of:?}").to_lowercase());
            bail!(
                "wrong architecture: {} is for {found}, but the dump was taken on {profiled}; give \
                 --elf the binary that was profiled",
                file.path.display()
            );
        }
        Ok(())
    }

    pub fn could_run(&self, file: &File) -> bool {
        let profiled = self.layout.host.as_ref().and_then(|host| host.architecture);
        profiled.zip(file.architecture()).is_none_or(|(profiled, found)| profiled == found)
    }

    /// The files given without a program, each at its own addresses.
    pub fn given_as_linked(&self) -> Vec<Image> {
        let wrong = self.layout.wrong_binary.as_deref().map(Path::new);
        let files = self.library.untied().filter(|file| Some(&*file.path) != wrong);
        files.map(|file| Image { binary: self.library.load(&file), bias: 0 }).collect()
    }

    /// The image that holds the profiler.
    pub fn host(&self, host: &Host) -> Result<Image, WhyMissing> {
        let has_id = |file: &File| !host.build_id.is_empty() && file.build_id == host.build_id;
        let may_be_it =
            |of: &Rc<File>| of.form == Form::Linked && (has_id(of) || !anchors(of).is_empty());
        let mut files = Vec::from_iter(self.library.untied());
        files.extend(self.library.searched().into_iter().filter(may_be_it));
        files.retain(|file| self.could_run(file));
        // Likeliest is a file that was not moved at all, and least likely one without the anchor.
        files.sort_by_cached_key(|file| {
            let (anchors, built) = (anchors(file), file.build.version.modified);
            let is_later = self.layout.written.is_some_and(|written| built > written);
            (!anchors.contains(&host.anchor), anchors.is_empty(), is_later)
        });
        // A stale build may be too much like the true one to be refuted.
        let is_flawless = |image: &Image| {
            self.weigh(image, None, |_| true).is_none_or(|verdict| verdict.is_flawless())
        };
        let rivals = files.iter().filter(|_| self.library.looks_around.get());
        let flawless = rivals.filter_map(|file| self.as_host(file, host).ok()).find(is_flawless);
        flawless.map_or_else(|| first_match(files, |file| self.as_host(file, host)), Ok)
    }

    fn as_host(&self, file: &Rc<File>, host: &Host) -> Result<Image, &'static str> {
        let same_build = compare_ids(&host.build_id, file)?;
        let binary = self.library.load(file);
        let by_landmark: Vec<u64> = binary
            .functions_named(LANDMARK)
            .map(|(address, _)| {
                code_address(file.architecture(), host.landmark).wrapping_sub(address)
            })
            .collect();
        let by_anchor: Vec<u64> =
            anchors(file).into_iter().map(|address| host.anchor.wrapping_sub(address)).collect();
        let agrees = |bias: &u64| {
            let landmark = host.landmark.wrapping_sub(*bias);
            let looks_right = || bias.is_multiple_of(SMALLEST_PAGE) && binary.holds(landmark);
            same_build || by_landmark.contains(bias) || (by_landmark.is_empty() && looks_right())
        };
        let bias = match (by_anchor.is_empty(), by_landmark.first()) {
            (false, _) => by_anchor.into_iter().find(agrees).ok_or(OTHER_ADDRESSES)?,
            // A debug file has symbols, and no content.
            (true, Some(&bias)) if same_build || bias.is_multiple_of(SMALLEST_PAGE) => bias,
            (true, Some(_)) => return Err(OTHER_ADDRESSES),
            (true, None) => return Err(NO_PROFILER),
        };
        let image = Image { binary, bias };
        let refuted = !same_build
            && self.weigh(&image, None, |_| true).is_some_and(|found| found.is_refuted());
        if refuted { Err(OTHER_INSTRUCTIONS) } else { Ok(image) }
    }

    pub fn module(&self, module: &Module) -> Result<Image, WhyMissing> {
        let program = Some(module.program).filter(|&program| program != 0);
        let mut files: Vec<_> = program.into_iter().flat_map(|id| self.tied_to(id)).collect();
        let is_tied = !files.is_empty();
        files.extend(self.library.candidates(module));
        match program {
            Some(_) if module.build_id.is_empty() && !is_tied => self.named_program(module, files),
            _ => first_match(files, |file| self.as_module(file, module)),
        }
    }

    pub fn as_module(&self, file: &Rc<File>, module: &Module) -> Result<Image, &'static str> {
        let same_build = compare_ids(&module.build_id, file)?
            || compare_code(module, file)?
            || self.was_found_by_its_code(module, file);
        let binary = self.library.load(file);
        let as_linked = (module.start, module.end) == (0, 0);
        let own_start = binary.base.wrapping_add(self.layout.offset_of(module));
        let bias = if as_linked { 0 } else { module.start.wrapping_sub(own_start) };
        let image = Image { binary, bias };
        if same_build {
            return Ok(image);
        }
        if let Some(host) = &self.layout.host
            && module.program == 0
            && host.anchor != 0
            && (module.start..module.end).contains(&host.anchor)
            && !file.code().is_empty()
            && !anchors(file).contains(&host.anchor.wrapping_sub(bias))
        {
            return Err(OTHER_ADDRESSES);
        }
        let until = self.layout.unloading(module).unwrap_or(u64::MAX);
        let program = Some(module.program).filter(|&program| program != 0);
        let verdict =
            self.weigh(&image, program, |seen| (module.generation..until).contains(&seen));
        // A program's name is all that led to this file, so it must hold the samples.
        let is_whole_program = as_linked
            && program.is_some()
            && self.layout.modules_of(module.program).all(|other| other.path == module.path);
        if verdict.is_some_and(|of| of.is_refuted() || (is_whole_program && of.is_elsewhere())) {
            Err(OTHER_INSTRUCTIONS)
        } else {
            Ok(image)
        }
    }

    /// Whether the recorder of a machine has compared this very file with the machine's memory.
    fn was_found_by_its_code(&self, module: &Module, file: &File) -> bool {
        self.layout.is_of_machine() && module.modified == file.build.version.modified_nanos()
    }

    pub fn weigh(
        &self,
        image: &Image,
        program: Option<u64>,
        was_loaded: impl Fn(u64) -> bool,
    ) -> Option<Verdict> {
        let (evidence, Image { binary, bias }) = (self.layout.evidence.get(&program)?, image);
        let mut verdict = weigh(evidence, binary, *bias, &was_loaded);
        verdict.code = CodeChecks::of(evidence, self.layout.written, binary, *bias, was_loaded);
        Some(verdict)
    }
}

/// The first of `files` that `place` accepts, or else why the very first was refused.
pub fn first_match(
    files: Vec<Rc<File>>,
    place: impl Fn(&Rc<File>) -> Result<Image, &'static str>,
) -> Result<Image, WhyMissing> {
    let mut absence = None;
    for file in files {
        // Nothing can refute a debug file, so it does not stand in for a binary that was refuted.
        if absence.is_some() && file.code().is_empty() && file.build_id.is_empty() {
            break;
        }
        match place(&file) {
            Ok(image) => return Ok(image),
            Err(reason) => {
                absence.get_or_insert(WhyMissing::Wrong { path: file.path.clone(), reason })
            }
        };
    }
    Err(absence.unwrap_or(NOT_FOUND))
}

/// Whether a build id proves that `file` is the one. False when the dump has none.
fn compare_ids(wanted: &[u8], file: &File) -> Result<bool, &'static str> {
    match wanted {
        [] => Ok(false),
        _ if wanted == file.build_id => Ok(true),
        _ => Err(OTHER_BUILD_ID),
    }
}

/// Whether its checksum proves that `file` has the code of `module`. False when either has none.
fn compare_code(module: &Module, file: &Rc<File>) -> Result<bool, &'static str> {
    match (module.code_checksum != 0).then(|| file.code_checksum()).flatten() {
        None => Ok(false),
        Some(found) if u64::from(found) == module.code_checksum => Ok(true),
        Some(_) => Err(OTHER_CODE),
    }
}

/// Where the file loads a copy of the anchor.
fn anchors(file: &File) -> Vec<u64> {
    match &file.object {
        // Most files of a folder have none, and are not worth a copy of their data.
        Some(_) if file.build.extent() == Some(Extent::Code) => {
            let in_file = |file: &mut fs::File| {
                Ok(object::File::parse(&ReadCache::new(file)).map(|object| anchors_in(&object)))
            };
            file.build.peek(in_file).ok().and_then(Result::ok).unwrap_or_default()
        }
        object => object.iter().flat_map(anchors_in).collect(),
    }
}

fn anchors_in<'a>(object: &object::File<'a, impl ReadRef<'a>>) -> Vec<u64> {
    let mut addresses = Vec::new();
    for segment in object.segments() {
        let offsets = memchr::memmem::find_iter(segment.data().unwrap_or_default(), &ANCHOR);
        addresses.extend(offsets.map(|offset| segment.address().wrapping_add(offset as u64)));
    }
    addresses
}
