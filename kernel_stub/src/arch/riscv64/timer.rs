//! The `time` register as the clock, and the timer that OpenSBI keeps for each hart.

use abi::CLOCK_HZ;
use riscv::register::time;

/// QEMU's rate. A kernel for real machines reads it from the device tree.
const TIME_HZ: u64 = 10_000_000;

/// The time, in ticks of [`CLOCK_HZ`].
pub fn now() -> u64 {
    time::read64() / (TIME_HZ / CLOCK_HZ)
}

/// Interrupts this CPU once, at `deadline`.
pub fn set_timer(deadline: u64) {
    sbi_rt::set_timer(deadline * (TIME_HZ / CLOCK_HZ));
}

pub(crate) fn start_unmaskable_timer(_deadline: u64) {
    panic!("supervisor mode has no interrupt that cannot be masked");
}
