//! aarch64. Registers have their DWARF numbers.

use super::{Instruction, Target};
use crate::hosted::modules::memory::Memory;

pub const REGISTERS: usize = 32;
pub const FP: u8 = 29;
pub const SP: u8 = 31;
pub const RETURN_ADDRESS: u8 = 30;
pub const HAS_LINK_REGISTER: bool = true;
/// What functions save for their callers.
pub const SAVED: [u8; 12] = [RETURN_ADDRESS, FP, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28];
pub const CALL_LENGTHS: &[usize] = &[4];

/// Linux's way back from a signal handler: `mov x8, #139; svc #0`.
pub const SIGNAL_RETURN: [u8; 8] = [0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];
/// How far above the stack pointer the interrupted registers then lie: past a `siginfo_t`, the
/// start of a `ucontext_t` and the address of the fault.
pub const SIGNAL_CONTEXT: usize = 128 + 176 + 8;
/// Their order. The program counter follows.
pub const SIGNAL_REGISTERS: core::ops::Range<u8> = 0..32;

/// The bits of an address; those above them may hold a pointer's signature.
const ADDRESS_BITS: u32 = if cfg!(target_vendor = "apple") { 47 } else { 48 };

pub fn without_signature(address: usize) -> usize {
    address & ((1 << ADDRESS_BITS) - 1)
}

/// The instruction at `address`, and its length.
pub fn decode(memory: &Memory<'_>, address: usize) -> Option<(Instruction, usize)> {
    const BTI_C: u32 = 0xd503_245f;
    let word = u32::from_le_bytes(memory.bytes(address)?);
    // A signed count of instructions, in `bits` bits from bit `lowest` up.
    let relative = |lowest: u32, bits: u32| {
        let count = (word << (32 - lowest - bits)) as i32 >> (32 - bits);
        address.wrapping_add_signed(4 * count as isize)
    };
    // The masks of BLR, BR and RET take in the forms that check a signature.
    let instruction = match word {
        _ if word >> 26 == 0b10_0101 => Instruction::Call(Target::Address(relative(0, 26))),
        _ if word >> 26 == 0b00_0101 => Instruction::Jump(Target::Address(relative(0, 26))),
        _ if word & 0xfeff_f000 == 0xd63f_0000 => Instruction::Call(Target::Computed),
        _ if word & 0xfeff_f000 == 0xd61f_0000 => Instruction::Jump(Target::Computed),
        _ if word & 0xffff_f000 == 0xd65f_0000 => Instruction::Return,
        _ if word >> 24 == 0x54 => Instruction::Branch(relative(5, 19)),
        BTI_C => Instruction::LandingPad,
        _ => linkage_slot(memory, address, word)
            .map_or(Instruction::Other, |slot| Instruction::Jump(Target::Slot(slot))),
    };
    Some((instruction, 4))
}

/// The slot that a PLT entry jumps through, if `word` begins one: `adrp x16; ldr x17, [x16, …]`.
fn linkage_slot(memory: &Memory<'_>, address: usize, word: u32) -> Option<usize> {
    if word & 0x9f00_001f != 0x9000_0010 {
        return None;
    }
    let load = u32::from_le_bytes(memory.bytes(address + 4)?);
    let pages = ((word << 8) as i32 >> 13 << 2) as isize | (word >> 29 & 3) as isize;
    let page = (address & !0xfff).wrapping_add_signed(pages << 12);
    (load & 0xffc0_03ff == 0xf940_0211).then(|| page + 8 * (load >> 10 & 0xfff) as usize)
}
