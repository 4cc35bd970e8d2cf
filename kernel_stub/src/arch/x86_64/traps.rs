//! Descriptor tables, the trap entry, and the registers it saves.

use core::arch::{asm, global_asm};

use spin::Once;
use x86_64::instructions::segmentation::{CS, SS, Segment};
use x86_64::instructions::tables::{lidt, load_tss};
use x86_64::instructions::{hlt, interrupts};
use x86_64::structures::DescriptorTablePointer;
use x86_64::structures::gdt::{Descriptor, GlobalDescriptorTable, SegmentSelector};
use x86_64::structures::idt::Entry;
use x86_64::structures::tss::TaskStateSegment;
use x86_64::{PrivilegeLevel, VirtAddr};

use super::timer::{end_of_interrupt, set_unmaskable_timer};
use crate::paging::Access;
use crate::stack::{Stack, TRAP_STACKS};
use crate::trap::{self, Trap};
use crate::{MAX_CPUS, timer};

const NMI_VECTOR: u8 = 2;
pub const TIMER_VECTOR: u8 = 32;
pub(super) const SPURIOUS_VECTOR: u8 = 47;
const CALL_VECTOR: u8 = 48;
const VECTORS: usize = 49;

// The GDT: null, these four, then a task state segment of two entries for each CPU.
const KERNEL_CODE: u16 = 8;
const KERNEL_DATA: u16 = 16;
const USER_CODE: u16 = 24 | 3;
const USER_DATA: u16 = 32 | 3;
const FIRST_TSS: u16 = 40;

const INTERRUPTS_ON: usize = 1 << 9;

/// The registers of the code that a trap interrupted.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct TrapFrame {
    /// rdi, rsi, rdx and rcx.
    arguments: [usize; 4],
    rbp: usize,
    others: [usize; 10],
    vector: usize,
    error_code: usize,
    rip: usize,
    cs: usize,
    rflags: usize,
    rsp: usize,
    ss: usize,
}

impl TrapFrame {
    /// At the first instruction of `entry`, as if it had been called on the empty `stack`.
    pub(crate) fn calling(
        entry: usize,
        stack: usize,
        arguments: [usize; 4],
        access: Access,
    ) -> Self {
        let (cs, ss) = match access {
            Access::Kernel => (KERNEL_CODE.into(), KERNEL_DATA.into()),
            Access::User => (USER_CODE.into(), USER_DATA.into()),
        };
        let rsp = stack.wrapping_sub(8);
        Self { arguments, rip: entry, cs, rflags: INTERRUPTS_ON, rsp, ss, ..Self::default() }
    }

    pub fn pc(&self) -> usize {
        self.rip
    }

    pub fn sp(&self) -> usize {
        self.rsp
    }

    pub fn fp(&self) -> usize {
        self.rbp
    }

    /// x86 has no link register.
    pub fn link(&self) -> usize {
        0
    }

    pub fn is_masked(&self) -> bool {
        self.rflags & INTERRUPTS_ON == 0
    }

    pub fn access(&self) -> Access {
        if self.cs & 3 == 0 { Access::Kernel } else { Access::User }
    }

    pub(crate) fn arguments(&self) -> [usize; 4] {
        self.arguments
    }

    pub(crate) fn set_result(&mut self, result: usize) {
        self.arguments[0] = result;
    }
}

global_asm!(
    r#"
    .balign 16
    .global trap_entries
    .type trap_entries, @function
trap_entries:
    .set .Lvector, 0
    .rept {vectors}
    .balign 16
    .if ((0x60227d00 >> .Lvector) & 1) == 0     # the CPU pushes an error code for the others
    push $0
    .endif
    push $.Lvector
    jmp .Lsave
    .set .Lvector, .Lvector + 1
    .endr
.Lsave:
    .irp register, r15, r14, r13, r12, r11, r10, r9, r8, rbx, rax, rbp, rcx, rdx, rsi, rdi
    push %\register
    .endr
    cld
    mov %rsp, %rdi
    xor %ebp, %ebp
    call {dispatch}
    .irp register, rdi, rsi, rdx, rcx, rbp, rax, rbx, r8, r9, r10, r11, r12, r13, r14, r15
    pop %\register
    .endr
    add $16, %rsp
    iretq
    .size trap_entries, . - trap_entries
    "#,
    vectors = const VECTORS,
    dispatch = sym dispatch,
    options(att_syntax),
);

