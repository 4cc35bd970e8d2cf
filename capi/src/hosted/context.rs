//! Events, labels, phases, generated code and allocations.

use core::ffi::c_int;

use tickprof::{Name, Phase, ThreadId, hosted};

use super::status::{DetailedFailure, export, status};
use crate::error::Failure;
use crate::freestanding::Code;
use crate::pointers::{Array, Text};

export! {
    tickprof_mark(text: Text) = text.get().map(hosted::mark);
    tickprof_move_code(from: usize, to: usize) = hosted::move_code(from, to);
    tickprof_retire_code(start: usize) = hosted::retire_code(start);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tickprof_event(code: u32, bytes: Array<u8>, size: usize) -> c_int {
    // SAFETY: this is the array's own length.
    status(|| unsafe { bytes.get(size) }.map(|bytes| hosted::event(code, bytes)))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_frame() {
    hosted::frame();
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_current_thread() -> ThreadId {
    hosted::current_thread()
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_name(text: Text) -> usize {
    text.get().map_or(0, |text| hosted::name(text).to_raw())
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_set_label(name: usize) -> usize {
    hosted::set_label(Name::from_raw(name)).map_or(0, Name::to_raw)
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_set_phase(phase: usize) -> usize {
    hosted::set_phase(Phase::from_raw(phase)).map_or(0, Phase::to_raw)
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_set_thread_phase(phase: usize) -> usize {
    hosted::set_thread_phase(Phase::from_raw(phase)).map_or(0, Phase::to_raw)
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_register_code(code: Option<&Code>) -> c_int {
    status(|| {
        hosted::register_code(code.ok_or(Failure::Invalid)?.get()?).map_err(DetailedFailure::from)
    })
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_allocated(size: usize) {
    hosted::allocated(size);
}
