//! One step of a whole machine's stack: to a caller, or through a trap.

use std::collections::BTreeMap;

use super::cross::{Interrupted, Level, Trap};
use super::entries::Entries;
use super::graph::Source;
use super::model::{Kind, Space, System};
use crate::arch::{Cpu, Privilege};
use crate::code::{Control, Facts, Marks, Target};
use crate::{Code, Frame, Place, Rule, Stop, Unwinder};

/// The vectors are read again after so many stacks, since a kernel fills them in as it boots.
const VECTOR_PERIOD: u64 = 32;
/// How many tables of vectors are remembered.
const MOST_TABLES: usize = 4;
/// Code is read again after twice as many stacks each time, from the first of these up to the second.
/// It may have been a boot loader's, or have been patched.
const CODE_PERIODS: [u64; 2] = [256, 4096];

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    Root,
    /// A function has come from another stack, and there is no way back to that.
    Switched,
    /// What the trap has interrupted cannot be proved.
    Trap(Kind),
    Broken,
}

/// A stack, as far as it has been walked.
pub struct Walk {
    /// Those since the last trap, innermost first.
    frames: Vec<Frame>,
    pub system: Option<System>,
    pub privilege: Privilege,
}

impl Walk {
    /// That of the function that has been reached.
    pub fn frame(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    fn go_on_in(&mut self, interrupted: Interrupted) -> Option<Kind> {
        let Interrupted { frame, system, privilege, kind } = interrupted;
        *self = Self { frames: vec![frame], system, privilege };
        Some(kind)
    }
}

/// How a function has fared that the entry code may jump to.
#[derive(Default)]
struct Tries {
    is_handler: bool,
    count: u64,
}

/// Programs have other code at the same addresses. This is a file, and what was added to its own.
type Program = (u64, u64);

/// What has been learnt of a machine's entry code.
#[derive(Default)]
pub struct Traps {
    /// By the number of the level, the bytes in a word, and the program.
    levels: BTreeMap<(u64, u64, Option<Program>), Level>,
    roots: BTreeMap<u64, Tries>,
    stacks: u64,
}

#[allow(clippy::large_enum_variant, reason = "it is only returned")]
enum Found {
    Caller(Frame),
    Interrupted(Interrupted),
}

impl Traps {
    /// `None` for a CPU in a mode whose code cannot be read.
    pub fn start(&mut self, cpu: &Cpu) -> Option<Walk> {
        self.stacks += 1;
        let period = self.stacks.next_power_of_two().clamp(CODE_PERIODS[0], CODE_PERIODS[1]);
        if self.stacks.is_multiple_of(period) || self.levels.values().any(|of| of.graph.is_full()) {
            self.levels.retain(|key, _| key.2.is_none());
            self.levels.values_mut().for_each(|level| level.forget_code());
        }
        if self.stacks.is_multiple_of(VECTOR_PERIOD) {
            self.levels.values_mut().for_each(|level| level.is_fresh = false);
        }
        Some(Walk { frames: vec![cpu.frame?], system: cpu.system, privilege: cpu.privilege })
    }

    /// Goes on to the next frame, and gives the kind of the trap that lies between the two, if one does.
    /// `space` is left with the page tables of that frame.
    pub fn step<C: Code>(
        &mut self,
        unwinder: &mut Unwinder<'_, C>,
        space: &dyn Space,
        walk: &mut Walk,
    ) -> Result<Option<Kind>, End> {
        let found = Stepper { traps: self, unwinder, space, walk }.next();
        let kind = found.map(|found| match found {
            Found::Caller(frame) => {
                walk.frames.push(frame);
                None
            }
            Found::Interrupted(interrupted) => walk.go_on_in(interrupted),
        });
        walk.system.inspect(|system| space.use_tables(system.tables()));
        kind
    }

    /// As [`Self::step`], out of firmware of which nothing is known but its code in memory.
    pub fn leave_firmware(&mut self, space: &dyn Space, walk: &mut Walk) -> Option<Kind> {
        let interrupted =
            self.with_trap(space, walk, None, Marks::default(), &mut |_| false, |trap| {
                trap.cross_unknown_code()
            });
        let kind = interrupted.flatten().and_then(|interrupted| walk.go_on_in(interrupted));
        walk.system.inspect(|system| space.use_tables(system.tables()));
        kind
    }

    fn with_trap<T>(
        &mut self,
        space: &dyn Space,
        walk: &Walk,
        program: Option<Program>,
        marks: Marks,
        ends_function: &mut dyn FnMut(u64) -> bool,
        look: impl FnOnce(&mut Trap<'_, '_>) -> T,
    ) -> Option<T> {
        let (system, arch, privilege) = (walk.system?, walk.frame().arch, walk.privilege);
        let (model, held_pc) = (system.model, system.held().pc);
        let mut source = Source { arch, marks, model, memory: space, held_pc, ends_function };
        let level = self.levels.entry((system.level(), arch.word, program)).or_default();
        if program.is_none() {
            level.read_vectors(&system, &mut source);
        }
        let found =
            look(&mut Trap { level, source, space, system, privilege, frames: &walk.frames });
        space.use_tables(system.tables());
        Some(found)
    }
}

impl Level {
    fn forget_code(&mut self) {
        *self = Self { vectors: std::mem::take(&mut self.vectors), ..Self::default() };
    }

