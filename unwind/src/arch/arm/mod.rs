//! 32-bit Arm: Armv7-A in Arm and Thumb code, and the Cortex-M.

mod cpu;
mod decode;
mod exception;
#[cfg(feature = "print")]
mod float;
#[cfg(feature = "print")]
mod print;
mod traps;

pub use self::cpu::{ARM_CPU, CORTEX_M_CPU};
use super::Arch;

const SP: u8 = 13;
const LR: u8 = 14;
const PC: u8 = 15;
/// Where a Cortex-M's [`Frame`](crate::Frame) keeps the process stack pointer.
pub const PROCESS_SP: u8 = 16;
/// And the number of the exception that it handles, or 0.
const EXCEPTION: u8 = 17;

/// Arm code. It also stands for a binary, whose [marks](crate::code::Marks) say where it is Thumb.
pub const ARM: &Arch = &Arch {
    name: "arm",
    family: "arm",
    word: 4,
    registers: 16,
    sp: SP,
    fp: 11,
    other_fp: Some(7),
    return_address: LR,
    has_link: true,
    signs_addresses: false,
    mode_bits: 1,
    // Compilers push the first four to keep the stack aligned.
    saved: &[LR, 11, 7, 4, 5, 6, 8, 9, 10, 0, 1, 2, 3],
    record: 0,
    signal_frame: None,
    hardware_frame: None,
    alignment: 2,
    call_lengths: &[4, 2],
    may_be_call: |bytes| {
        matches!(bytes, [_, 0xf0..=0xf7, _, 0xc0..=0xff, ..] | [_, _, _, 0xeb | 0xfa | 0xfb, ..])
    },
    decode: decode::arm,
    #[cfg(feature = "print")]
    print: print::arm,
    system_call_before: |bytes| (bytes[3] == 0xef).then_some((4, 0)),
    wakes_masked: true,
    unmasks_late: false,
};

pub const THUMB: &Arch = &Arch {
    fp: 7,
    system_call_before: |bytes| (bytes[3] == 0xdf).then_some((2, 0)),
    other_fp: Some(11),
    decode: decode::thumb,
    #[cfg(feature = "print")]
    print: print::thumb,
    ..*ARM
};

pub const CORTEX_M: &Arch =
    &Arch { name: "cortex-m", hardware_frame: Some(exception::FRAME), ..*THUMB };
