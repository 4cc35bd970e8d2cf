//! Gives the unwinder a program and one of its stops.

use std::ops::Range;
use std::path::Path;

use tickprof_cli::symbols::Executable;
use tickprof_unwind::code::Text;
use tickprof_unwind::{Code, Entry, Frame, Memory, Place, Reading, Region, Rule, Step, Unwinder};

use crate::Stop;

pub struct Unwound {
    file: Executable,
    /// Whether functions are read whole, as the recorder does. A profiled program does without.
    pub reads_functions: bool,
}

impl Unwound {
    pub fn of(path: &Path) -> Self {
        Self { file: Executable::all(&[path.into()]).unwrap().remove(0), reads_functions: true }
    }

    pub fn function_at(&self, address: u64) -> &str {
        let mut symbols = self.file.binary().symbols();
        symbols.find(|(range, _)| range.contains(&address)).map_or("", |(_, name)| name)
    }

    /// The frame pointer of the instruction set at `address`.
    pub(crate) fn fp_at(&self, address: u64) -> Option<u8> {
        Some(self.file.binary().text_at(0)?.arch_at(address)?.fp)
    }

    /// The return addresses, leaf first, as far as they are found.
    pub fn callers(&self, stop: &Stop) -> Vec<u64> {
        let arch = self.file.arch().unwrap();
        let mut frame = Frame::new(arch, Place::Before(stop.pc));
        frame.set(arch.sp, Some(stop.sp));
        // An Arm binary's own is that of Arm code.
        arch.other_fp.inspect(|_| frame.set(arch.fp, Some(stop.other_fp)));
        frame.set(arch.other_fp.unwrap_or(arch.fp), Some(stop.fp));
        frame.set(arch.return_address, Some(stop.link).filter(|_| arch.has_link));
        let stack = (stop.sp, &stop.stack[..]);
        let mut unwinder = Unwinder { code: self, stack: &stack, cut_copy: None };
        let frames = std::iter::successors(Some(frame), |frame| unwinder.caller_of(frame).ok());
        let mut places = Vec::from_iter(frames.skip(1).take(100).map(|frame| frame.place));
        // Without functions, junk beyond the root is only seen afterwards.
        while !self.reads_functions && places.last().is_some_and(|&of| !unwinder.can_return_to(of))
        {
            places.pop();
        }
        places.into_iter().map(Place::pc).collect()
    }
}

impl Code for &Unwound {
    type Memory = Vec<Region<'static>>;

    fn text(&self) -> Text<Self::Memory> {
        self.file.binary().text_at(0).unwrap()
    }

    fn holds(&mut self, address: u64) -> bool {
        self.file.has_code_at(address)
    }

    fn file_at(&mut self, address: u64) -> Option<u64> {
        self.holds(address).then_some(0)
    }

    fn function(&mut self, address: u64) -> Option<Range<u64>> {
        self.file.binary().function_at(address)
    }

    fn rule(&mut self, place: Place) -> Rule {
        self.file.binary().rule(place)
    }

    fn follow(&mut self, entry: Entry, frame: &Frame, stack: &dyn Memory) -> Step {
        self.file.binary().follow(entry, 0, frame, stack)
    }

    fn without_signature(&mut self, address: u64) -> u64 {
        address
    }

    fn reading(&mut self, place: Place) -> Option<Reading> {
        let (binary, address) = (self.file.binary(), place.instruction());
        (self.reads_functions && self.holds(address)).then(|| Reading {
            facts: binary.facts(address),
            bias: 0,
            rule: binary.rule_by_code(place),
        })
    }

    fn is_called(&mut self, address: u64) -> bool {
        self.file.binary().is_called(address)
    }
}
