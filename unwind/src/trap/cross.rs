//! What a trap has interrupted, and of which kind it is.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::entries::{Entries, Way, taken};
use super::graph::{Ahead, Graph, Source};
use super::model::{Kind, LEVEL, REGISTERS, Resumed, Space, System, TEMPORARY, Vector};
use super::run::{LARGEST_FRAME, Rest, Run, Value};
use crate::arch::Privilege;
use crate::code::{Target, Text};
use crate::{Frame, Place};

/// The most frames that code without a binary is taken to have.
const MOST_UNSEEN_FRAMES: usize = 32;

/// What is known of the code that runs at one level of privilege.
#[derive(Default)]
pub(super) struct Level {
    pub graph: Graph,
    pub entries: Entries,
    /// By the value of the register that locates them, of which a kernel may have a few.
    pub vectors: BTreeMap<u64, Vec<Vector>>,
    /// Whether those have been read lately, and whether `entries` are theirs.
    pub is_fresh: bool,
    pub has_entries: bool,
}

pub(super) struct Interrupted {
    pub frame: Frame,
    pub system: Option<System>,
    pub privilege: Privilege,
    pub kind: Kind,
}

/// A run that has returned from a trap.
struct Returned<'a> {
    run: Run<'a>,
    to: Resumed,
    /// It has come out of the outermost frame by a return that no call belongs to.
    is_past_root: bool,
}

/// One trap, as far as its handler's stack is known.
pub(super) struct Trap<'a, 'b> {
    pub level: &'a mut Level,
    pub source: Source<'b>,
    pub space: &'b dyn Space,
    pub system: System,
    pub privilege: Privilege,
    /// Innermost first. There is at least one.
    pub frames: &'a [Frame],
}

