//! Walking the stack of a stopped CPU.
//!
//! A caller is found by the unwind tables, else by the function's instructions, else by the frame
//! pointer. It counts only if it is in a call that could have led here, so no frame is invented.

mod frame;
mod tables;

use std::rc::Rc;

use foldhash::HashMap;
use tickprof::format::{Architecture, Flags};

use self::frame::Frame;
use super::connection::Fault;
use super::cpu::{Abi, Cpu, Privilege, architecture_of};
use super::locate::{Locator, Placement};
use super::memory::{CHUNK, Memory};
use super::ram::PAGE;
use crate::Set;
use crate::symbols::{Chain, Executable, Facts, Saved, UnwindRow};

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

/// All that a binary says of one instruction.
struct Site {
    facts: Facts,
    row: Option<UnwindRow>,
    saved: Option<Saved>,
}

#[derive(Clone, Copy)]
enum Method {
    Tables,
    CodeMatch,
    FramePointer,
}

enum Step {
    Caller(Box<Frame>, Placement),
    Root,
    Broken,
}

/// Remembers sites by their file and their address in it.
#[derive(Default)]
pub struct Unwinder(HashMap<(usize, u64), Rc<Site>>);

impl Unwinder {
    /// `placement` is that of the code at the PC, if it is known.
    pub fn walk(
        &mut self,
        locator: &mut Locator,
        memory: &mut impl Memory,
        cpu: &Cpu,
        placement: Option<Placement>,
    ) -> Result<Stack, Fault> {
        let file = placement.map(|of| architecture_of(locator.files[of.file].architecture()));
        let abi =
            Abi::of(cpu.architecture).filter(|_| file.is_none_or(|of| of == cpu.architecture));
        let Some(abi) = abi else {
            // A kernel's first instructions run in a narrower mode, and have no callers.
            let is_boot = cpu.privilege != Privilege::User && placement.is_some();
            let flags = if is_boot { Flags::empty() } else { Flags::BROKEN };
            return Ok(Stack { flags, ..Stack::cut(placement) });
        };
        let frame = Frame { abi, pc: cpu.pc, is_calling: false, registers: cpu.registers };
        let mut walk = Walk { sites: self, locator, memory, cpu };
        match placement {
            Some(placement) => walk.known_code(frame, placement),
            None => walk.unknown_code(frame),
        }
    }
}

struct Walk<'a, M> {
    sites: &'a mut Unwinder,
    locator: &'a mut Locator,
    memory: &'a mut M,
    cpu: &'a Cpu,
}

