//! The demo.

#![no_std]
#![no_main]

#[path = "../demo.rs"]
mod demo;

const KIB: usize = 32;
