//! A console and a way out, through the debugger.

use core::arch::asm;

fn call(operation: usize, argument: usize) {
    // SAFETY: QEMU serves the request, and changes nothing but r0.
    unsafe {
        #[cfg(cortex_m)]
        asm!("bkpt 0xab", inout("r0") operation => _, in("r1") argument, options(nostack));
        #[cfg(not(cortex_m))]
        asm!("svc 0x123456", inout("r0") operation => _, in("r1") argument, options(nostack));
    }
}

pub(crate) fn send(byte: u8) {
    call(3, (&raw const byte).expose_provenance());
}

pub fn exit(success: bool) -> ! {
    loop {
        call(0x18, if success { 0x2_0026 } else { 0x2_0023 });
    }
}
