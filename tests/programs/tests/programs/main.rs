//! Programs that do not know of the profiler, or only start it, must run as they do without it and
//! get true shares.

#![cfg(target_os = "linux")]

mod advice;
mod calls;
mod comparing;
mod harness;
mod hazards;
mod real;
mod record;
mod shares;
mod sources;
