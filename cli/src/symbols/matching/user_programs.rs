//! Finding the binaries of a kernel's user programs, which often all load at one address.

use std::rc::Rc;

use super::library::drop_copies;
use super::match_by_samples::{Fit, Verdict, fit};
use super::matcher::{Image, Matcher, NOT_FOUND, OTHER_INSTRUCTIONS, WhyMissing, first_match};
use crate::model::layout::{Module, file_name};
use crate::model::stack::RawStack;
use crate::model::warning::WhyUnnamed;
use crate::symbols::binary::{File, Form};

/// A name of this length or more may have been cut to fit a kernel's table.
const MAY_BE_CUT: usize = 7;

impl Matcher<'_> {
    /// The binary of a program that the kernel gave a name and no build id. `files` have that name.
    pub fn named_program(
        &self,
        module: &Module,
        mut files: Vec<Rc<File>>,
    ) -> Result<Image, WhyMissing> {
        let name = file_name(&module.path);
        let mut alike = Vec::from_iter(self.untied().filter(|file| resembles(&file.name(), name)));
        alike.sort_by_key(|file| file.name().len());
        files.extend(alike);
        files.retain(|file| self.could_run(file));
        let place = |file: &Rc<File>| self.as_module(file, module);
        match first_match(files, place) {
            Err(NOT_FOUND) => self.recognize(module.program, |file| place(file).ok()),
            found => found,
        }
    }

    /// The binary of a user program that the dump has no module record for.
    pub fn program(&self, program: u64, host: Option<&Image>) -> Result<Image, WhyMissing> {
        let fits = |image: &Image| self.weigh(image, Some(program), |_| true);
        let as_linked = |file: &Rc<File>| {
            let image = Image { binary: self.library.load(file), bias: 0 };
            let refuted = fits(&image).is_some_and(|verdict| verdict.is_refuted());
            if refuted { Err(OTHER_INSTRUCTIONS) } else { Ok(image) }
        };
        // Young kernels run parts of their own image in user mode.
        let inside_host = || {
            let suits = |verdict: Verdict| verdict.has_samples() && !verdict.is_refuted();
            host.filter(|host| fits(host).is_some_and(suits)).cloned()
        };
        match first_match(self.tied_to(program).collect(), as_linked) {
            Err(NOT_FOUND) => (self.recognize(program, |file| as_linked(file).ok()))
                .or_else(|absence| inside_host().ok_or(absence)),
            found => found,
        }
    }

    /// The one file that `program`'s samples fit. Programs may share addresses, so with more than
    /// one about, the samples must prove it.
    fn recognize(
        &self,
        program: u64,
        place: impl Fn(&Rc<File>) -> Option<Image>,
    ) -> Result<Image, WhyMissing> {
        let files = self.possible_programs();
        let weighed = |image: Image| Some((self.weigh(&image, Some(program), |_| true)?, image));
        let mut fitting = Vec::from_iter(files.iter().filter_map(place).filter_map(weighed));
        fitting.retain(|(verdict, _)| verdict.has_samples() && !verdict.is_elsewhere());
        let is_alone = self.layout.evidence.keys().flatten().count() == 1
            && matches!(&fitting[..], [(_, only)] if !self.library.is_nearby(&only.binary.file));
        if fitting.iter().any(|(verdict, _)| verdict.is_confirmed()) {
            fitting.retain(|(verdict, _)| verdict.is_confirmed());
        }
        Err(WhyMissing::Unnamed(match &fitting[..] {
            [(verdict, image)] if is_alone || verdict.is_confirmed() => return Ok(image.clone()),
            [] if files.is_empty() => WhyUnnamed::NotFound,
            [] => WhyUnnamed::NoneFits(files.len()),
            _ => WhyUnnamed::Unproven(
                fitting.iter().map(|of| of.1.binary.file.name().into()).collect(),
            ),
        }))
    }

    /// The files that some of a program's `stacks` prove to have run. There are several where the
    /// kernel gives all programs one number, or numbers processes, which outlive an `exec`.
    pub fn proven_by(&self, stacks: &[RawStack<'_>]) -> Vec<Image> {
        let holds_any = |file: &&Rc<File>| {
            let holds = |&(start, code): &(u64, &[u8])| {
                stacks.iter().any(|stack| stack.pc.wrapping_sub(start) < code.len() as u64)
            };
            file.code().iter().any(holds)
        };
        let files = self.possible_programs();
        let binaries =
            Vec::from_iter(files.iter().filter(holds_any).map(|of| self.library.load(of)));
        let mut is_proven = vec![false; binaries.len()];
        for stack in stacks {
            let mut proven =
                (0..binaries.len()).filter(|&at| fit(&binaries[at], stack) == Fit::Proven);
            if let (Some(only), None) = (proven.next(), proven.next()) {
                is_proven[only] = true;
            }
        }
        let proven = binaries.into_iter().zip(is_proven).filter(|(_, is_proven)| *is_proven);
        proven.map(|(binary, _)| Image { binary, bias: 0 }).collect()
    }

    /// The files that the user tied to `program`, by its number or its name.
    pub fn tied_to(&self, program: u64) -> impl Iterator<Item = Rc<File>> {
        let name = self.layout.program_name(program);
        let is_it = move |tie: &str| tie.parse() == Ok(program) || Some(tie) == name;
        let tied =
            self.library.given.iter().filter(move |of| of.program.as_deref().is_some_and(is_it));
        tied.map(|given| given.file.clone())
    }

    fn untied(&self) -> impl Iterator<Item = Rc<File>> {
        let searched = self.library.searched().into_iter();
        self.library.untied().chain(searched.filter(|file| file.form == Form::Linked))
    }

    /// Without the kernel.
    fn possible_programs(&self) -> &[Rc<File>] {
        self.programs.get_or_init(|| {
            let kernel = self.layout.host.as_ref().and_then(|host| self.host(host).ok());
            let kernel = kernel.map(|image| image.binary.file.code()).unwrap_or_default();
            let mut files = Vec::from_iter(self.untied().filter(|file| self.could_run(file)));
            files.retain(|file| file.code() != kernel);
            drop_copies(&mut files);
            files.sort_by(|a, b| a.path.cmp(&b.path));
            files
        })
    }
}

/// Whether a file called `file` may hold the program that a kernel calls `name`. Builds mark their
/// files with an ending or an underscore, and some file systems know capitals only.
fn resembles(file: &str, name: &str) -> bool {
    let plain = |text: &str| {
        let text = text.trim_start_matches('_');
        text.split_once('.').map_or(text, |(stem, _)| stem).to_lowercase()
    };
    let (file, name) = (plain(file), plain(name));
    !name.is_empty() && (file == name || (name.len() >= MAY_BE_CUT && file.starts_with(&name)))
}
