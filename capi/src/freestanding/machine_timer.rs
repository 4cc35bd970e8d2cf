//! Sampling from RISC-V's machine mode.

use core::ffi::c_int;
use core::mem::{MaybeUninit, transmute};
use core::ptr;
use core::sync::atomic::AtomicPtr;
use core::sync::atomic::Ordering::Relaxed;

use tickprof::{MachineTick, MachineTimer};

use super::sample::{KERNEL, MASKED, Sample, USER, tickprof_core_record};
use super::stack::Stack;
use super::state::{profiler, ram};
use crate::error::{Failure, status};
use crate::pointers::{Reserved, given};

type Record = extern "C" fn(&mut Sample, &mut Stack);

/// The last [`Record`] that any hart gave, or null.
static RECORD: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

#[repr(C)]
struct Settings {
    stack: *mut MaybeUninit<u8>,
    stack_size: usize,
    clint: usize,
    period: u32,
    supervisor_tick: u32,
    record: Option<Record>,
    reserved: Reserved<4>,
}

fn on_tick(tick: &MachineTick) {
    if !profiler().is_some_and(|profiler| profiler.is_running()) {
        return;
    }
    let registers = tick.registers();
    let mut sample = Sample {
        pc: registers.pc(),
        cpu: tick.hart(),
        time: tick.time(),
        flags: (u32::from(registers.is_masked()) * MASKED)
            | if registers.is_user() { USER } else { KERNEL },
        ..Sample::default()
    };
    // Machine mode has no paging: it can read a stack only at its physical address.
    let sp = if ram().is_some_and(|ram| ram.offset == 0) { registers.sp() } else { 0 };
    // SAFETY: without page tables it is 0.
    let mut stack = unsafe { Stack::new(sp, registers.fp(), registers.link()) };
    // SAFETY: it is null or a `Record`, and so is this type.
    match unsafe { transmute::<*mut (), Option<Record>>(RECORD.load(Relaxed)) } {
        Some(record) => record(&mut sample, &mut stack),
        None => tickprof_core_record(Some(&sample), Some(&stack)),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tickprof_core_start_machine_timer(settings: Option<&Settings>) -> c_int {
    status(|| {
        let is_valid = |given: &&Settings| !given.stack.is_null() && given.reserved.is_zero();
        let settings = settings.filter(is_valid).ok_or(Failure::Invalid)?;
        let timer = MachineTimer::new(on_tick).supervisor_tick(settings.supervisor_tick);
        let timer = given(settings.clint).map_or(timer, |address| timer.clint(address));
        let timer = given(settings.period).map_or(timer, |period| timer.period(period));
        // SAFETY: the header asks of the caller what `start` does.
        unsafe { timer.start(ptr::slice_from_raw_parts_mut(settings.stack, settings.stack_size)) }?;
        // In time, since the timer cannot fire while this hart is in machine mode.
        RECORD.store(settings.record.map_or(ptr::null_mut(), |record| record as *mut ()), Relaxed);
        Ok(())
    })
}
