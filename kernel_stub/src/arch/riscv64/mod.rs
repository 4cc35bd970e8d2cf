//! QEMU's `virt` machine for RISC-V, in supervisor mode above OpenSBI.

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
pub(crate) use super::uart_16550::{read_byte, write_byte};
use crate::memory::DIRECT_MAP;

pub const NAME: &str = "riscv64";

/// The physical address at which RAM starts.
pub const RAM: usize = 0x8000_0000;

pub(crate) fn init(_cpu: usize) {
    traps::init();
}

/// Ends QEMU at once.
pub fn power_off(success: bool) -> ! {
    // SAFETY: the machine has its test device at this physical address.
    let qemu = unsafe { qemu_exit::RISCV64::new((DIRECT_MAP + 0x10_0000) as u64) };
    if success { qemu.exit_success() } else { qemu.exit_failure() }
}

fn uart(register: u8) -> Register<u8> {
    // SAFETY: the machine has a 16550 serial port here.
    unsafe { Register::at(0x1000_0000 + usize::from(register)) }
}

pub(super) fn read_uart(register: u8) -> u8 {
    uart(register).read()
}

pub(super) fn write_uart(register: u8, value: u8) {
    uart(register).write(value);
}
