//! The devices of QEMU's `virt` for RISC-V.

use core::ptr;

pub(crate) fn send(byte: u8) {
    // SAFETY: this is the serial port's data register.
    unsafe { ptr::with_exposed_provenance_mut::<u8>(0x1000_0000).write_volatile(byte) };
}

pub fn exit(success: bool) -> ! {
    let code = if success { 0x5555 } else { 0x1_3333 };
    loop {
        // SAFETY: this is the power switch.
        unsafe { ptr::with_exposed_provenance_mut::<u32>(0x10_0000).write_volatile(code) };
    }
}

/// Good for the first seven minutes.
pub fn nanoseconds() -> u64 {
    // SAFETY: this is the lower half of the CLINT's `mtime`.
    100 * u64::from(unsafe { ptr::with_exposed_provenance::<u32>(0x200_bff8).read_volatile() })
}