impl<'b> Trap<'_, 'b> {
    fn outermost(&self) -> &Frame {
        &self.frames[self.frames.len() - 1]
    }

    fn run_from(&self, index: usize) -> Run<'b> {
        let mut frame = self.frames[index];
        for &register in self.system.model.fixed {
            frame.set(register, self.frames[0].get(register).ok());
        }
        Run::new(&frame, &self.system, self.space)
    }

    /// Where a frame goes on, unless it is in the last call of its function.
    fn goes_on_at(&mut self, index: usize) -> Option<u64> {
        let place = self.frames[index].place;
        (!place.is_calling() || !(self.source.ends_function)(place.pc())).then_some(place.pc())
    }

    /// A run that leaves one of the frames, and its first address. What that has borrowed runs first.
    fn start_in(&mut self, index: usize) -> Option<(Run<'b>, u64)> {
        let index = index - usize::from(index > 0 && !self.frames[index].place.is_calling());
        Some((self.run_from(index), self.goes_on_at(index)?))
    }

    pub fn ahead_of(&mut self, index: usize) -> Ahead {
        let id = self.goes_on_at(index).and_then(|pc| self.level.graph.at(&mut self.source, pc));
        id.map(|id| self.level.graph[id].ahead).unwrap_or_default()
    }

    /// Runs from one of the frames to the return from the trap, out of at most `unseen` more frames.
    fn way_back(
        &mut self,
        index: usize,
        unseen: usize,
        enters_calls: bool,
    ) -> Option<Returned<'b>> {
        let (mut run, mut pc) = self.start_in(index)?;
        run.enters_calls = enters_calls;
        for depth in index..self.frames.len() + unseen {
            let (graph, source) = (&mut self.level.graph, &mut self.source);
            if enters_calls {
                let start = graph.at(source, pc)?;
                graph.open_dead_ends(source, start);
            }
            match run.leave(graph, source, pc)? {
                Rest::AtTrapReturn(id) => {
                    let to = (self.system.model.resume)(&mut run)?;
                    // Code that returns to itself so only waits for what it has written.
                    let is_trap = to.pc != graph[id].end && !run.has_mislaid_pc();
                    return is_trap.then_some(Returned {
                        run,
                        to,
                        is_past_root: depth >= self.frames.len(),
                    });
                }
                Rest::Returned(to) | Rest::Jumped(to) => {
                    pc = self.frames.get(depth + 1).map_or(to, |caller| caller.place.pc());
                }
            }
        }
        None
    }

    /// The way back from entry code, which may leave it to a handler to put the interrupted address back.
    fn way_back_from_entry(&mut self) -> Option<Returned<'b>> {
        let last = self.frames.len() - 1;
        let direct = self.way_back(last, 0, false);
        if self.system.held().pc.is_none()
            || direct.as_ref().is_some_and(|of| of.run.has_set_held_pc)
        {
            return direct;
        }
        match (0..last).rev().find(|&index| self.ahead_of(index).sets_held_pc) {
            Some(index) => self.way_back(index, 0, false).or_else(|| self.way_back(index, 0, true)),
            // Then the CPU's own register is all that the kernel has too.
            None if last == 0 && direct.is_some() => direct,
            None => self.way_back(last.saturating_sub(1), 0, true).or(direct),
        }
    }

    /// By undoing what the entry code has done since the vector.
    fn way_in(&mut self, ways: &[&Way]) -> Option<Returned<'b>> {
        let way = ways
            .first()
            .filter(|way| ways.iter().all(|of| of.vector.pushed == way.vector.pushed))?;
        let mut run = self.run_from(self.frames.len() - 1);
        if way.has_called && self.system.held().pc.is_some_and(|pc| way.saved(pc).is_none()) {
            return None;
        }
        let mut originals: [Value; REGISTERS] = std::array::from_fn(|_| run.unknown());
        for &(register, spot) in &way.originals {
            originals[usize::from(register)] = spot.read(&mut run);
        }
        originals[usize::from(LEVEL)] = run.get(LEVEL);
        originals[usize::from(TEMPORARY)] = Value::of(0);
        (0..).zip(originals).for_each(|(register, value)| run.set(register, value));
        run.set(run.arch.sp, run.plus(run.get(run.arch.sp), way.vector.pushed.into()));
        let to = (self.system.model.resume)(&mut run)?;
        // The CPU's own registers have been this trap's all along.
        run.has_set_held_pc = true;
        Some(Returned { run, to, is_past_root: false })
    }

    /// Before its first call, entry code has done nothing that could not be followed.
    fn early_way_in(&mut self, ways: &[&Way]) -> Option<Returned<'b>> {
        let is_early: bool = self.frames.len() == 1 && ways.iter().all(|way| !way.has_called);
        self.system.held().pc.filter(|_| is_early)?;
        self.way_in(ways).filter(|of| of.run.known(of.run.arch.sp).is_some())
    }

    /// Those that lead from a vector to the outermost frame.
    fn ways(&mut self) -> Rc<[Way]> {
        let (frame, system): (Frame, System) = (*self.outermost(), self.system);
        let blank = || Run::blank(frame.arch, &system);
        self.level.entries.ways_to(frame.place, &self.level.graph, blank)
    }

    /// For entry code. An error has the kind of a trap whose way on is not known.
    pub fn cross_entry(&mut self) -> Result<Interrupted, Kind> {
        let (frame, system) = (*self.outermost(), self.system);
        let ways: Rc<[Way]> = self.ways();
        let mut now = self.run_from(self.frames.len() - 1);
        let ways = taken(&ways, &mut now);
        let saved = ways.first().zip(system.held().cause).and_then(|(way, of)| way.saved(of.0));
        let saved_cause = saved.and_then(|spot| spot.read(&mut now).known());

        let early: Option<Returned<'_>> = self.early_way_in(&ways);
        let returned = early.or_else(|| self.way_back_from_entry()).or_else(|| self.way_in(&ways));
        let Some(returned) = returned else {
            let by_cause = system
                .held()
                .cause
                .zip(saved_cause)
                .map(|(of, cause)| of.1(cause, frame.arch.word));
            let kinds =
                ways.iter().map(|way| way.vector.kind.filter(|_| way.vector.call != Some(0)));
            return Err(agreed(kinds).or(by_cause).unwrap_or(Kind::Unknown));
        };
        let interrupted = self.interrupted(&returned, &ways, saved_cause);
        // Boot code also gets to a lower level by a return from a trap.
        let is_made_up =
            returned.run.stores.iter().any(|of| of.value.known() == Some(returned.to.pc));
        let is_trap = !ways.is_empty()
            || (system.held().pc.is_none() && !is_made_up)
            || interrupted.privilege == Privilege::User
            || interrupted.kind != Kind::Unknown
            || self.level.vectors.is_empty();
        match is_trap {
            true if self.has_not_called(&interrupted) => Err(interrupted.kind),
            true => Ok(interrupted),
            false => Err(Kind::Unknown),
        }
    }

    /// Whether a system call has put another program, or a signal's handler, in its caller's place.
    fn has_not_called(&self, interrupted: &Interrupted) -> bool {
        let (arch, pc) = (interrupted.frame.arch, interrupted.frame.place.pc());
        let ends_at = |length: u64| {
            (arch.system_call_before)(self.source.before(pc.wrapping_add(length))).is_some()
        };
        interrupted.kind == Kind::SystemCall
            && self.space.read(pc, &mut [0]) == 1
            && !ends_at(2)
            && !ends_at(4)
    }

    /// For a function whose return address leads into entry code, though no call has put it there.
    pub fn cross_after_return(&mut self) -> Option<Interrupted> {
        let returned =
            self.way_back(self.frames.len() - 1, 1, false).filter(|of| of.is_past_root)?;
        let is_restored = returned.run.has_set_held_pc || self.system.held().pc.is_none();
        is_restored.then(|| self.interrupted(&returned, &[], None))
    }

    /// For a handler that the entry code has jumped to, and that finds its own way back to a program.
    /// It counts only if that program's next trap would lead to this `function`, on this stack.
    pub fn cross_handler(&mut self, function: u64) -> Option<Interrupted> {
        // It goes on by itself, unless it has called the function that leaves; and may need a result.
        let last = self.frames.len() - 1;
        let mut starts = Vec::from_iter((!self.has_called_way_back()).then_some(last));
        starts.extend([last.saturating_sub(1), 0]);
        starts.dedup();
        let returned = starts.into_iter().find_map(|at| self.way_back(at, 1, true))?;
        let interrupted = self.interrupted(&returned, &[], None);
        let mut system = returned.run.system(&self.system);
        system.set(LEVEL, self.system.get(LEVEL));
        let vector =
            *(system.model.vectors)(system.get(system.held().vectors)?, self.space).first()?;
        let mut again = Run::new(&interrupted.frame, &system, self.space);
        (again.enters_calls, again.awaited) = (true, Some(function));
        let rest = again.leave(&mut self.level.graph, &mut self.source, vector.address)?;
        let frame_size = again.known(again.arch.sp)?.wrapping_sub(self.outermost().sp());
        (rest == Rest::Jumped(function) && frame_size < LARGEST_FRAME).then_some(interrupted)
    }

    /// Whether the outermost frame is in a call of a function that puts the interrupted address back.
    fn has_called_way_back(&mut self) -> bool {
        let Place::Returning(pc) = self.outermost().place else { return false };
        let text = Text::new(self.source.arch, self.source.memory);
        let Some(Target::Address(callee)) = text.call_before(pc) else { return false };
        let graph = &mut self.level.graph;
        graph.at(&mut self.source, callee).is_some_and(|start| graph[start].ahead.sets_held_pc)
    }

    /// For firmware that has no binary, and so no frames but the innermost.
    pub fn cross_unknown_code(&mut self) -> Option<Interrupted> {
        let held_pc = self.system.get(self.system.held().pc?)?;
        let is_this_trap = |of: &Returned<'_>| {
            of.to.pc.wrapping_sub(held_pc) <= 4 && of.run.known(of.run.arch.sp).is_some()
        };
        let ways: Rc<[Way]> = self.ways();
        let ways: Vec<&Way> = taken(&ways, &mut self.run_from(0));
        let returned = self.early_way_in(&ways).or_else(|| {
            let back = |enters| self.way_back(0, MOST_UNSEEN_FRAMES, enters).filter(is_this_trap);
            [false, true].into_iter().find_map(back)
        });
        let returned = returned.or_else(|| {
            // The CPU's own registers still say where it was, if not from where it had been called.
            let mut run = Run::new(
                &Frame::new(self.frames[0].arch, self.frames[0].place),
                &self.system,
                self.space,
            );
            run.set(TEMPORARY, Value::of(0));
            let to = (self.system.model.resume)(&mut run)?;
            Some(Returned { run, to, is_past_root: false })
        })?;
        let interrupted = self.interrupted(&returned, &[], None);
        (interrupted.kind != Kind::Unknown).then_some(interrupted)
    }

    fn interrupted(
        &mut self,
        returned: &Returned<'_>,
        ways: &[&Way],
        saved_cause: Option<u64>,
    ) -> Interrupted {
        let Returned { run, to, .. } = returned;
        let (held, mut system) = (self.system.held(), run.system(&self.system));
        self.space.use_tables(system.tables());
        let call_before = |pc: u64| (run.arch.system_call_before)(self.source.before(pc));
        let call = call_before(to.pc);

        let of_vector = |way: &&Way| match call {
            Some((_, number)) if way.vector.call == Some(number) => Some(Kind::SystemCall),
            _ => way.vector.kind,
        };
        // A later trap would have changed both registers. A handler may step over the instruction.
        let held_pc =
            held.pc.and_then(|pc| self.system.get(pc)).filter(|&pc| to.pc.wrapping_sub(pc) <= 4);
        let by_cause = held.cause.and_then(|(register, kind_of)| {
            let live = || held_pc.and(self.system.get(register));
            let kind = kind_of(saved_cause.or_else(live)?, run.arch.word);
            // Unless the kernel has put the address back since.
            let may_be_later = saved_cause.is_none() && !run.has_set_held_pc;
            match kind {
                Kind::SystemCall if saved_cause.is_none() => {
                    call.or(call_before(to.pc.wrapping_add(4))).map(|_| kind)
                }
                Kind::Interrupt
                    if may_be_later && call.is_some() && self.privilege != Privilege::Machine =>
                {
                    Some(Kind::Unknown)
                }
                _ => Some(kind),
            }
        });
        // A program that stands behind a call may also have been interrupted there. That is rare, so
        // it goes for a call where the kernel has kept no word of the kind.
        let has_no_vectors = self.level.vectors.is_empty() && !system.model.learns_vectors_late;
        let has_no_word = held.cause.is_some() || has_no_vectors || returned.is_past_root;
        let is_call = (call.is_some() && has_no_word)
            || (ways.is_empty() && self.ahead_of(self.frames.len() - 1).ends_call);
        let kind =
            agreed(ways.iter().map(of_vector)).or(by_cause).or(is_call.then_some(Kind::SystemCall));
        let kind = match kind.unwrap_or(Kind::Unknown) {
            Kind::SystemCall
                if self.privilege == Privilege::Machine && to.privilege == Privilege::Kernel =>
            {
                Kind::FirmwareCall
            }
            kind => kind,
        };

        // The instruction that has trapped can be the last of its function.
        let pc = match (kind, call) {
            (Kind::SystemCall | Kind::FirmwareCall, Some((length, _))) => {
                to.pc.wrapping_sub(length)
            }
            (Kind::Fault, _) => held_pc.unwrap_or(to.pc),
            _ => to.pc,
        };
        system.forget(held);
        let frame = run.frame(Place::Before(pc));
        Interrupted { frame, system: Some(system), privilege: to.privilege, kind }
    }

    /// The frame that the outermost one returns to, or, with `link`, jumps back to by that register.
    pub fn way_out(&mut self, link: Option<u64>) -> Option<Frame> {
        let (mut run, pc) = self.start_in(self.frames.len() - 1)?;
        let (graph, source) = (&mut self.level.graph, &mut self.source);
        let rest =
            if link.is_some() { run.go(graph, source, pc) } else { run.leave(graph, source, pc) };
        let frame = match rest? {
            Rest::Jumped(to) if Some(to) == link => run.frame(Place::Before(to)),
            Rest::Returned(to) if link.is_none() => run.frame(Place::Returning(to)),
            _ => return None,
        };
        frame.get(frame.arch.sp).is_ok().then_some(frame)
    }
}

/// The one kind that all have.
fn agreed(mut kinds: impl Iterator<Item = Option<Kind>>) -> Option<Kind> {
    let first = kinds.next()??;
    kinds.all(|kind| kind == Some(first)).then_some(first)
}