    fn read_vectors(&mut self, system: &System, source: &mut Source<'_>) {
        let Some(table) = system.get(system.held().vectors).filter(|&table| table != 0) else {
            return;
        };
        // OpenSBI starts a kernel with the vector at its entry, which is no handler for that.
        if system.is_untouched() || (self.is_fresh && self.vectors.contains_key(&table)) {
            return;
        }
        let vectors = (system.model.vectors)(table, source.memory);
        if self.vectors.get(&table) != Some(&vectors) || !self.has_entries {
            if self.vectors.len() == MOST_TABLES {
                self.vectors.clear();
            }
            self.vectors.insert(table, vectors);
            let all = Vec::from_iter(self.vectors.values().flatten().copied());
            self.entries = Entries::new(&all, &mut self.graph, source, system);
        }
        (self.is_fresh, self.has_entries) = (true, true);
    }
}

struct Stepper<'a, 'b, C> {
    traps: &'a mut Traps,
    unwinder: &'a mut Unwinder<'b, C>,
    space: &'a dyn Space,
    walk: &'a Walk,
}

impl<C: Code> Stepper<'_, '_, C> {
    fn look<T>(&mut self, look: impl FnOnce(&mut Trap<'_, '_>) -> T) -> Option<T> {
        let (code, place) = (&mut self.unwinder.code, self.walk.frame().place);
        let program = match self.walk.privilege {
            Privilege::User => {
                Some((code.file_at(place.instruction())?, code.reading(place)?.bias))
            }
            _ => None,
        };
        let is_mixed = self.walk.frame().arch.other_fp.is_some();
        let marks = if is_mixed { code.text().marks } else { Marks::default() };
        let ends_function = &mut |at: u64| {
            code.function(at).is_some_and(|next| next.start == at)
                || code.function(at.wrapping_sub(1)).is_some_and(|last| last.end == at)
        };
        self.traps.with_trap(self.space, self.walk, program, marks, ends_function, look)
    }

    fn next(&mut self) -> Result<Found, End> {
        let frame = *self.walk.frame();
        frame.get(frame.arch.sp).or(Err(End::Broken))?;
        let reading = self.unwinder.code.reading(frame.place);
        let (facts, bias) = reading.map_or((Facts::default(), 0), |of| (of.facts, of.bias));
        let is_called = |this: &mut Self| this.unwinder.code.is_called(frame.place.instruction());
        let may_be_in_trap: bool = self.walk.privilege != Privilege::User
            && !self.walk.system.is_some_and(|of| of.is_untouched());
        let (is_reached, leaves_trap) =
            if may_be_in_trap { self.as_entry(facts) } else { (false, false) };

        // What entry code keeps where a function has its return address is the interrupted code's.
        if (is_reached || leaves_trap) && !is_called(self) {
            return self.cross_entry(is_reached || facts.handles_traps || facts.has_caller);
        }
        let end = match self.caller(&frame, facts) {
            Ok(found) => return Ok(found),
            Err(end) => end,
        };
        if is_reached || (leaves_trap && end == End::Switched) {
            return self.cross_entry(true);
        } else if !may_be_in_trap {
            return Err(end);
        }
        if facts.has_caller
            && let Some(interrupted) = self.look(|trap| trap.cross_after_return()).flatten()
        {
            return Ok(Found::Interrupted(interrupted));
        }
        match facts.function_start {
            Some(start) if !is_called(self) => match self.cross_handler(start.wrapping_add(bias)) {
                Err(None) if facts.handles_traps && self.walk.system.is_none() => {
                    Err(End::Trap(Kind::Unknown))
                }
                crossed => crossed.map_err(|of| of.unwrap_or(end)),
            },
            _ => Err(end),
        }
    }

    /// Whether a vector leads to the frame, and whether its only way out is a return from a trap.
    fn as_entry(&mut self, facts: Facts) -> (bool, bool) {
        let (place, last) = (self.walk.frame().place, self.walk.frames.len() - 1);
        // A function is not read if its tables start with more on the stack than a call leaves.
        let mut may_leave =
            !facts.has_caller || facts.handles_traps || facts.instruction_start.is_none();
        // Boot code calls the kernel for good, and what stands under the next label is not its way on.
        if may_leave && matches!(facts.ends_call, Some(Target::Address(_))) && place.is_calling() {
            let next = self.unwinder.code.reading(Place::Before(place.pc()));
            may_leave = next.is_some_and(|of| of.facts.function_start == facts.function_start);
        }
        let look = |trap: &mut Trap<'_, '_>| {
            let ahead = may_leave.then(|| trap.ahead_of(last));
            (
                trap.level.entries.leads_to(place),
                ahead.is_some_and(|of| of.returns_from_trap && !of.returns),
            )
        };
        self.look(look).unwrap_or_default()
    }

