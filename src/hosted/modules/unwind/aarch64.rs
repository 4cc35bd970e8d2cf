//! Unwinding on aarch64.

use framehop::aarch64::{CacheAarch64, PtrAuthMask, UnwindRegsAarch64, UnwinderAarch64};

use crate::hosted::modules::Table;
use crate::{Registers, StackReader};

pub type Unwinder = UnwinderAarch64<Table>;
pub type Cache = CacheAarch64;

/// The bits of an address; those above them may hold a pointer's signature.
const ADDRESS_BITS: u32 = if cfg!(target_vendor = "apple") { 47 } else { 48 };

pub(super) fn unwind_registers(registers: &Registers) -> UnwindRegsAarch64 {
    let mask = PtrAuthMask((1 << ADDRESS_BITS) - 1);
    UnwindRegsAarch64::new_with_ptr_auth_mask(
        mask,
        registers.link as u64,
        registers.sp as u64,
        registers.fp as u64,
    )
}

/// Without unwind data, a link register that holds the caller looks just like one left over from an
/// earlier call. So it is not used: that can skip a caller, but never invents one.
pub(super) fn leave_frameless(
    _: &mut UnwindRegsAarch64,
    _: &impl StackReader,
    _: &dyn Fn(usize) -> bool,
) -> Option<u64> {
    None
}
