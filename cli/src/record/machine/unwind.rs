//! Walking the stack of a stopped CPU.

use std::cell::Cell;
use std::ops::Range;

use foldhash::HashMap;
use tickprof::format::{Flags, Marker, USER_ENTRY};
use tickprof::{FramePointers, Remote};
use tickprof_unwind::arch::{Cpu, Privilege};
use tickprof_unwind::code::{Control, Target, Text};
use tickprof_unwind::trap::{End, Kind, Space, Traps, Walk};
use tickprof_unwind::{Code, Entry, Frame, Memory, Place, Reading, Region, Rule, Step, Unwinder};

use super::locate::{Locator, Placement};
use super::memory::GuestMemory;
use super::owners::{Base, Function};
use super::ram::PAGE;
use crate::Set;
use crate::model::architecture;
use crate::symbols::Binary;

/// The most frames in a stack, the PC included.
pub const DEPTH: usize = 256;
/// The most that a trap adds to the callers: its marker, and the start of a program's stack.
const LONGEST_TRAP: usize = 4;
/// The largest frame that a frame pointer in unknown code is believed to cross.
const LARGEST_FRAME: u64 = 1 << 20;

#[derive(Default)]
pub struct Stack {
    /// As a dump has them: innermost first, with a marker for each trap.
    pub callers: Vec<u64>,
    pub link: u64,
    /// How the walk went and ended.
    pub flags: Flags,
    /// The binaries that it is in, from the innermost: outside user mode, and in it.
    pub placements: [Set<Placement>; 2],
    pub base: Base,
}

impl Stack {
    /// One that has its PC alone.
    fn cut() -> Self {
        Self { flags: Flags::BROKEN, ..Self::default() }
    }

    /// The file of the program that it stands on. A library's callers are its program's.
    pub fn program(&self) -> Option<usize> {
        self.placements[1].last().map(|placement| placement.file)
    }

    /// The file whose call the code at the PC answers, as firmware.
    pub fn caller_of_firmware(&self) -> Option<usize> {
        let is_called: bool = self.callers.first() == Some(&Marker::FirmwareCall.as_caller());
        self.placements[0].last().filter(|_| is_called).map(|placement| placement.file)
    }

    fn add_trap(&mut self, kind: Kind) {
        let marker = match kind {
            Kind::SystemCall => Marker::SystemCall,
            Kind::FirmwareCall => Marker::FirmwareCall,
            Kind::Fault => Marker::Fault,
            Kind::Interrupt => Marker::Interrupt,
            Kind::Unknown => Marker::Trap,
        };
        self.callers.push(marker.as_caller());
    }
}

/// Remembers what the tables and the instructions say, by a file and a place in it.
type Rules = HashMap<(usize, Place), (Rule, Rule)>;

#[derive(Default)]
pub struct GuestUnwinder {
    rules: Rules,
    traps: Traps,
    /// The user programs that stacks have been in.
    programs: Set<Placement>,
}

impl GuestUnwinder {
    /// `placement` is that of the code at the PC, if it is known.
    pub fn walk(
        &mut self,
        locator: &mut Locator,
        memory: &GuestMemory<'_>,
        cpu: &Cpu,
        placement: Option<Placement>,
    ) -> Stack {
        let is_user = cpu.privilege == Privilege::User;
        let walk = self.traps.start(cpu);
        let suits_file = |walk: &Walk| placement.is_none_or(|of| suits(locator, of, walk));
        let Some(mut walk) = walk.filter(suits_file) else {
            let mut stack = Stack::cut();
            // A kernel's first instructions run in a narrower mode, and have no callers.
            stack.flags.set(Flags::BROKEN, is_user || placement.is_none());
            stack.placements[usize::from(is_user)].extend(placement);
            return stack;
        };
        let frame = *walk.frame();
        let base = if is_user { program_at(memory, &frame) } else { Base::Unknown };
        let mut stack = Stack { base, ..Stack::default() };
        let out_of_firmware = || {
            let is_firmware = cpu.privilege == Privilege::Machine && !locator.files.is_empty();
            stack.add_trap(is_firmware.then(|| self.traps.leave_firmware(memory, &mut walk))??);
            add_interrupted(&mut stack, locator, memory, &walk)
        };
        let Some(placement) = placement.or_else(out_of_firmware) else {
            cpu.system.inspect(|system| memory.use_tables(system.tables()));
            return Stack { base, ..unknown_code(locator, memory, is_user, &frame) };
        };
        let (is_user, callee) = (walk.privilege == Privilege::User, *walk.frame());
        let code = Binaries { rules: &mut self.rules, locator, memory, is_user, placement, callee };
        let unwinder = Unwinder { code, stack: memory, cut_copy: None };
        stack.flags = known_code(&mut stack, &mut self.traps, unwinder, walk);
        self.programs.extend(&stack.placements[1]);
        self.add_departed_program(&mut stack, locator, memory);
        stack
    }