    fn cross_entry(&mut self, is_sure: bool) -> Result<Found, End> {
        let frame = *self.walk.frame();
        let kind = match self.look(|trap| trap.cross_entry()).unwrap_or(Err(Kind::Unknown)) {
            Ok(interrupted) => return Ok(Found::Interrupted(interrupted)),
            Err(kind) => kind,
        };
        if self.unwinder.code.rule(frame.place).is_trap()
            && let Ok(interrupted) = self.unwinder.caller_of(&frame)
        {
            return Ok(self.by_tables(interrupted, kind));
        }
        // A kernel's own thread starts on the way to a program that it will never have.
        Err(if is_sure { End::Trap(kind) } else { End::Root })
    }

    /// For a trap that the tables or the architecture have led through, within one level.
    fn by_tables(&mut self, frame: Frame, kind: Kind) -> Found {
        let mut system = self.walk.system;
        if let Some(system) = &mut system {
            system.forget(system.held());
        }
        Found::Interrupted(Interrupted { frame, system, privilege: self.walk.privilege, kind })
    }

    /// An error has the end of a function that is known to be a handler.
    fn cross_handler(&mut self, function: u64) -> Result<Found, Option<End>> {
        self.walk.system.filter(|system| !system.model.switches_stack).ok_or(None)?;
        let tries = self.traps.roots.entry(function).or_default();
        tries.count += 1;
        // Most roots are threads, so each is tried ever more seldom.
        let is_handler = tries.is_handler;
        if !is_handler && tries.count > 16 && !tries.count.is_multiple_of(16) {
            return Err(None);
        }
        let interrupted = self.look(|trap| trap.cross_handler(function)).flatten();
        let interrupted = interrupted.ok_or(is_handler.then_some(End::Trap(Kind::Unknown)))?;
        self.traps.roots.entry(function).or_default().is_handler = true;
        Ok(Found::Interrupted(interrupted))
    }

    fn caller(&mut self, frame: &Frame, facts: Facts) -> Result<Found, End> {
        if let Some(borrower) = self.borrower(frame) {
            return Ok(Found::Caller(borrower));
        }
        let has_borrowed = self.walk.frames.len() > 1 && !frame.place.is_calling();
        let is_odd = facts.has_switched || facts.shifts_stack || has_borrowed;
        if is_odd && let Some(caller) = self.way_out(frame) {
            return Ok(Found::Caller(caller));
        }
        // Tables say nothing of what a few lines of assembly do in a compiler's function.
        let is_by_sp = match self.unwinder.code.rule(frame.place) {
            Rule::Offsets(offsets) => offsets.base == frame.arch.sp,
            rule => !matches!(rule, Rule::Complex(_)),
        };
        let step = if facts.has_switched && is_by_sp {
            Err(Stop::Broken)
        } else {
            self.unwinder.caller_of(frame)
        };
        let handled = frame.arch.hardware_frame.and_then(|of| (of.kind)(frame));
        match step {
            Ok(mut caller) if caller.place.is_calling() => {
                // A prologue that is borrowed has changed no register, and may not have saved it yet.
                if has_borrowed && facts.frame_state.is_none_or(|of| of.link_is_caller) {
                    frame.arch.saved[1..].iter().for_each(|&of| caller.set(of, frame.get(of).ok()));
                }
                Ok(Found::Caller(caller))
            }
            Ok(interrupted) => Ok(self.by_tables(interrupted, handled.unwrap_or(Kind::Unknown))),
            Err(Stop::Needs(register)) if register >= frame.arch.registers => {
                Err(End::Trap(handled.unwrap_or(Kind::Unknown)))
            }
            Err(_) if facts.has_switched => {
                let has_caller =
                    facts.has_caller || self.unwinder.code.is_called(frame.place.instruction());
                Err(if has_caller { End::Switched } else { End::Root })
            }
            Err(Stop::Root) => Err(handled.map_or(End::Root, End::Trap)),
            Err(_) if is_odd => Err(End::Broken),
            Err(_) => {
                // With no function known, a call that never returns runs into the next, which is balanced.
                let least = frame.sp()
                    + if facts.function_start.is_none() && frame.place.is_calling() {
                        frame.arch.word
                    } else {
                        0
                    };
                let caller = self.way_out(frame).filter(|caller| caller.sp() > least);
                caller.map(Found::Caller).ok_or(End::Broken)
            }
        }
    }

    /// The caller, by running the function to its end.
    fn way_out(&mut self, frame: &Frame) -> Option<Frame> {
        let caller = self.look(|trap| trap.way_out(None))??;
        let caller = self.unwinder.without_signature(caller);
        self.unwinder.has_called(&caller, frame, true).then_some(caller)
    }

    /// The function that has called a few shared instructions, which keep to no convention.
    fn borrower(&mut self, frame: &Frame) -> Option<Frame> {
        let [Frame { place: Place::Before(_), .. }] = self.walk.frames[..] else { return None };
        let link = frame.get(self.walk.system?.model.borrows_by?).ok()?;
        let call = self.unwinder.code.text().decode(link.wrapping_sub(4))?;
        matches!(call.control, Control::Borrow(_))
            .then(|| self.look(|trap| trap.way_out(Some(link))))??
    }
}
