//! The generic timer: the physical one as an IRQ, and the virtual one as an FIQ.
//!
//! Both hold their line until they are set anew, which each handler does. So the GIC's
//! acknowledgement is not needed, and an IRQ's handler cannot take an FIQ's by mistake.

use aarch64_cpu::registers::{
    CNTFRQ_EL0, CNTP_CTL_EL0, CNTP_CVAL_EL0, CNTPCT_EL0, CNTV_CTL_EL0, CNTV_CVAL_EL0, Readable,
    Writeable,
};
use abi::CLOCK_HZ;

use super::Register;

const VIRTUAL_TIMER: usize = 27;
const PHYSICAL_TIMER: usize = 30;

const DISTRIBUTOR_CONTROL: usize = 0;
const GROUPS: usize = 0x80;
const ENABLE: usize = 0x100;
const PRIORITIES: usize = 0x400;
const CPU_CONTROL: usize = 0x1_0000;
const PRIORITY_MASK: usize = 0x1_0004;

fn gic<T>(offset: usize) -> Register<T> {
    // SAFETY: the machine has a GICv2 here, and its CPU interface 64 KiB further on.
    unsafe { Register::at(0x0800_0000 + offset) }
}

pub(super) fn init() {
    const BOTH_GROUPS: u32 = 0b11;
    const GROUP_0_AS_FIQ: u32 = 1 << 3;
    gic(GROUPS).write(1u32 << PHYSICAL_TIMER);
    // The virtual timer keeps priority 0, the highest, so a masked IRQ does not hold it back.
    gic(PRIORITIES + PHYSICAL_TIMER).write(0x80u8);
    gic(ENABLE).write(1u32 << PHYSICAL_TIMER | 1 << VIRTUAL_TIMER);
    gic(DISTRIBUTOR_CONTROL).write(BOTH_GROUPS);
    gic(PRIORITY_MASK).write(0xffu32);
    gic(CPU_CONTROL).write(BOTH_GROUPS | GROUP_0_AS_FIQ);
    CNTP_CTL_EL0.write(CNTP_CTL_EL0::ENABLE::SET);
}

/// The time, in ticks of [`CLOCK_HZ`].
pub fn now() -> u64 {
    let (count, rate) = (CNTPCT_EL0.get(), CNTFRQ_EL0.get());
    count / rate * CLOCK_HZ + count % rate * CLOCK_HZ / rate
}

fn count_at(time: u64) -> u64 {
    let rate = CNTFRQ_EL0.get();
    time / CLOCK_HZ * rate + (time % CLOCK_HZ * rate).div_ceil(CLOCK_HZ)
}

/// Interrupts this CPU once, at `deadline`.
pub fn set_timer(deadline: u64) {
    CNTP_CVAL_EL0.set(count_at(deadline));
}

pub(crate) fn start_unmaskable_timer(deadline: u64) {
    set_unmaskable_timer(deadline);
    CNTV_CTL_EL0.write(CNTV_CTL_EL0::ENABLE::SET);
}

/// With no hypervisor, the virtual count is the physical one.
pub(super) fn set_unmaskable_timer(deadline: u64) {
    CNTV_CVAL_EL0.set(count_at(deadline));
}
