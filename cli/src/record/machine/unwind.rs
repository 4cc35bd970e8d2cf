//! Walking the stack of a stopped CPU.

use std::cell::Cell;

use foldhash::HashMap;
use tickprof::format::Flags;
use tickprof::{FramePointers, Remote};
use tickprof_unwind::arch::{Cpu, Privilege};
use tickprof_unwind::code::Text;
use tickprof_unwind::{
    Code, Entry, Frame, Memory, Place, Reading, Region, Rule, Step, Stop, Unwinder,
};

use super::locate::{Locator, Placement};
use super::memory::GuestMemory;
use super::ram::PAGE;
use crate::Set;
use crate::model::architecture;
use crate::symbols::Binary;

/// The most frames in a stack, the PC included.
pub const DEPTH: usize = 256;
/// The largest frame that a frame pointer in unknown code is believed to cross.
const LARGEST_FRAME: u64 = 1 << 20;

#[derive(Default)]
pub struct Stack {
    /// Return addresses, innermost first.
    pub callers: Vec<u64>,
    pub link: u64,
    /// How the walk went and ended.
    pub flags: Flags,
    /// The binaries that it is in, from the innermost.
    pub placements: Set<Placement>,
}

impl Stack {
    /// One that has its PC alone.
    pub fn cut(placement: Option<Placement>) -> Self {
        Self { flags: Flags::BROKEN, placements: Set::from_iter(placement), ..Self::default() }
    }
}

/// Remembers what the tables and the instructions say, by a file and a place in it.
#[derive(Default)]
pub struct GuestUnwinder(HashMap<(usize, Place), (Rule, Rule)>);

impl GuestUnwinder {
    /// `placement` is that of the code at the PC, if it is known.
    pub fn walk(
        &mut self,
        locator: &mut Locator,
        memory: &GuestMemory<'_>,
        cpu: &Cpu,
        placement: Option<Placement>,
    ) -> Stack {
        let suits_file = |frame: &Frame| {
            placement.is_none_or(|of| locator.files[of.file].arch() == Some(frame.arch))
        };
        let Some(frame) = cpu.frame.filter(suits_file) else {
            // A kernel's first instructions run in a narrower mode, and have no callers.
            let is_boot = cpu.privilege != Privilege::User && placement.is_some();
            let flags = if is_boot { Flags::empty() } else { Flags::BROKEN };
            return Stack { flags, ..Stack::cut(placement) };
        };
        let is_user = cpu.privilege == Privilege::User;
        let Some(placement) = placement else {
            return unknown_code(locator, memory, is_user, &frame);
        };
        let code = Binaries { known: self, locator, memory, is_user, placement, callee: frame };
        known_code(Unwinder { code, stack: memory, cut_copy: None })
    }
}

fn known_code(mut unwinder: Unwinder<'_, Binaries<'_, '_>>) -> Stack {
    let (mut stack, mut frame) = (Stack::default(), unwinder.code.callee);
    stack.flags = loop {
        stack.placements.insert(unwinder.code.placement);
        frame = match unwinder.caller_of(&frame) {
            Ok(_) if stack.callers.len() + 1 == DEPTH => break Flags::TRUNCATED,
            Ok(caller) => caller,
            Err(Stop::Root) => break Flags::empty(),
            Err(_) => break Flags::BROKEN,
        };
        let (code, address) = (&mut unwinder.code, frame.place.instruction());
        let Some(placement) = code.placement_of(address) else { break Flags::BROKEN };
        (code.placement, code.callee) = (placement, frame);
        // A reader takes each for a return address, and names the byte before it.
        stack.callers.push(address.wrapping_add(1));
    };
    stack
}

