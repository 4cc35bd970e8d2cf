//! The demo in the least RAM that a microcontroller's profiler takes.

#![no_std]
#![no_main]

#[path = "../demo.rs"]
mod demo;

const KIB: usize = 1;