impl<M: Memory> Walk<'_, M> {
    fn known_code(&mut self, mut frame: Frame, mut placement: Placement) -> Result<Stack, Fault> {
        let mut stack = Stack::default();
        loop {
            stack.placements.insert(placement);
            (frame, placement) = match self.step(&frame, placement)? {
                Step::Caller(..) if stack.callers.len() + 1 == DEPTH => {
                    return Ok(Stack { flags: Flags::TRUNCATED, ..stack });
                }
                Step::Caller(caller, placement) => (*caller, placement),
                Step::Root => return Ok(stack),
                Step::Broken => return Ok(Stack { flags: Flags::BROKEN, ..stack }),
            };
            // A reader takes each for a return address, and names the byte before it.
            stack.callers.push(frame.instruction().wrapping_add(1));
        }
    }

    /// Along frame pointers alone, as a kernel's own walker goes. The command repairs such a stack
    /// if it is given the binary later.
    fn unknown_code(&mut self, mut frame: Frame) -> Result<Stack, Fault> {
        let abi = frame.abi;
        let mut stack = Stack { flags: Flags::FRAME_POINTERS, ..Stack::default() };
        stack.link =
            self.link(&frame)?.filter(|link| link.abs_diff(frame.pc) < 1 << 31).unwrap_or(0);
        while let Some(fp) = frame.get(abi.fp).filter(|&fp| fp != 0) {
            let is_near = frame.get(abi.sp).is_some_and(|sp| fp.wrapping_sub(sp) < LARGEST_FRAME);
            let caller = if is_near { frame.by_frame_pointer(self.memory)? } else { None };
            let Some(caller) = caller else {
                stack.flags |= if frame.is_calling { Flags::LOOSE_END } else { Flags::BROKEN };
                break;
            };
            // GCC's leaves on RISC-V keep the old frame pointer where the return address belongs.
            let is_leaf_record = abi.record < 0 && !frame.is_calling && caller.pc > fp;
            if is_leaf_record && caller.pc - fp < LARGEST_FRAME {
                frame.set(abi.fp, Some(caller.pc));
                frame.is_calling = true;
                continue;
            }
            if caller.pc <= 1 {
                break;
            } else if stack.callers.len() + 1 == DEPTH {
                stack.flags |= Flags::TRUNCATED;
                break;
            }
            stack.callers.push(caller.pc);
            stack.placements.extend(self.locate(caller.instruction())?);
            frame = caller;
        }
        // A binary that spans the PC would lend its names to code that is not its own.
        let spans_pc = |of: &Placement| {
            self.locator.files[of.file].extent().contains(&self.cpu.pc.wrapping_sub(of.bias))
        };
        Ok(if stack.placements.iter().any(spans_pc) { Stack::cut(None) } else { stack })
    }

    /// What a dump calls the link: on x86, the top of the stack, past a frame pointer just pushed.
    fn link(&mut self, frame: &Frame) -> Result<Option<u64>, Fault> {
        let (None, Some(sp)) = (frame.abi.link, frame.get(frame.abi.sp)) else {
            return Ok(frame.link());
        };
        match frame.load(self.memory, sp, 0)? {
            top if top == frame.get(frame.abi.fp) => {
                frame.load(self.memory, sp, frame.abi.word as i64)
            }
            top => Ok(top),
        }
    }

    fn step(&mut self, frame: &Frame, placement: Placement) -> Result<Step, Fault> {
        let site = self.site(placement, frame.instruction());
        let is_called =
            |file: &Executable| site.facts.function_start.is_some_and(|at| file.calls(at));
        let describes_trap = site.row.as_ref().is_some_and(|row| row.is_signal_frame);
        let handles_traps = site.facts.handles_traps && !is_called(self.file(placement));
        if site.row.as_ref().is_some_and(tables::is_root) || (handles_traps && !describes_trap) {
            return Ok(Step::Root);
        }

        // With a link register, tables often leave the epilogue out.
        let methods = match frame.link().is_some() && !describes_trap {
            true => [Method::CodeMatch, Method::Tables, Method::FramePointer],
            false => [Method::Tables, Method::CodeMatch, Method::FramePointer],
        };
        let mut return_address = None;
        for method in methods {
            let Some(caller) = self.follow(method, &site, frame)? else { continue };
            return_address.get_or_insert(caller.pc);
            // Among what a trap's entry has pushed, a small number can pass for a program's address.
            let may_leave_file = site.row.is_some() || site.facts.has_caller;
            if let Some((caller, found)) = self.confirm(caller, frame, placement)?
                && (found.file == placement.file || may_leave_file)
            {
                return Ok(Step::Caller(Box::new(caller), found));
            }
        }

        // A root's return address is junk, or was made up by whoever started its thread.
        let has_caller = match return_address {
            Some(address) if self.locator.holds(placement, address) => {
                let (file, address) = (self.file(placement), address.wrapping_sub(placement.bias));
                file.facts(address).function_start != Some(address) && is_called(file)
            }
            Some(address) => {
                // It may be called through a pointer, by code whose file was not given.
                let may_return = site.facts.has_caller && address != 0;
                is_called(self.file(placement))
                    || (may_return && self.memory.chunk(address, CHUNK)?.is_some())
            }
            None => site.facts.has_caller || is_called(self.file(placement)),
        };
        Ok(if has_caller { Step::Broken } else { Step::Root })
    }

    fn follow(
        &mut self,
        method: Method,
        site: &Site,
        frame: &Frame,
    ) -> Result<Option<Frame>, Fault> {
        let has_record =
            site.facts.frame_state.is_none_or(|frame_state| frame_state.chain == Chain::Own);
        match (method, &site.row, site.saved) {
            (Method::Tables, Some(row), _) => tables::follow(row, frame, self.memory),
            (Method::CodeMatch, _, Some(saved)) => frame.by_code(self.memory, saved),
            (Method::FramePointer, None, None) if has_record => frame.by_frame_pointer(self.memory),
            _ => Ok(None),
        }
    }

    /// `caller` and where its code is, if it can be that of `callee`.
    fn confirm(
        &mut self,
        mut caller: Frame,
        callee: &Frame,
        placement: Placement,
    ) -> Result<Option<(Frame, Placement)>, Fault> {
        const LOW: u64 = u32::MAX as u64;
        let (from, to) = (callee.get(callee.abi.sp), caller.get(callee.abi.sp));
        if caller.is_calling && to == from && callee.is_calling {
            return Ok(None);
        }
        // Pointer authentication puts a signature in the upper bits.
        let unsigned = callee.pc & !LOW | caller.pc & LOW;
        let is_signed =
            (caller.pc ^ unsigned) >> 48 != 0 && self.locator.holds(placement, unsigned);
        if self.cpu.architecture == Architecture::Aarch64 && is_signed {
            caller.pc = unsigned;
        }

        let (address, is_user) = (caller.instruction(), self.cpu.privilege == Privilege::User);
        let found = if is_user && self.locator.holds(placement, address) {
            // A program that was not given may share its library's page with one that was.
            let is_same_page = (address ^ callee.instruction()) < PAGE;
            (is_same_page || self.locator.is_loaded(self.memory, placement, address)?)
                .then_some(placement)
        } else {
            self.locate(address)?
        };
        let Some(found) = found else { return Ok(None) };
        let facts = self.site(found, caller.instruction()).facts;
        let can_lead_here = facts.call_confines.is_none_or(|(start, end)| {
            (start..end).contains(&callee.instruction().wrapping_sub(found.bias))
        });
        let is_confirmed = !caller.is_calling || (facts.ends_call.is_some() && can_lead_here);
        Ok(is_confirmed.then_some((caller, found)))
    }

    fn locate(&mut self, address: u64) -> Result<Option<Placement>, Fault> {
        let is_user = self.cpu.privilege == Privilege::User;
        Ok(self.locator.locate(self.memory, address, is_user)?.placement())
    }

    fn file(&self, placement: Placement) -> &Executable {
        &self.locator.files[placement.file]
    }

    fn site(&mut self, placement: Placement, address: u64) -> Rc<Site> {
        let (file, at) =
            (&self.locator.files[placement.file], address.wrapping_sub(placement.bias));
        let read =
            || Site { facts: file.facts(at), row: file.unwind_row(at), saved: file.saved(at) };
        self.sites.0.entry((placement.file, at)).or_insert_with(|| Rc::new(read())).clone()
    }
}
