//! The least of a kernel that the porting guide's Rust compiles in.

#![no_std]
#![deny(warnings)]
#![cfg_attr(target_arch = "x86_64", feature(abi_x86_interrupt))]

const RAM_START: usize = 0;
const RAM_END: usize = 128 << 20;
const RAM_OFFSET: usize = 0xffff_8000_0000_0000;

include!("guide/profiler.rs");

pub struct TrapFrame {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    pub link: usize,
    pub is_user: bool,
}

pub struct Process {
    pub id: usize,
    pub name: &'static str,
    pub entry: Registers,
    pub page_table: usize,
}

#[repr(C)]
pub struct InterruptFrame(pub [usize; 5]);

struct Serial;

impl core::fmt::Write for Serial {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        core::hint::black_box(text);
        Ok(())
    }
}

pub fn boot() {
    #[cfg(target_arch = "x86_64")]
    include!("guide/pit.rs");
    #[cfg(target_arch = "x86_64")]
    include!("guide/nmi.rs");
    include!("guide/start.rs");
}

#[cfg(target_arch = "riscv64")]
pub fn in_machine_mode(stack: &'static mut [core::mem::MaybeUninit<u8>]) {
    include!("guide/machine_timer.rs");
}

pub fn in_a_process(registers: Registers, process: &Process) {
    include!("guide/user_stack.rs");
}

pub fn without_frame_pointers(registers: Registers) {
    const CODE_START: usize = 1 << 20;
    const CODE_END: usize = 2 << 20;
    include!("guide/stack_words.rs");
}

pub fn load(thread: &Process, start: usize, end: usize) -> Result<(), tickprof::Error> {
    include!("guide/names.rs");
    Ok(())
}

pub fn on_timer(frame: &TrapFrame, scheduler_tick: fn()) {
    include!("guide/trap_frame.rs");
    include!("guide/divider.rs");
}

#[cfg(target_arch = "x86_64")]
pub extern "x86-interrupt" fn timer_interrupt(_frame: InterruptFrame) {
    include!("guide/x86_interrupt.rs");
}

pub fn idle() {
    include!("guide/drain.rs");
}

pub fn as_in_the_readme(pc: usize, sp: usize, fp: usize, link: usize, is_user: bool) {
    let mut serial = Serial;
    include!("guide/readme.rs");
}
