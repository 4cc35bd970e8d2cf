//! Changing what is sampled, and getting the data out.

use core::ffi::c_int;
use core::fmt::Write;
use core::mem::MaybeUninit;

use tickprof::{ThreadId, hosted};

use super::status::{DetailedFailure, export, status};
use crate::error::Failure;
use crate::freestanding::{Recorded, Status, WriteFunction, Writer};
use crate::pointers::{Context, given};

export! {
    tickprof_start() = hosted::start();
    tickprof_stop() = hosted::stop();
    tickprof_pause() = hosted::pause();
    tickprof_resume() = hosted::resume();
    tickprof_clear() = hosted::clear();
    tickprof_flush() = hosted::flush();
    tickprof_snapshot() = hosted::__preload::snapshot();
    tickprof_set_rate(rate: u32) = hosted::set_rate(rate);
    tickprof_set_capacity_kib(kib: usize) = hosted::set_capacity_kib(kib);
    tickprof_stop_after(samples: usize) = hosted::stop_after(given(samples));
    tickprof_pause_thread(thread: ThreadId) = hosted::pause_thread(thread);
    tickprof_resume_thread(thread: ThreadId) = hosted::resume_thread(thread);
    tickprof_hide_thread(thread: ThreadId, hidden: c_int) = hosted::hide_thread(thread, hidden != 0);
    tickprof_choose_thread(thread: ThreadId, chosen: c_int) = hosted::choose_thread(thread, chosen != 0);
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_is_running() -> c_int {
    hosted::is_running().into()
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_get_status(out: Option<&mut MaybeUninit<Status>>) -> c_int {
    status(|| {
        out.ok_or(Failure::Invalid)?.write(hosted::status()?.into());
        Ok::<_, DetailedFailure>(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_dump(write: WriteFunction, context: Context) -> c_int {
    status(|| {
        let (mut writer, mut text) = (Writer::new(write, context)?, Vec::new());
        hosted::dump(&mut text)?;
        writer
            .write_str(&String::from_utf8_lossy(&text))
            .map_err(|_| DetailedFailure::from(Failure::Write))
    })
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_read(
    visit: Option<extern "C" fn(Context, &Recorded)>,
    context: Context,
) -> c_int {
    status(|| {
        let visit = visit.ok_or(Failure::Invalid)?;
        hosted::read(|recorded| visit(context, &recorded.into())).map_err(DetailedFailure::from)
    })
}
