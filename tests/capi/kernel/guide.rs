//! The least of a kernel that the porting guide's Rust compiles in.

#![no_std]
#![deny(warnings)]
#![cfg_attr(target_arch = "x86_64", feature(abi_x86_interrupt))]

include!("guide/profiler.rs");

pub struct TrapFrame {
    pub pc: usize,
    pub sp: usize,
    pub fp: usize,
    pub link: usize,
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
    include!("guide/start.rs");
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

pub fn as_in_the_readme(pc: usize, sp: usize, fp: usize, link: usize) {
    let mut serial = Serial;
    include!("guide/readme.rs");
}
