//! Leaving a function that no unwind table covers: by its frame record, or by reading its code.

use super::step::Stepper;
use crate::StackReader as _;
use crate::hosted::modules::frame::{Frame, Place, Rule, Stop, read};
use crate::hosted::modules::machine::{self, Instruction, WORD, arch};

/// How far up the stack, and how far back in the code, a frameless function is followed.
const MOST_FRAMELESS_BYTES: usize = 128;
const MOST_SEARCHED_BYTES: usize = 2048;
const MOST_FRAMELESS_CODE: usize = 4096;
const STUB_BYTES: usize = 16;

#[derive(PartialEq, Eq)]
struct Pushed {
    bytes: usize,
    has_record: bool,
}

impl Pushed {
    fn frameless(bytes: usize) -> Self {
        Self { bytes, has_record: false }
    }
}

impl Stepper<'_> {
    pub(super) fn leave_without_tables(&mut self, frame: &Frame) -> Result<Frame, Stop> {
        if let Some(caller) = self.leave_frameless(frame) {
            return Ok(caller);
        }
        match self.follow_frame_pointer(frame) {
            Err(Stop::Root) => Err(Stop::Root),
            Ok(caller) if self.is_plausible(caller.place) => Ok(caller),
            step => self.find_return_address(frame).map_or(step, Ok),
        }
    }

    fn follow_frame_pointer(&mut self, frame: &Frame) -> Result<Frame, Stop> {
        let record = frame.get(arch::FP)?;
        if record < frame.sp() || !record.is_multiple_of(WORD) {
            // In code that keeps no frame pointer, a zero is chance. One from a frame record is the end.
            let below = frame.sp().wrapping_sub(2 * WORD);
            let came_from_record = self.stack.read(below) == Some(0) || arch::HAS_LINK_REGISTER;
            let is_end =
                record == 0 && came_from_record && matches!(frame.place, Place::Returning(_));
            return Err(if is_end { Stop::Root } else { Stop::Broken });
        }
        let callers_fp = read(&self.stack, record)?;
        let address = arch::without_signature(read(&self.stack, record + WORD)?);
        let place = Place::Returning(address);
        let mut caller = Frame::new(place, record + 2 * WORD);
        caller.set(arch::FP, Some(callers_fp));
        // On aarch64 a record can lie anywhere in its frame, so the caller's own has to place it.
        if arch::HAS_LINK_REGISTER
            && let Rule::Offsets(offsets) = self.code.rule(place)
            && let (arch::SP, Some(slot)) = (offsets.base, offsets.slot_of(arch::FP))
        {
            let above_sp = slot + offsets.distance as isize;
            caller.set(arch::SP, Some(callers_fp.wrapping_add_signed(-above_sp)));
        }
        match address {
            0 if callers_fp == 0 => Err(Stop::Root),
            0 => Err(Stop::Broken),
            _ => Ok(caller),
        }
    }

    /// Steps out of interrupted code that has no frame record: not yet, no longer, or never.
    ///
    /// What looks like its return address may be left over from an earlier call. So it is taken only
    /// if the code shows that no record has been made. That can skip a caller, but invents none.
    fn leave_frameless(&mut self, frame: &Frame) -> Option<Frame> {
        let Place::Before(pc) = frame.place else { return None };
        let memory = self.code.memory();
        let here = arch::decode(&memory, pc).map(|(instruction, _)| instruction);
        if arch::HAS_LINK_REGISTER {
            let address = arch::without_signature(frame.get(arch::RETURN_ADDRESS).ok()?);
            let is_sure = here == Some(Instruction::Return)
                || self.pushed_since_call(address, pc) == Some(Pushed::frameless(0));
            return frame.returned_to(address, frame.sp()).ok().filter(|_| is_sure);
        }
        let known_depth = match here {
            Some(Instruction::Return | Instruction::LandingPad) => Some(0),
            Some(Instruction::SetFp) => Some(WORD),
            // A function's first push, if the next instruction completes the record.
            Some(Instruction::Push)
                if matches!(arch::decode(&memory, pc + 1), Some((Instruction::SetFp, _))) =>
            {
                Some(0)
            }
            _ => None,
        };
        (0..MOST_FRAMELESS_BYTES).step_by(WORD).find_map(|depth| {
            let slot = frame.sp().checked_add(depth)?;
            let address = self.stack.read(slot)?;
            let is_sure = match known_depth {
                Some(known) => known == depth && self.is_code(address.wrapping_sub(1)),
                None => self.pushed_since_call(address, pc) == Some(Pushed::frameless(depth)),
            };
            frame.returned_to(address, slot + WORD).ok().filter(|_| is_sure)
        })
    }

    /// The last resort, for a library without tables whose frame pointer is not kept, or not known.
    fn find_return_address(&mut self, frame: &Frame) -> Option<Frame> {
        if arch::HAS_LINK_REGISTER || self.code.at(frame.place.instruction()).is_none() {
            return None;
        }
        let mut is_first = true;
        (0..MOST_SEARCHED_BYTES).step_by(WORD).find_map(|depth| {
            let slot = frame.sp().checked_add(depth)?;
            let address =
                self.stack.read(slot).filter(|&word| self.can_return_to(Place::Returning(word)))?;
            // No earlier call can have left an address in the root, whose one call never returns.
            let is_root = core::mem::take(&mut is_first)
                && self.code.rule(Place::Returning(address)) == Rule::Root;
            let is_sure = is_root
                || self
                    .pushed_since_call(address, frame.place.pc())
                    .is_some_and(|pushed| pushed.bytes == depth);
            frame.returned_to(address, slot + WORD).ok().filter(|_| is_sure)
        })
    }

    /// What has been put on the stack, if `return_address` follows a call that leads straight to `pc`.
    fn pushed_since_call(&mut self, return_address: usize, pc: usize) -> Option<Pushed> {
        if !self.is_code(return_address.wrapping_sub(1)) {
            return None;
        }
        let memory = self.code.memory();
        let target = machine::call_before(&memory, return_address)?;
        let start = match target {
            // In a stub, which only jumps on.
            machine::Target::Address(stub) if pc.wrapping_sub(stub) < STUB_BYTES => stub,
            _ => machine::destination(&memory, target)?,
        };
        if pc.checked_sub(start)? > MOST_FRAMELESS_CODE {
            return None;
        }
        // Code after a return or a jump is the same function's only if a branch leads past that.
        let (mut depth, mut reach, mut depth_at_branch) = (0_isize, start, 0);
        let mut has_record = false;
        for (address, instruction) in machine::instructions(&memory, start..pc + 1) {
            match instruction {
                _ if address == pc => {
                    return Some(Pushed { bytes: depth.try_into().ok()?, has_record });
                }
                Instruction::Push => depth += WORD as isize,
                Instruction::Pop(_) => depth -= WORD as isize,
                Instruction::AddToSp(bytes) => depth -= bytes,
                Instruction::Branch(target) => {
                    (reach, depth_at_branch) = (reach.max(target), depth)
                }
                Instruction::Jump(machine::Target::Address(target))
                    if target > address && depth >= depth_at_branch =>
                {
                    (reach, depth_at_branch) = (reach.max(target), depth);
                }
                Instruction::Return | Instruction::Jump(_) if reach <= address => return None,
                Instruction::Return | Instruction::Jump(_) => depth = depth_at_branch,
                // A call overwrites a link register.
                Instruction::Call(_) if arch::HAS_LINK_REGISTER => return None,
                Instruction::SetFp => has_record = true,
                Instruction::SetSp { .. } | Instruction::VarySp => return None,
                _ => {}
            }
        }
        None
    }
}
