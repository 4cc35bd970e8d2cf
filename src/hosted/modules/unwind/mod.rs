//! Unwinding a copy of a stack, with unwind tables where there are any and frame pointers elsewhere.

#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod arch;

use std::vec::Vec;

use framehop::{FrameAddress, Unwinder as _};

pub(super) use arch::{Cache, Unwinder};

use super::Unwinding;
use crate::hosted::capture::{Capture, StackCopy};
use crate::hosted::internals::{self, Flags, Stack, Word};
use crate::{Registers, StackReader, StackScan, Walker};

/// What lies at an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Code {
    Library,
    Generated,
    Unknown,
    /// A library that was being replaced.
    InDoubt,
}

pub(super) struct Walk<'a> {
    pub(super) unwinder: &'a Unwinder,
    pub(super) cache: &'a mut Cache,
    pub(super) classify: &'a dyn Fn(usize) -> Code,
    pub(super) interrupted_by_signal: &'a dyn Fn(usize, usize, StackCopy<'_>) -> Option<Registers>,
    pub(super) stack: &'a mut Stack,
}

impl Walk<'_> {
    /// Fills in `self.stack`.
    pub(super) fn run(
        &mut self,
        settings: &Unwinding,
        capture: &Capture,
        copy: &[u8],
        walked: &[Word],
    ) {
        self.stack.pc = capture.registers.pc();
        self.stack.callers.clear();
        self.stack.flags = match capture.walked {
            Some((len, flags)) => {
                self.stack.callers.extend(walked.iter().take(len).map(Word::get));
                flags
            }
            None => self.unwind(settings, capture, StackCopy::new(capture.copied, copy)),
        };
        let is_in_doubt = |address: usize| (self.classify)(address) == Code::InDoubt;
        let mut first_in_doubt =
            self.stack.callers.iter().position(|&caller| is_in_doubt(caller.wrapping_sub(1)));
        if is_in_doubt(self.stack.pc) {
            (self.stack.pc, first_in_doubt) = (0, Some(0));
        }
        if let Some(index) = first_in_doubt {
            self.stack.callers.truncate(index);
            self.stack.flags = Flags::BROKEN;
        }
    }

    fn is_code(&self, return_address: usize) -> bool {
        (self.classify)(return_address.wrapping_sub(1)) != Code::Unknown
    }

    fn unwind(&mut self, settings: &Unwinding, capture: &Capture, copy: StackCopy<'_>) -> Flags {
        let limit = settings.most_frames;
        let mut registers = arch::unwind_registers(&(&capture.registers).into());
        let mut address = FrameAddress::from_instruction_pointer(capture.registers.pc() as u64);
        let mut read = |address: u64| copy.read(address as usize).map(|word| word as u64).ok_or(());
        let flags = loop {
            let lookup = address.address_for_lookup() as usize;
            let is_foreign = matches!((self.classify)(lookup), Code::Generated | Code::Unknown);
            if is_foreign && settings.scan_stacks {
                return self.scan(registers.sp() as usize, copy, limit, capture.copied.is_cut);
            }
            let interrupted = (self.interrupted_by_signal)(
                address.address() as usize,
                registers.sp() as usize,
                copy,
            );
            let next = if let Some(interrupted) = interrupted {
                registers = arch::unwind_registers(&interrupted);
                Ok(Some(interrupted.pc() as u64 + 1))
            } else if is_foreign
                && !address.is_return_address()
                && let Some(caller) =
                    arch::leave_frameless(&mut registers, &copy, &|word| self.is_code(word))
            {
                Ok(Some(caller))
            } else {
                self.unwinder.unwind_frame(address, &mut registers, self.cache, &mut read)
            };
            match next.map(|next| next.and_then(FrameAddress::from_return_address)) {
                Ok(None) => break Flags::empty(),
                Ok(Some(_)) if self.stack.callers.len() + 1 >= limit => return Flags::TRUNCATED,
                Ok(Some(caller)) => {
                    self.stack.callers.push(caller.address() as usize);
                    address = interrupted.map_or(caller, |at| {
                        FrameAddress::from_instruction_pointer(at.pc() as u64)
                    });
                }
                Err(framehop::Error::CouldNotReadStack(at))
                    if capture.copied.is_cut && at as usize > copy.start =>
                {
                    break Flags::TRUNCATED;
                }
                Err(_) => break Flags::BROKEN,
            }
        };
        // Frame pointers may lead through code that nobody has named, but not end in it.
        let known = self
            .stack
            .callers
            .iter()
            .rposition(|&caller| self.is_code(caller))
            .map_or(0, |last| last + 1);
        let has_junk = known < self.stack.callers.len();
        self.stack.callers.truncate(known);
        if has_junk { Flags::BROKEN } else { flags }
    }

    fn scan(&mut self, sp: usize, copy: StackCopy<'_>, limit: usize, is_cut: bool) -> Flags {
        let room = limit.saturating_sub(self.stack.callers.len() + 1);
        let slots: Vec<Word> = (0..room).map(|_| Word::new(0)).collect();
        let mut scan = StackScan::new(sp, copy, |word| self.is_code(word)).max_words(usize::MAX);
        let walked = internals::walk_into(&slots, |frames| {
            scan.walk(frames);
            true
        });
        let (len, flags) = walked.unwrap_or_default();
        self.stack.callers.extend(slots.iter().take(len).map(Word::get));
        flags | if is_cut { Flags::TRUNCATED } else { Flags::empty() }
    }
}
