//! A Cortex-M's exceptions. A handler is an ordinary function, whose return address is a code that
//! says on which stack the hardware has pushed the interrupted registers, and how.

use super::{EXCEPTION, LR, PROCESS_SP, SP};
use crate::arch::HardwareFrame;
use crate::arch::cpu::bit;
use crate::trap::Kind;
use crate::{Frame, Memory, Place, Step, Stop};

/// What the link register holds at reset.
const NO_CALLER: u64 = 0xffff_ffff;
/// The bytes that the hardware always pushes, and those for the FPU.
const BASIC: i64 = 8 * 4;
const FLOATING: i64 = 18 * 4;
/// What Armv8-M may push below those, to hide a secure state: a signature, and `r4` to `r11`.
const HIDDEN: i64 = 10 * 4;

pub(super) const FRAME: &HardwareFrame = &HardwareFrame { interrupted, kind };

fn kind(handler: &Frame) -> Option<Kind> {
    match handler.get(EXCEPTION).ok()? {
        0 => None,
        3..=7 => Some(Kind::Fault),
        11 => Some(Kind::SystemCall),
        _ => Some(Kind::Interrupt),
    }
}

fn interrupted(handler: &Frame, stack: &dyn Memory) -> Option<Step> {
    let code = handler.place.pc();
    let is_code = code >> 7 == NO_CALLER >> 7 && !bit(code, 1);
    is_code.then(|| unstack(handler, code, stack))
}

fn unstack(handler: &Frame, code: u64, stack: &dyn Memory) -> Step {
    let (arch, mut frame) = (handler.arch, *handler);
    let (is_thread, has_floats) = (bit(code, 3), !bit(code, 4));
    let (is_secure, is_handler_secure) = (bit(code, 6), bit(code, 0));
    // Each security state has stacks of its own, and those of the other are not known.
    if is_secure != is_handler_secure {
        return Err(Stop::Needs(PROCESS_SP));
    }
    let mut sp = handler.get(if is_thread && bit(code, 2) { PROCESS_SP } else { SP })?;
    if !bit(code, 5) {
        for register in 4..12 {
            frame.set(register, handler.load(stack, sp, 4 * (i64::from(register) - 2)).ok());
        }
        sp = arch.add(sp, HIDDEN);
    }
    for (index, register) in (0..).zip([0, 1, 2, 3, 12, LR]) {
        frame.set(register, handler.load(stack, sp, 4 * index).ok());
    }
    let (pc, status) = (handler.load(stack, sp, 24)?, handler.load(stack, sp, 28)?);
    // The status has the Thumb bit, and the number of the exception that was interrupted.
    if !bit(status, 24) || (status & 0x1ff == 0) != is_thread {
        return Err(Stop::Broken);
    }
    let padding = 4 * i64::from(bit(status, 9));
    frame.set(SP, Some(arch.add(sp, BASIC + FLOATING * i64::from(has_floats) + padding)));
    frame.set(EXCEPTION, Some(status & 0x1ff));
    // The instruction that makes a call can be the last of its function.
    let call_length = if kind(handler) == Some(Kind::SystemCall) { 2 } else { 0 };
    frame.place = Place::Before(arch.add(pc & !1, -call_length));
    Ok(frame)
}

#[cfg(test)]
mod tests {
    use super::super::CORTEX_M;
    use super::*;

    /// The PC and the stack pointer behind `code`, with a frame that has `status` at `at` on both stacks.
    fn behind(
        code: u64,
        at: usize,
        status: u32,
        process_sp: Option<u64>,
    ) -> Option<Result<(u64, u64), Stop>> {
        let mut stack = [0; 256];
        stack[at + 24..][..8].copy_from_slice(&[0x400_u32, status].map(u32::to_le_bytes).concat());
        let mut handler = Frame::new(CORTEX_M, Place::Returning(code));
        handler.set(SP, Some(0x1000));
        handler.set(PROCESS_SP, process_sp);
        let step = interrupted(&handler, &vec![(0x1000, &stack[..]), (0x2000, &stack[..])]);
        step.map(|step| step.map(|frame| (frame.place.pc(), frame.sp())))
    }

    #[test]
    fn the_code_says_which_stack_has_the_frame_and_how_large_it_is() {
        let (thread, psp) = (1 << 24, Some(0x2000));
        for (code, at, status, sp) in [
            (0xffff_fff9, 0, thread, 0x1020),
            (0xffff_fff1, 0, thread | 11, 0x1020),
            (0xffff_fffd, 0, thread | 1 << 9, 0x2024),
            (0xffff_ffed, 0, thread, 0x2068),
            (0xffff_ffbc, 0, thread, 0x2020),
            (0xffff_ffd9, 40, thread, 0x1048),
        ] {
            assert_eq!(behind(code, at, status, psp), Some(Ok((0x400, sp))), "{code:x}");
        }
        assert_eq!(behind(0xffff_fffd, 0, thread, None), Some(Err(Stop::Needs(PROCESS_SP))));
        assert_eq!(behind(0xffff_fff9, 0, thread | 11, psp), Some(Err(Stop::Broken)));
        assert_eq!(behind(NO_CALLER, 0, thread, psp), None);
    }
}