/// By a kernel's own walker. The command repairs such a stack if it is given the binary later.
fn unknown_code(
    locator: &mut Locator,
    memory: &GuestMemory<'_>,
    is_user: bool,
    frame: &Frame,
) -> Stack {
    let (arch, pc, last) = (frame.arch, frame.place.pc(), Cell::new(frame.sp()));
    let read = |address: usize| {
        let address = Some(address as u64).filter(|at| at.abs_diff(last.get()) < LARGEST_FRAME)?;
        last.set(address);
        Some(memory.word(address, arch.word)? as usize)
    };
    let (fp, link) = (frame.get(arch.fp).unwrap_or(0), frame.link().unwrap_or(0));
    let walker = FramePointers::new(frame.sp() as usize, fp as usize, read).link(link as usize);
    let walker = walker.of_architecture(architecture::in_dump(arch));
    let (callers, link, flags) = Remote::walk::<{ DEPTH - 1 }>(pc, walker);
    let locate = |&address: &u64| locator.locate(memory, address - 1, is_user).placement();
    let stack =
        Stack { placements: callers.iter().filter_map(locate).collect(), callers, link, flags };
    // A binary that spans the PC would lend its names to code that is not its own.
    let spans_pc =
        |of: &Placement| locator.files[of.file].extent().contains(&pc.wrapping_sub(of.bias));
    if stack.placements.iter().any(spans_pc) { Stack::cut(None) } else { stack }
}

/// The binaries in a CPU's memory, as seen from the frame that is being left.
struct Binaries<'a, 'b> {
    known: &'a mut GuestUnwinder,
    locator: &'a mut Locator,
    memory: &'a GuestMemory<'b>,
    is_user: bool,
    /// That frame, and where its code is.
    callee: Frame,
    placement: Placement,
}

impl Binaries<'_, '_> {
    fn placement_of(&mut self, address: u64) -> Option<Placement> {
        let (locator, placement) = (&mut *self.locator, self.placement);
        let callee = self.callee.place.instruction();
        if address != callee && !(self.is_user && locator.holds(placement, address)) {
            return locator.locate(self.memory, address, self.is_user).placement();
        }
        // A program that was not given may share its library's page with one that was.
        let is_same_page = (address ^ callee) < PAGE;
        (is_same_page || locator.is_loaded(self.memory, placement, address)).then_some(placement)
    }

    fn binary(&self, placement: Placement) -> &Binary {
        self.locator.files[placement.file].binary()
    }

    fn rules(&mut self, placement: Placement, place: Place) -> (Rule, Rule) {
        let (binary, place) =
            (self.locator.files[placement.file].binary(), place.less(placement.bias));
        let read = || (binary.rule(place), binary.rule_by_code(place));
        *self.known.0.entry((placement.file, place)).or_insert_with(read)
    }
}

impl Code for Binaries<'_, '_> {
    type Memory = Vec<Region<'static>>;

    fn text(&self) -> Text<Self::Memory> {
        let text = self.binary(self.placement).text_at(self.placement.bias);
        text.unwrap_or_else(|| Text::new(self.callee.arch, Vec::new()))
    }

    fn holds(&mut self, address: u64) -> bool {
        self.locator.holds(self.placement, address)
    }

    fn file_at(&mut self, address: u64) -> Option<u64> {
        Some(self.placement_of(address)?.file as u64)
    }

    fn rule(&mut self, place: Place) -> Rule {
        self.placement_of(place.instruction()).map_or(Rule::Missing, |of| self.rules(of, place).0)
    }

    fn follow(&mut self, entry: Entry, frame: &Frame, stack: &dyn Memory) -> Step {
        self.binary(self.placement).follow(entry, self.placement.bias, frame, stack)
    }

    /// How many bits a signature has is not known, but a caller is seldom far away.
    fn without_signature(&mut self, address: u64) -> u64 {
        const LOW: u64 = u32::MAX as u64;
        let unsigned = self.callee.place.pc() & !LOW | address & LOW;
        let is_signed = self.callee.arch.signs_addresses && (address ^ unsigned) >> 48 != 0;
        if is_signed && self.holds(unsigned) { unsigned } else { address }
    }

    fn reading(&mut self, place: Place) -> Option<Reading> {
        let placement = self.placement_of(place.instruction())?;
        let facts = self.binary(placement).facts(place.less(placement.bias).instruction());
        Some(Reading { facts, bias: placement.bias, rule: self.rules(placement, place).1 })
    }

    fn is_called(&mut self, address: u64) -> bool {
        self.binary(self.placement).is_called(address.wrapping_sub(self.placement.bias))
    }
}
