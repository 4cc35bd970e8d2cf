//! The exception vectors, and the registers they save. Threads run on `SP_EL0`, traps on `SP_EL1`.

use core::arch::{asm, global_asm};

use aarch64_cpu::asm::wfi;
use aarch64_cpu::registers::{DAIF, ESR_EL1, Readable, TPIDR_EL1, VBAR_EL1, Writeable};

use super::timer::set_unmaskable_timer;
use crate::paging::Access;
use crate::timer;
use crate::trap::{self, Trap};

// Bits of the saved program status.
const ON_SP_EL1: usize = 1;
const AT_EL1: usize = 1 << 2;
const IRQ_MASKED: usize = 1 << 7;

// Which of each four vectors was taken.
const SYNCHRONOUS: usize = 0;
const IRQ: usize = 1;
const FIQ: usize = 2;

/// The registers of the code that a trap interrupted.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TrapFrame {
    x: [usize; 31],
    sp_el0: usize,
    elr: usize,
    spsr: usize,
}

impl TrapFrame {
    /// At the first instruction of `entry`, as if it had been called on the empty `stack`.
    pub(crate) fn calling(
        entry: usize,
        stack: usize,
        arguments: [usize; 4],
        access: Access,
    ) -> Self {
        let mut x = [0; 31];
        x[..4].copy_from_slice(&arguments);
        Self {
            x,
            sp_el0: stack,
            elr: entry,
            spsr: if access == Access::Kernel { AT_EL1 } else { 0 },
        }
    }

    pub fn pc(&self) -> usize {
        self.elr
    }

    pub fn sp(&self) -> usize {
        // An FIQ that interrupts a trap pushes its frame right below that trap's stack pointer.
        if self.spsr & ON_SP_EL1 == 0 {
            self.sp_el0
        } else {
            (&raw const *self).addr() + size_of::<Self>()
        }
    }

    pub fn fp(&self) -> usize {
        self.x[29]
    }

    pub fn link(&self) -> usize {
        self.x[30]
    }

    pub fn is_masked(&self) -> bool {
        self.spsr & IRQ_MASKED != 0
    }

    pub fn access(&self) -> Access {
        if self.spsr & AT_EL1 == 0 { Access::User } else { Access::Kernel }
    }

    pub(crate) fn arguments(&self) -> [usize; 4] {
        core::array::from_fn(|index| self.x[index])
    }

    pub(crate) fn set_result(&mut self, result: usize) {
        self.x[0] = result;
    }
}

global_asm!(
    r#"
    .balign 2048
    .global trap_vectors
    .type trap_vectors, @function
trap_vectors:
    .rept 4
    .irp kind, 0, 1, 2, 3
    .balign 128
    sub sp, sp, #{frame_size}
    stp x0, x1, [sp]
    mov x1, #\kind
    b 1f
    .endr
    .endr

1:  .irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30
    str x\n, [sp, #\n * 8]
    .endr
    mrs x2, sp_el0
    mrs x3, elr_el1
    mrs x4, spsr_el1
    stp x2, x3, [sp, #31 * 8]
    str x4, [sp, #33 * 8]
    mov x29, #0
    mov x30, #0
    cmp x1, #{fiq}
    b.eq 2f
    msr daifclr, #1                     // all is saved, so an FIQ may interrupt this trap
2:  mov x0, sp
    bl {dispatch}

    msr daifset, #1
    ldp x2, x3, [sp, #31 * 8]
    ldr x4, [sp, #33 * 8]
    msr sp_el0, x2
    msr elr_el1, x3
    msr spsr_el1, x4
    .irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30
    ldr x\n, [sp, #\n * 8]
    .endr
    add sp, sp, #{frame_size}
    eret
    .size trap_vectors, . - trap_vectors
    "#,
    frame_size = const size_of::<TrapFrame>(),
    fiq = const FIQ,
    dispatch = sym dispatch,
);

unsafe extern "C" {
    static trap_vectors: u8;
}

extern "C" fn dispatch(frame: &mut TrapFrame, kind: usize) {
    const SUPERVISOR_CALL: u64 = 0x15;
    match kind {
        FIQ => set_unmaskable_timer(timer::on_unmaskable_interrupt(frame)),
        IRQ => trap::handle(Trap::Timer, frame),
        SYNCHRONOUS if ESR_EL1.read(ESR_EL1::EC) == SUPERVISOR_CALL => {
            trap::handle(Trap::Call, frame)
        }
        _ => trap::handle(Trap::Fault(ESR_EL1.get() as usize), frame),
    }
}

pub(super) fn init(cpu: usize) {
    TPIDR_EL1.set(cpu as u64);
    VBAR_EL1.set((&raw const trap_vectors).addr() as u64);
}

/// This CPU's number.
pub fn cpu() -> usize {
    // The register is 0 from reset, which serves the first CPU until `init`.
    TPIDR_EL1.get() as usize
}

/// Traps into the scheduler.
pub(crate) fn reschedule() {
    // SAFETY: the trap gives every register back.
    unsafe { asm!("svc #0") };
}

/// Masks IRQs, and says whether they were on.
pub fn mask_interrupts() -> bool {
    let were_on = !DAIF.is_set(DAIF::I);
    // SAFETY: it only masks. Without `nomem`, no access moves across it.
    unsafe { asm!("msr daifset, #2", options(nostack)) };
    were_on
}

pub(crate) fn unmask_interrupts() {
    // SAFETY: the vectors are in place. Without `nomem`, no access moves across it.
    unsafe { asm!("msr daifclr, #2", options(nostack)) };
}

/// Rests until an interrupt comes.
pub fn halt() {
    wfi();
}