    /// An `exec`, an `exit` or a switch of tasks takes a caller's memory away. That is the one program seen so far which
    /// has such a call at that address, if just one has.
    fn add_departed_program(&self, stack: &mut Stack, locator: &Locator, memory: &GuestMemory<'_>) {
        let [.., marker, USER_ENTRY, pc, 0] = stack.callers[..] else { return };
        let may_be_call: bool =
            matches!(Marker::of(marker), Some(Marker::SystemCall | Marker::Trap));
        if !may_be_call || !stack.placements[1].is_empty() || memory.read(pc, &mut [0]) == 1 {
            return;
        }
        let has_call = |of: &&Placement| {
            locator.files[of.file].binary().follows_system_call(pc.wrapping_sub(of.bias))
        };
        if let [&only] = Vec::from_iter(self.programs.iter().filter(has_call))[..] {
            stack.placements[1].insert(only);
            stack.base = Base::Unknown;
        }
    }
}

fn suits(locator: &Locator, placement: Placement, walk: &Walk) -> bool {
    locator.files[placement.file].arch() == Some(walk.frame().arch)
}

fn program_at(memory: &GuestMemory<'_>, frame: &Frame) -> Base {
    Base::Program { space: memory.space.borrow_mut().identity(frame.sp()) }
}

/// Adds the frame that a trap has interrupted, and gives where its code is. An address that is in no
/// binary stays only if it is a program's, which the trap itself has proved.
fn add_interrupted(
    stack: &mut Stack,
    locator: &mut Locator,
    memory: &GuestMemory<'_>,
    walk: &Walk,
) -> Option<Placement> {
    let (pc, is_user) = (walk.frame().place.pc(), walk.privilege == Privilege::User);
    let placement = locator.locate(memory, pc, is_user).placement();
    let placement = placement.filter(|&of| suits(locator, of, walk));
    if is_user {
        stack.base = program_at(memory, walk.frame());
        stack.callers.extend([USER_ENTRY, pc, 0]);
    } else if placement.is_some() {
        stack.callers.push(pc);
    }
    placement
}

