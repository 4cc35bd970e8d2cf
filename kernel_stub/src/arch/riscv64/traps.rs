//! The trap entry, and the registers it saves.

use core::arch::{asm, global_asm};

use riscv::asm::wfi;
use riscv::register::stvec::{self, Stvec, TrapMode};
use riscv::register::{scause, sie, sscratch};

use crate::paging::Access;
use crate::trap::{self, Trap};

// Bits of `sstatus`.
const INTERRUPTS_ON: usize = 1 << 1;
const INTERRUPTS_WERE_ON: usize = 1 << 5;
const WAS_SUPERVISOR: usize = 1 << 8;

// Register numbers.
const RA: usize = 1;
const SP: usize = 2;
const FP: usize = 8;
const A0: usize = 10;

/// The registers of the code that a trap interrupted.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TrapFrame {
    x: [usize; 32],
    sepc: usize,
    sstatus: usize,
}

impl TrapFrame {
    /// At the first instruction of `entry`, as if it had been called on the empty `stack`.
    pub(crate) fn calling(
        entry: usize,
        stack: usize,
        arguments: [usize; 4],
        access: Access,
    ) -> Self {
        let mut x = [0; 32];
        x[SP] = stack;
        x[A0..A0 + 4].copy_from_slice(&arguments);
        let mode = if access == Access::Kernel { WAS_SUPERVISOR } else { 0 };
        Self { x, sepc: entry, sstatus: mode | INTERRUPTS_WERE_ON }
    }

    pub fn pc(&self) -> usize {
        self.sepc
    }

    pub fn sp(&self) -> usize {
        self.x[SP]
    }

    pub fn fp(&self) -> usize {
        self.x[FP]
    }

    pub fn link(&self) -> usize {
        self.x[RA]
    }

    pub fn is_masked(&self) -> bool {
        self.sstatus & INTERRUPTS_WERE_ON == 0
    }

    pub fn access(&self) -> Access {
        if self.sstatus & WAS_SUPERVISOR == 0 { Access::User } else { Access::Kernel }
    }

    pub(crate) fn arguments(&self) -> [usize; 4] {
        core::array::from_fn(|index| self.x[A0 + index])
    }

    pub(crate) fn set_result(&mut self, result: usize) {
        self.x[A0] = result;
    }
}

global_asm!(
    r#"
    .balign 4
    .global trap_entry
    .type trap_entry, @function
trap_entry:
    csrrw sp, sscratch, sp
    addi sp, sp, -{frame_size}
    .irp n, 1,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    sd x\n, \n * 8(sp)
    .endr
    addi t0, sp, {frame_size}
    csrrw t0, sscratch, t0
    csrr t1, sepc
    csrr t2, sstatus
    sd t0, 2 * 8(sp)
    sd t1, 32 * 8(sp)
    sd t2, 33 * 8(sp)
    mv a0, sp
    li fp, 0
    call {dispatch}

    ld t1, 32 * 8(sp)
    ld t2, 33 * 8(sp)
    csrw sepc, t1
    csrw sstatus, t2
    .irp n, 1,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,2
    ld x\n, \n * 8(sp)
    .endr
    sret
    .size trap_entry, . - trap_entry
    "#,
    frame_size = const size_of::<TrapFrame>(),
    dispatch = sym dispatch,
);

unsafe extern "C" {
    static trap_entry: u8;
}

extern "C" fn dispatch(frame: &mut TrapFrame) {
    const TIMER: usize = 1 << 63 | 5;
    const BREAKPOINT: usize = 3;
    const USER_CALL: usize = 8;
    let trap = match scause::read().bits() {
        TIMER => Trap::Timer,
        BREAKPOINT | USER_CALL => {
            frame.sepc += 4;
            Trap::Call
        }
        cause => Trap::Fault(cause),
    };
    trap::handle(trap, frame);
}

pub(super) fn init() {
    // SAFETY: `trap_entry` is made for this, and the boot code has set `sscratch` for it.
    unsafe {
        stvec::write(Stvec::new((&raw const trap_entry).addr(), TrapMode::Direct));
        sie::set_stimer();
    }
}

/// This CPU's number.
pub fn cpu() -> usize {
    // SAFETY: the boot code leaves it where `sscratch` points.
    unsafe { core::ptr::with_exposed_provenance::<usize>(sscratch::read()).read() }
}

/// Traps into the scheduler. An `ecall` would go to OpenSBI.
pub(crate) fn reschedule() {
    // SAFETY: the trap gives every register back, and skips these four bytes.
    unsafe { asm!(".option push", ".option norvc", "ebreak", ".option pop") };
}

/// Masks interrupts, and says whether they were on.
pub fn mask_interrupts() -> bool {
    let before: usize;
    // SAFETY: it only masks. Without `nomem`, no access moves across it.
    unsafe {
        asm!("csrrci {}, sstatus, {}", out(reg) before, const INTERRUPTS_ON, options(nostack))
    };
    before & INTERRUPTS_ON != 0
}

pub(crate) fn unmask_interrupts() {
    // SAFETY: the trap entry is in place. Without `nomem`, no access moves across it.
    unsafe { asm!("csrsi sstatus, {}", const INTERRUPTS_ON, options(nostack)) };
}

/// Rests until an interrupt comes.
pub fn halt() {
    wfi();
}
