//! Events, names and phases, and what lies at which address.

use core::ffi::c_int;

use tickprof::{Name, Phase, SourceLine, Stamp, ThreadId};

use super::state::{export, profiler, with_profiler};
use crate::error::Failure;
use crate::pointers::{Array, Reserved, Text, given};

fn stamp(time: u64, thread: usize) -> Stamp {
    let stamp = given(time).map_or(Stamp::new(), |time| Stamp::new().time(time));
    given(thread).map_or(stamp, |thread| stamp.thread(thread))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tickprof_core_event(
    time: u64,
    thread: usize,
    code: u32,
    bytes: Array<u8>,
    size: usize,
) -> c_int {
    with_profiler(|profiler| {
        // SAFETY: this is the array's own length.
        let bytes = unsafe { bytes.get(size) }?;
        profiler.event(stamp(time, thread), code, bytes).map_err(Failure::from)
    })
}

export! { |profiler|
    tickprof_core_mark(time: u64, thread: usize, text: Text) =
        profiler.mark(stamp(time, thread), text.get()?);
    tickprof_core_frame(time: u64, thread: usize) = profiler.frame(stamp(time, thread));
    tickprof_core_name_thread(thread: ThreadId, name: Text) = profiler.name_thread(thread, name.get()?);
    tickprof_core_remove_module(program: usize, start: usize) = profiler.remove_module(program, start);
    tickprof_core_register_code(code: Option<&Code>) =
        profiler.register_code(code.ok_or(Failure::Invalid)?.get()?);
    tickprof_core_move_code(from: usize, to: usize) = profiler.move_code(from, to);
    tickprof_core_retire_code(start: usize) = profiler.retire_code(start);
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_name(text: Text) -> usize {
    profiler().and_then(|profiler| profiler.name(text.get().ok()?).ok()).map_or(0, Name::to_raw)
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_program(name: Text) -> usize {
    profiler().zip(name.bytes().ok()).map_or(0, |(profiler, name)| profiler.program(name))
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_phase(name: usize, dropped: c_int) -> usize {
    let phase = if dropped != 0 { Phase::dropped } else { Phase::flagged };
    Name::from_raw(name).map_or(0, |name| phase(name).to_raw())
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_set_phase(phase: usize) -> usize {
    profiler()
        .and_then(|profiler| profiler.set_phase(Phase::from_raw(phase)))
        .map_or(0, Phase::to_raw)
}

#[repr(C)]
struct Module {
    path: Text,
    program: usize,
    start: usize,
    end: usize,
    build_id: Array<u8>,
    build_id_size: usize,
    reserved: Reserved<4>,
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_add_module(module: Option<&Module>) -> c_int {
    with_profiler(|profiler| {
        let is_valid = |module: &&Module| module.start <= module.end && module.reserved.is_zero();
        let module = module.filter(is_valid).ok_or(Failure::Invalid)?;
        // SAFETY: this is the array's own length.
        let build_id = unsafe { module.build_id.get(module.build_id_size) }?;
        let named = tickprof::Module::new(module.path.get()?).build_id(build_id);
        profiler
            .add_module(named.program(module.program).range(module.start..module.end))
            .map_err(Failure::from)
    })
}

#[repr(C)]
pub struct Code {
    name: Text,
    start: usize,
    size: usize,
    file: Text,
    lines: Array<SourceLine>,
    line_count: usize,
    reserved: Reserved<4>,
}

impl Code {
    pub fn get(&self) -> Result<tickprof::Code<'_>, Failure> {
        let end = self.start.checked_add(self.size).filter(|_| self.reserved.is_zero());
        let range = self.start..end.ok_or(Failure::Invalid)?;
        let file = if self.file.is_null() { "" } else { self.file.get()? };
        // SAFETY: this is the array's own length.
        let lines = unsafe { self.lines.get(self.line_count) }?;
        Ok(tickprof::Code::new(self.name.get()?, range).source(file, lines))
    }
}
