//! QEMU's `virt` machine for Arm, at EL1.

mod boot;
pub(crate) mod page_table;
mod timer;
mod traps;

pub(crate) use boot::start_other_cpus;
use qemu_exit::QEMUExit;
pub use timer::*;
pub use traps::*;

use super::Register;
pub(crate) use super::device_tree::command_line;

pub const NAME: &str = "aarch64";

/// The physical address at which RAM starts.
pub const RAM: usize = 0x4000_0000;

// SAFETY: the machine has a PL011 serial port here.
const UART_DATA: Register<u32> = unsafe { Register::at(0x0900_0000) };
// SAFETY: as above.
const UART_FLAGS: Register<u32> = unsafe { Register::at(0x0900_0018) };
const NOTHING_RECEIVED: u32 = 1 << 4;
const TRANSMITTER_FULL: u32 = 1 << 5;

pub(crate) fn init(cpu: usize) {
    traps::init(cpu);
    timer::init();
}

/// Ends QEMU at once.
pub fn power_off(success: bool) -> ! {
    let qemu = qemu_exit::AArch64::new();
    if success { qemu.exit_success() } else { qemu.exit_failure() }
}

pub(crate) fn write_byte(byte: u8) {
    while UART_FLAGS.read() & TRANSMITTER_FULL != 0 {}
    UART_DATA.write(byte.into());
}

pub(crate) fn read_byte() -> Option<u8> {
    (UART_FLAGS.read() & NOTHING_RECEIVED == 0).then(|| UART_DATA.read() as u8)
}
