//! Unwinding on x86_64.

use framehop::x86_64::{CacheX86_64, UnwindRegsX86_64, UnwinderX86_64};

use crate::hosted::modules::Table;
use crate::{Registers, StackReader};

pub type Unwinder = UnwinderX86_64<Table>;
pub type Cache = CacheX86_64;

pub(super) fn unwind_registers(registers: &Registers) -> UnwindRegsX86_64 {
    UnwindRegsX86_64::new(registers.pc as u64, registers.sp as u64, registers.fp as u64)
}

/// Steps out of code without unwind data that has not set its frame pointer, or has restored it.
pub(super) fn leave_frameless(
    registers: &mut UnwindRegsX86_64,
    stack: &impl StackReader,
    is_code: &dyn Fn(usize) -> bool,
) -> Option<u64> {
    let sp = registers.sp() as usize;
    let has_pushed_fp = stack.read(sp)? as u64 == registers.bp();
    let slot = if has_pushed_fp { sp + 8 } else { sp };
    let caller = stack.read(slot).filter(|&word| is_code(word))? as u64;
    registers.set_ip(caller);
    registers.set_sp(slot as u64 + 8);
    Some(caller)
}