/// Adds the callers of the frame that `walk` has reached, and gives the flag of how they end.
fn known_code(
    stack: &mut Stack,
    traps: &mut Traps,
    mut unwinder: Unwinder<'_, Binaries<'_, '_>>,
    mut walk: Walk,
) -> Flags {
    let memory = unwinder.code.memory;
    // The outermost frames that are on one stack, the root first.
    let mut outermost = [None; 3];
    loop {
        let Binaries { placement, is_user, callee, .. } = unwinder.code;
        stack.placements[usize::from(is_user)].insert(placement);
        outermost = [Some((placement, callee.place)), outermost[0], outermost[1]];
        let step = traps.step(&mut unwinder, memory, &mut walk);
        let room = match step {
            Err(End::Root | End::Broken) => 0,
            Ok(Some(_)) => LONGEST_TRAP,
            Ok(None) | Err(_) => 1,
        };
        if stack.callers.len() + room >= DEPTH {
            return Flags::TRUNCATED;
        }
        let (code, frame) = (&mut unwinder.code, *walk.frame());
        let next = match step {
            Ok(None) => {
                let address = frame.place.instruction();
                // A reader takes each for a return address, and names the byte before it.
                code.placement_of(address).inspect(|_| stack.callers.push(address.wrapping_add(1)))
            }
            Ok(Some(kind)) => {
                outermost = [None; 3];
                stack.add_trap(kind);
                add_interrupted(stack, code.locator, memory, &walk)
            }
            Err(End::Trap(kind)) => {
                stack.add_trap(kind);
                None
            }
            Err(End::Broken) => None,
            Err(end @ (End::Root | End::Switched)) => {
                stack
                    .callers
                    .extend((end == End::Switched).then(|| Marker::StackSwitch.as_caller()));
                if !is_user {
                    stack.base = code.kernel_thread(frame.sp(), outermost).unwrap_or_default();
                }
                return Flags::empty();
            }
        };
        let Some(next) = next else { return Flags::BROKEN };
        (code.placement, code.callee, code.is_user) =
            (next, frame, walk.privilege == Privilege::User);
    }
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
    let mut placements: [Set<Placement>; 2] = Default::default();
    placements[usize::from(is_user)].extend(callers.iter().filter_map(locate));
    // A binary that spans the PC would lend its names to code that is not its own.
    let spans_pc =
        |of: &Placement| locator.files[of.file].extent().contains(&pc.wrapping_sub(of.bias));
    match placements.iter().flatten().any(spans_pc) {
        true => Stack::cut(),
        false => Stack { callers, link, flags, placements, base: Base::Unknown },
    }
}

/// The binaries in a CPU's memory, as seen from the frame that is being left.
struct Binaries<'a, 'b> {
    rules: &'a mut Rules,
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
        *self.rules.entry((placement.file, place)).or_insert_with(read)
    }

    /// The thread whose root has `sp`. Its entry is the first function past the assembly that it starts
    /// in, and past one that only calls it through a pointer.
    fn kernel_thread(
        &mut self,
        sp: u64,
        outermost: [Option<(Placement, Place)>; 3],
    ) -> Option<Base> {
        let (root, mut index) = (outermost[0]?, 0);
        let is_assembly = matches!(self.rules(root.0, root.1).0, Rule::Missing | Rule::Root);
        let facts = |(of, place): (Placement, Place)| {
            self.binary(of).facts(place.less(of.bias).instruction())
        };
        let function = |frame: (Placement, Place)| -> Option<Function> {
            Some((frame.0, facts(frame).function_start?))
        };
        let is_direct = |frame| matches!(facts(frame).ends_call, Some(Target::Address(_)));
        index += usize::from(is_assembly && outermost[1].is_some());
        index += usize::from(!is_direct(outermost[index]?) && outermost[index + 1].is_some());
        Some(Base::Kernel { sp, root: function(root)?, entry: function(outermost[index]?)? })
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

    fn function(&mut self, address: u64) -> Option<Range<u64>> {
        let Placement { bias, .. } = self.placement;
        let function = self.binary(self.placement).function_at(address.wrapping_sub(bias))?;
        Some(function.start.wrapping_add(bias)..function.end.wrapping_add(bias))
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

    fn has_patched_call(&mut self, address: u64) -> bool {
        let Some(placement) = self.placement_of(address.wrapping_sub(1)).filter(|_| !self.is_user)
        else {
            return false;
        };
        let binary = self.binary(placement);
        let start =
            binary.facts(address.wrapping_sub(placement.bias).wrapping_sub(1)).instruction_start;
        let calls = |(start, text): (u64, Text<Self::Memory>)| {
            let Control::Call(in_file) = text.decode(start.wrapping_add(placement.bias))?.control
            else {
                return None;
            };
            Some(Text::new(text.arch, self.memory).call_before(address)? != in_file)
        };
        start.zip(binary.text_at(placement.bias)).and_then(calls) == Some(true)
    }

    fn is_called(&mut self, address: u64) -> bool {
        self.binary(self.placement).is_called(address.wrapping_sub(self.placement.bias))
    }
}
