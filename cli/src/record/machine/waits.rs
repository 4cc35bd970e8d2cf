//! Telling that a CPU waits, where its stub does not say.

use tickprof_unwind::arch::Cpu;

use super::interface::{AddressSpace, Content};
use super::ram::PAGE;

/// Hardware leaves a CPU that waits behind the instruction, which has four bytes, or two in Thumb code.
pub fn follows_wait(cpu: &Cpu, memory: &mut dyn AddressSpace) -> bool {
    let (start, mut bytes) = (cpu.pc.wrapping_sub(4), [0; 4]);
    let is_read = start % PAGE <= PAGE - 4 && memory.read(start, &mut bytes, Content::Code).is_ok();
    let waits = |bytes: &[u8]| cpu.frame.is_some_and(|frame| frame.arch.is_wait(bytes));
    is_read && (waits(&bytes) || waits(&bytes[2..]))
}
