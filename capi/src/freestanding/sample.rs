//! The sample path.

use core::ffi::c_int;

use tickprof::{Allocation, Name, Phase, Registers};

use super::stack::{Stack, Walk};
use super::state::{profiler, with_profiler};
use crate::error::Failure;
use crate::pointers::given;

pub const USER: u32 = 1;
pub const IDLE: u32 = 2;
pub const MASKED: u32 = 4;
pub const KERNEL: u32 = 256;

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Sample {
    pub pc: usize,
    pub cpu: usize,
    pub thread: usize,
    pub program: usize,
    pub label: usize,
    pub phase: usize,
    pub time: u64,
    pub flags: u32,
    pub weight: u32,
    pub reserved: [usize; 2],
}

impl Sample {
    #[inline(never)]
    pub fn convert(&self, walk: &Walk<'_>) -> tickprof::Sample {
        let mut sample = tickprof::Sample::new(self.pc);
        if walk.is_user == Some(true) {
            sample = sample.user(self.program);
        } else if let Some(program) = given(self.program) {
            sample = sample.program(program);
        }
        self.add_to(sample)
    }

    /// Adds all but the PC, the mode and the program.
    #[inline(always)]
    pub fn add_to(&self, sample: tickprof::Sample) -> tickprof::Sample {
        let mut sample = sample
            .cpu(self.cpu)
            .idle(self.flags & IDLE != 0)
            .masked(self.flags & MASKED != 0)
            .label(Name::from_raw(self.label))
            .phase(Phase::from_raw(self.phase));
        if let Some(thread) = given(self.thread) {
            sample = sample.thread(thread);
        }
        if let Some(time) = given(self.time) {
            sample = sample.time(time);
        }
        given(self.weight).map_or(sample, |weight| sample.weight(weight))
    }

    #[inline(never)]
    pub fn walk<'a>(&self, stack: Option<&'a Stack>) -> Walk<'a> {
        let is_user =
            self.flags & USER != 0 || (self.program != 0 && stack.and_then(Stack::user).is_none());
        Walk { stack, is_user: (is_user || self.flags & KERNEL != 0).then_some(is_user) }
    }
}

/// The one copy of the core's `record`, which is always inlined.
#[inline(never)]
fn record(sample: &Sample, walk: Walk<'_>, allocation: Option<&Allocation>) {
    if let Some(profiler) = profiler().filter(|found| found.is_running()) {
        let sample = sample.convert(&walk);
        profiler.record_stack(allocation.map_or(sample, |of| sample.allocation(*of)), walk);
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn tickprof_core_record_trap(
    pc: usize,
    sp: usize,
    fp: usize,
    link: usize,
    is_user: c_int,
    more: Option<&Sample>,
) {
    // SAFETY: the header asks for the interrupted registers, so `sp` is a user's or on a stack.
    let stack = unsafe { Stack::new(sp, fp, link) };
    let walk = Walk { stack: Some(&stack), is_user: Some(is_user != 0) };
    let mut sample = more.copied().unwrap_or_default();
    sample.pc = pc;
    record(&sample, walk, None);
}

#[unsafe(no_mangle)]
pub extern "C" fn tickprof_core_record(sample: Option<&Sample>, stack: Option<&Stack>) {
    if let Some(sample) = sample {
        record(sample, sample.walk(stack), None);
    }
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_allocated(size: usize, sample: Option<&Sample>, stack: Option<&Stack>) {
    let Some(profiler) = profiler() else { return };
    let cpu = sample.map_or(0, |sample| sample.cpu);
    let Some(allocation) = profiler.choose_allocation(cpu, size) else { return };
    let mut sample = sample.copied().unwrap_or_default();
    let (mut own, mut stack) = (stack.copied().unwrap_or_default(), stack);
    if sample.pc == 0 {
        // SAFETY: the stack is walked before this function returns.
        sample.pc = unsafe { own.start_at_caller(Registers::here()) };
        sample.flags |= KERNEL;
        stack = Some(&own);
    }
    record(&sample, sample.walk(stack), Some(&allocation));
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_snapshot(sample: Option<&Sample>, stack: Option<&Stack>) -> c_int {
    with_profiler(|profiler| {
        let sample = sample.ok_or(Failure::Invalid)?;
        let walk = sample.walk(stack);
        profiler.snapshot(sample.convert(&walk), walk).map_err(Failure::from)
    })
}

#[unsafe(no_mangle)]
extern "C" fn tickprof_core_next_interval(cpu: usize, period: u32) -> u32 {
    profiler().map_or(period, |profiler| profiler.next_interval(cpu, period))
}
