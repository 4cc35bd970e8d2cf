//! Getting the data out.

use core::ffi::c_int;
use core::{fmt, slice};

use tickprof::{Name, Profiler};

use super::sample::{IDLE, MASKED, Sample, USER};
use super::state::{export, profiler, with_profiler};
use crate::error::Failure;
use crate::pointers::Context;

const TRUNCATED: u32 = 8;
const BROKEN: u32 = 16;
const GUESSED: u32 = 32;
const ALLOCATION: u32 = 64;
const OUT_OF_BOUNDS: u32 = 128;

pub type Write = Option<extern "C" fn(Context, *const u8, usize) -> c_int>;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Writer {
    write: Write,
    context: Context,
}

impl Writer {
    pub fn new(write: Write, context: Context) -> Result<Self, Failure> {
        write.map(|_| Self { write, context }).ok_or(Failure::Invalid)
    }
}

impl fmt::Write for Writer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let write = self.write.ok_or(fmt::Error)?;
        if write(self.context, text.as_ptr(), text.len()) == 0 { Ok(()) } else { Err(fmt::Error) }
    }
}

export! { |profiler|
    tickprof_core_dump(write: Write, context: Context) =
        profiler.dump(&mut Writer::new(write, context)?);
    tickprof_core_finish(write: Write, context: Context) =
        profiler.finish(&mut Writer::new(write, context)?).map(drop);
    tickprof_core_dump_jos(write: Write, context: Context) =
        profiler.dump_jos(&mut Writer::new(write, context)?);
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_drain(write: Write, context: Context, max_bytes: usize) -> c_int {
    let mut written = 0;
    let status = with_profiler(|profiler| {
        let out = &mut Writer::new(write, context)?;
        written =
            if max_bytes == 0 { profiler.drain(out) } else { profiler.drain_some(out, max_bytes) }?;
        Ok(())
    });
    if status == 0 { written.try_into().unwrap_or(c_int::MAX) } else { status }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_just_finished() -> c_int {
    profiler().is_some_and(Profiler::just_finished).into()
}

#[repr(C)]
pub struct Recorded {
    sample: Sample,
    callers: *const usize,
    caller_count: usize,
    count: u64,
    weight: u64,
    allocation_size: usize,
    generation: usize,
}

impl From<tickprof::Recorded<'_>> for Recorded {
    fn from(recorded: tickprof::Recorded<'_>) -> Self {
        let flag = |flag, is_set| if is_set { flag } else { 0 };
        let sample = Sample {
            pc: recorded.pc(),
            cpu: recorded.cpu(),
            thread: recorded.thread().map_or(0, |thread| thread.0),
            program: recorded.program().unwrap_or(0),
            label: recorded.label().map_or(0, Name::to_raw),
            phase: recorded.phase().map_or(0, Name::to_raw),
            time: recorded.time().unwrap_or(0),
            flags: flag(USER, recorded.program().is_some())
                | flag(IDLE, recorded.is_idle())
                | flag(MASKED, recorded.is_masked())
                | flag(TRUNCATED, recorded.is_truncated())
                | flag(OUT_OF_BOUNDS, recorded.is_out_of_bounds())
                | flag(BROKEN, recorded.is_broken())
                | flag(GUESSED, recorded.is_guessed())
                | flag(ALLOCATION, recorded.allocation_size().is_some()),
            ..Sample::default()
        };
        Self {
            sample,
            callers: recorded.callers().as_ptr(),
            caller_count: recorded.callers().len(),
            count: recorded.count(),
            weight: recorded.weight().unwrap_or(0),
            allocation_size: recorded.allocation_size().unwrap_or(0),
            generation: recorded.generation(),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tickprof_core_read(
    buffer: *mut usize,
    words: usize,
    visit: Option<extern "C" fn(Context, &Recorded)>,
    context: Context,
) -> c_int {
    with_profiler(|profiler| {
        let visit = visit.ok_or(Failure::Invalid)?;
        let buffer = match words {
            0 => &mut [],
            _ if buffer.is_null() => return Err(Failure::Invalid),
            // SAFETY: the caller lends this many words, which may be uninitialized.
            _ => unsafe {
                (0..words).for_each(|index| buffer.add(index).write_volatile(0));
                slice::from_raw_parts_mut(buffer, words)
            },
        };
        Ok(profiler.read(buffer, |recorded| visit(context, &recorded.into()))?)
    })
}
