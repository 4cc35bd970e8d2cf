//! QEMU's `pc` machine.

mod boot;
pub(crate) mod page_table;
mod timer;
mod traps;

pub(crate) use boot::{command_line, start_other_cpus};
use qemu_exit::QEMUExit;
pub use timer::*;
pub use traps::*;
use x86_64::instructions::port::Port;

use super::Register;
pub(crate) use super::uart_16550::{read_byte, write_byte};

pub const NAME: &str = "x86_64";

/// The physical address at which RAM starts.
pub const RAM: usize = 0;

const COM1: u16 = 0x3f8;

pub(crate) fn init(cpu: usize) {
    traps::init(cpu);
    timer::init();
}

/// Ends QEMU at once.
pub fn power_off(success: bool) -> ! {
    // SAFETY: QEMU is started with `isa-debug-exit` at this port. It cannot exit with 0.
    let qemu = unsafe { qemu_exit::X86::new(0xf4, 33) };
    if success { qemu.exit_success() } else { qemu.exit_failure() }
}

pub(super) fn read_uart(register: u8) -> u8 {
    // SAFETY: a register of the serial port, which reaches no memory.
    unsafe { Port::new(COM1 + u16::from(register)).read() }
}

pub(super) fn write_uart(register: u8, value: u8) {
    write_port(COM1 + u16::from(register), value);
}

fn write_port(port: u16, value: u8) {
    // SAFETY: this folder names only ports of the serial line, the PIC and the PIT. None reaches memory.
    unsafe { Port::new(port).write(value) }
}

fn local_apic(offset: usize) -> Register<u32> {
    // SAFETY: each CPU finds its own APIC here, with 32-bit registers.
    unsafe { Register::at(0xfee0_0000 + offset) }
}
