//! `tickprof record` on kernels that have no profiler in them.
#![cfg(unix)]

mod addresses;
mod attach;
mod biases;
mod boards;
mod counts;
mod endings;
mod errors;
mod finding;
mod harm;
mod harness;
mod launchers;
mod lifecycle;
mod modes;
mod modules;
mod monitor;
mod probe;
mod relay;
mod stacks;
mod standstill;
mod time;
mod traps;
mod tutorial;
