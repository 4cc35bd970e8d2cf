//! QEMU's `pc`, entered as by a multiboot loader, and sampled from the PIT.

use core::arch::{asm, global_asm};

pub const RAM: usize = 0;

const TIMER_VECTOR: usize = 32;

pub(crate) const fn large_page(physical: usize) -> usize {
    physical | 0x83
}

global_asm!(
    r#"
    .pushsection .text.boot, "ax"
    .long 0x1badb002, 0, -0x1badb002
    .global _start
_start:
    lgdt .Lgdt_pointer
    ljmp $8, $1f
1:  mov $0x10, %eax                     # large pages
    mov %eax, %cr4
    mov ${root}, %eax
    mov %eax, %cr3
    mov $0x80000015, %eax               # paging; and floating point traps
    mov %eax, %cr0
    mov $__stack_top, %esp
    xor %ebp, %ebp
    call kernel_main
    .balign 8
.Lgdt:
    .quad 0, 0x00cf9b000000ffff
.Lgdt_pointer:
    .word 15
    .long .Lgdt
    .popsection
    "#,
    root = sym crate::ROOT,
    options(att_syntax),
);

fn write_port(port: u16, byte: u8) {
    // SAFETY: none of the devices that this kernel writes to reaches memory.
    unsafe { asm!("out dx, al", in("dx") port, in("al") byte, options(nomem, nostack)) };
}

pub(crate) fn send(byte: u8) {
    write_port(0x3f8, byte);
}

pub fn exit(success: bool) -> ! {
    loop {
        write_port(0xf4, if success { 0x10 } else { 0 });
    }
}

/// Under `-icount`, the cycle counter counts these.
pub fn nanoseconds() -> u64 {
    // SAFETY: every i686 has the counter.
    unsafe { core::arch::x86::_rdtsc() }
}

#[repr(C)]
struct InterruptFrame([usize; 3]);

extern "x86-interrupt" fn on_interrupt(_: InterruptFrame) {
    // SAFETY: this is the handler's own body, and the timer pushes no error code.
    crate::on_timer(unsafe { tickprof::interrupted_registers!() });
}

/// Runs `work` under a timer of 1,000 Hz.
///
/// # Safety
///
/// The CPU is in the mode that it booted in, and no timer runs yet.
pub unsafe fn run_sampled(work: extern "C" fn() -> !) -> ! {
    #[repr(C, packed)]
    struct Table(u16, *const [usize; 2]);

    let (entry, mut gates) = (on_interrupt as *const () as usize, [[0; 2]; TIMER_VECTOR + 1]);
    gates[TIMER_VECTOR] = [entry & 0xffff | 8 << 16, entry & !0xffff | 0x8e00];
    let [low, high] = 1193_u16.to_le_bytes();
    // IRQ 0 alone, which the PIC ends by itself.
    let pic = [(0x20, 0x11), (0x21, TIMER_VECTOR as u8), (0x21, 4), (0x21, 3), (0x21, 0xfe)];
    for (port, byte) in pic.into_iter().chain([(0x43, 0x34), (0x40, low), (0x40, high)]) {
        write_port(port, byte);
    }
    let table = Table(size_of_val(&gates) as u16 - 1, gates.as_ptr());
    // SAFETY: the one gate leads to a handler, and `gates` lasts, since `work` never returns.
    unsafe { asm!("lidt [{}]", "sti", in(reg) &raw const table) };
    work()
}
