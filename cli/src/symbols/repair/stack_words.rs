//! Unwinds the words that a kernel has kept of a stack without frame pointers.

use std::cell::Cell;

use foldhash::HashMap;
use tickprof::format::{Flags, KeptWords, Marker};
use tickprof_unwind::arch::arm;
use tickprof_unwind::code::Text;
use tickprof_unwind::{
    Arch, Code, Entry, Frame, Memory, Place, Reading, Region, Rule, Stop, Unwinder,
};

use super::Step;
use crate::model::stack::{ENDINGS, RawStack};
use crate::symbols::matching::Image;

/// Remembers what the tables and the instructions say, by a region and a place in it.
#[derive(Default)]
pub struct WordUnwinder(HashMap<(usize, Place), (Rule, Rule)>);

impl WordUnwinder {
    /// Adds the steps of `stack`, and returns why it did not reach its root. `image_at` gives the
    /// binary at an address, with the number of its region.
    pub fn unwind<'a>(
        &mut self,
        stack: &RawStack<'_>,
        arch: Option<&'static Arch>,
        image_at: impl Fn(u64) -> Option<(usize, &'a Image)>,
        steps: &mut Vec<Step>,
    ) -> Flags {
        steps.push(Step::Pc(stack.pc));
        let (Some(arch), Some((_, image))) = (arch, image_at(stack.pc)) else {
            return Flags::BROKEN;
        };
        let cut = stack.flags & ENDINGS;
        let kept = KeptWords::unpack(stack.callers, arch.word);
        let words = Words { kept, is_whole: cut.is_empty(), has_run_out: Cell::new(false) };
        let mut frame = first_frame(stack, &words.kept, arch, image);
        let code = Images { known: self, image_at, image, arch };
        let mut unwinder = Unwinder { code, stack: &words, cut_copy: None };
        // Each caller but the first has a word of its own.
        for _ in 0..=stack.callers.len() {
            words.has_run_out.set(false);
            frame = match unwinder.caller_of(&frame) {
                Ok(caller) => caller,
                Err(Stop::Root) => return Flags::empty(),
                Err(_) if !cut.is_empty() && words.has_run_out.get() => return cut,
                Err(_) => break,
            };
            let Some((_, image)) = (unwinder.code.image_at)(frame.place.instruction()) else {
                break;
            };
            unwinder.code.image = image;
            match frame.place {
                Place::Before(pc) => steps.extend([Step::Marked(Marker::Trap), Step::Pc(pc)]),
                Place::Returning(address) => steps.push(Step::Return(address)),
            }
        }
        Flags::BROKEN
    }
}

fn first_frame(
    stack: &RawStack<'_>,
    kept: &KeptWords,
    arch: &'static Arch,
    image: &Image,
) -> Frame {
    // Arm and Thumb code keep their frames in different registers.
    let text = image.binary.text.as_ref().filter(|_| arch.name == arm::ARM.name);
    let arch =
        text.and_then(|text| text.arch_at(stack.pc.wrapping_sub(image.bias))).unwrap_or(arch);
    let mut frame = Frame::new(arch, Place::Before(stack.pc));
    frame.set(arch.sp, Some(KeptWords::SP - kept.misalignment));
    frame.set(arch.fp, kept.fp);
    frame.set(arch.return_address, kept.link.or(Some(stack.link).filter(|&link| link != 0)));
    if kept.process_sp.is_some() {
        frame.set(arm::PROCESS_SP, kept.process_sp);
    }
    frame
}

/// A stack in which the words that were dropped cannot be read.
struct Words {
    kept: KeptWords,
    /// Whether it was looked at up to its top.
    is_whole: bool,
    /// Whether a word was wanted that lies above all those that were kept.
    has_run_out: Cell<bool>,
}

impl Memory for Words {
    fn read(&self, address: u64, buffer: &mut [u8]) -> usize {
        let value = match self.kept.words.binary_search_by_key(&address, |word| word.0) {
            Ok(index) => self.kept.words[index].1,
            // Above the last word that can be a caller, a whole stack has only its root.
            Err(_) if self.is_whole && address > self.kept.last_code.max(KeptWords::SP - 1) => 0,
            Err(next) => {
                self.has_run_out.set(self.has_run_out.get() || next == self.kept.words.len());
                return 0;
            }
        };
        (0, &value.to_le_bytes()[..]).read(0, buffer)
    }
}

/// The binaries of a dump, as seen from the frame that is being left, which is in `image`.
struct Images<'a, 'b, F> {
    known: &'a mut WordUnwinder,
    image_at: F,
    image: &'b Image,
    arch: &'static Arch,
}

impl<'b, F: Fn(u64) -> Option<(usize, &'b Image)>> Images<'_, 'b, F> {
    fn rules(&mut self, place: Place) -> Option<(&'b Image, (Rule, Rule))> {
        let (region, image) = (self.image_at)(place.instruction())?;
        let place = place.less(image.bias);
        let read = || (image.binary.rule(place), image.binary.rule_by_code(place));
        Some((image, *self.known.0.entry((region, place)).or_insert_with(read)))
    }
}

impl<'b, F: Fn(u64) -> Option<(usize, &'b Image)>> Code for Images<'_, 'b, F> {
    type Memory = Vec<Region<'static>>;

    fn text(&self) -> Text<Self::Memory> {
        let text = self.image.binary.text_at(self.image.bias);
        text.unwrap_or_else(|| Text::new(self.arch, Vec::new()))
    }

    fn holds(&mut self, address: u64) -> bool {
        self.file_at(address).is_some()
    }

    fn file_at(&mut self, address: u64) -> Option<u64> {
        Some((self.image_at)(address)?.0 as u64)
    }

    fn rule(&mut self, place: Place) -> Rule {
        self.rules(place).map_or(Rule::Missing, |(_, (by_tables, _))| by_tables)
    }

    fn follow(&mut self, entry: Entry, frame: &Frame, stack: &dyn Memory) -> tickprof_unwind::Step {
        self.image.binary.follow(entry, self.image.bias, frame, stack)
    }

    fn without_signature(&mut self, address: u64) -> u64 {
        address
    }

    fn reading(&mut self, place: Place) -> Option<Reading> {
        let (Image { binary, bias }, (_, rule)) = self.rules(place)?;
        Some(Reading { facts: binary.facts(place.less(*bias).instruction()), bias: *bias, rule })
    }

    fn is_called(&mut self, address: u64) -> bool {
        self.image.binary.is_called(address.wrapping_sub(self.image.bias))
    }
}