unsafe extern "C" {
    static trap_entries: [[u8; 16]; VECTORS];
}

extern "C" fn dispatch(frame: &mut TrapFrame) {
    match frame.vector as u8 {
        NMI_VECTOR => set_unmaskable_timer(timer::on_unmaskable_interrupt(frame)),
        TIMER_VECTOR => {
            end_of_interrupt();
            trap::handle(Trap::Timer, frame);
        }
        SPURIOUS_VECTOR => {}
        CALL_VECTOR => trap::handle(Trap::Call, frame),
        _ => trap::handle(Trap::Fault(frame.vector), frame),
    }
}

pub(super) fn init(cpu: usize) {
    static TASK_STATES: Once<[TaskStateSegment; MAX_CPUS]> = Once::new();
    static GDT: Once<GlobalDescriptorTable<{ 5 + 2 * MAX_CPUS }>> = Once::new();
    static IDT: Once<[Entry<()>; VECTORS]> = Once::new();

    let gdt = GDT.call_once(|| {
        let mut gdt = GlobalDescriptorTable::empty();
        gdt.append(Descriptor::kernel_code_segment());
        gdt.append(Descriptor::kernel_data_segment());
        gdt.append(Descriptor::user_code_segment());
        gdt.append(Descriptor::user_data_segment());
        for task_state in TASK_STATES.call_once(|| core::array::from_fn(task_state)) {
            gdt.append(Descriptor::tss_segment(task_state));
        }
        gdt
    });
    gdt.load();
    // SAFETY: the selectors name the entries appended above, and the tables are statics.
    unsafe {
        CS::set_reg(SegmentSelector(KERNEL_CODE));
        SS::set_reg(SegmentSelector(KERNEL_DATA));
        load_tss(SegmentSelector(FIRST_TSS + 16 * cpu as u16));
        let idt = IDT.call_once(|| core::array::from_fn(gate));
        lidt(&DescriptorTablePointer {
            limit: size_of_val(idt) as u16 - 1,
            base: VirtAddr::from_ptr(idt),
        });
    }
}

fn task_state(cpu: usize) -> TaskStateSegment {
    // An NMI can interrupt a trap, so it needs a stack apart.
    static NMI_STACKS: [Stack; MAX_CPUS] = [const { Stack::new() }; MAX_CPUS];
    let mut state = TaskStateSegment::new();
    state.interrupt_stack_table[0] = VirtAddr::new(TRAP_STACKS[cpu].top() as u64);
    state.interrupt_stack_table[1] = VirtAddr::new(NMI_STACKS[cpu].top() as u64);
    state
}

fn gate(vector: usize) -> Entry<()> {
    let mut gate = Entry::missing();
    // SAFETY: the assembly above has an entry for each vector, and `task_state` sets both stacks.
    let options = unsafe {
        let options = gate.set_handler_addr(VirtAddr::from_ptr(&raw const trap_entries[vector]));
        options.set_stack_index((vector == NMI_VECTOR.into()).into())
    };
    if vector == CALL_VECTOR.into() {
        options.set_privilege_level(PrivilegeLevel::Ring3);
    }
    gate
}

/// This CPU's number, which its task register gives away.
pub fn cpu() -> usize {
    let selector: u16;
    // SAFETY: it only reads a register.
    unsafe { asm!("str {:x}", out(reg) selector, options(nomem, nostack, preserves_flags)) };
    usize::from(selector.saturating_sub(FIRST_TSS) / 16)
}

/// Traps into the scheduler.
pub(crate) fn reschedule() {
    // SAFETY: the trap gives every register back.
    unsafe { asm!("int {}", const CALL_VECTOR) };
}

/// Masks interrupts, and says whether they were on.
pub fn mask_interrupts() -> bool {
    let were_on = interrupts::are_enabled();
    interrupts::disable();
    were_on
}

pub(crate) fn unmask_interrupts() {
    interrupts::enable();
}

/// Rests until an interrupt comes.
pub fn halt() {
    hlt();
}
