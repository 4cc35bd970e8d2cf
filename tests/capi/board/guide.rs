//! The least of a firmware that the porting guide's Rust for a Cortex-M compiles in.

#![no_std]
#![deny(warnings)]

const CODE_START: usize = 0;
const CODE_END: usize = 256 << 10;
const RAM_START: usize = 0x2000_0000;
const RAM_END: usize = RAM_START + (64 << 10);
const CPU_HZ: u32 = 12_000_000;

include!("guide/cortex_m.rs");

pub fn boot() {
    include!("guide/cortex_m_start.rs");
}
