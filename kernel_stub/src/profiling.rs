//! All that connects tickprof to this kernel. Copy whichever way of sampling suits yours.

use core::ops::Range;
use core::sync::atomic::AtomicU32;

use abi::{CLOCK_HZ, FOREVER};
use tickprof::{
    Config, Error, FramePointers, Nanos, PageTables, Profiler, Registers, Sample, Sampler,
    StackRange, StaticProfiler, Sys, SysError, Task, ThreadId,
};

use crate::arch::{self, TrapFrame};
use crate::console::{Console, Unlocked};
use crate::memory::{DIRECT_MAP, RAM_END};
use crate::paging::Access;
use crate::thread::{self, Job, Priority};
use crate::timer::{self, Source};
use crate::{boot, exit, options, stack};

pub static PROFILER: StaticProfiler<4096> = StaticProfiler::new(); // KiB

// SAFETY: the direct map shows all of RAM in every address space, and only the kernel reads stacks.
pub const TABLES: PageTables = unsafe { PageTables::new(arch::RAM..RAM_END, DIRECT_MAP) };

/// Samples a second.
pub const RATE: u32 = 1000;

/// Writes the profile to the console.
pub fn dump(profiler: &Profiler) {
    for thread in thread::all() {
        // A name that does not fit is counted in the dump.
        let _ = profiler.name_thread(ThreadId(thread.id.0 as usize), thread.name);
    }
    profiler.dump(&mut Console).expect("the profiler was initialized");
}

pub(crate) fn on_panic() {
    // This writes nothing if the profiler was never started.
    let _ = PROFILER.dump(&mut Unlocked);
}

/// A walk over one of the kernel's stacks.
///
/// # Safety
/// `sp` lies in one, as it does wherever the kernel is interrupted.
pub unsafe fn kernel_stack(sp: usize, fp: usize, link: usize) -> FramePointers<StackRange> {
    // SAFETY: every kernel stack is mapped, and aligned to its size.
    let stack = unsafe { StackRange::to_boundary(sp, stack::SIZE) };
    FramePointers::new(sp, fp, stack).link(link)
}

/// Where the kernel's code lies.
pub fn code() -> Range<usize> {
    unsafe extern "C" {
        safe static __image_start: [u8; 0];
        safe static __code_end: [u8; 0];
    }
    (&raw const __image_start).addr()..(&raw const __code_end).addr()
}

// The first way: `record`, straight from the timer's handler.

/// The settings that describe this kernel's timer.
pub fn timer_config() -> Config<'static> {
    Config::new().cpus(boot::cpus()).rate(RATE).clock_hz(CLOCK_HZ)
}

pub fn start_from_timer(source: Source, config: Config) -> Result<(), Error> {
    PROFILER.init(config)?;
    exit::at_exit(Job::new(|| {
        PROFILER.stop();
        dump(&PROFILER);
    }));
    match options::text("walker") {
        Some("words") => timer::start_sampling(source, on_timer_without_frame_pointers),
        _ => timer::start_sampling(source, |frame| on_timer(&PROFILER, frame)),
    }
    Ok(())
}

impl TrapFrame {
    /// What was interrupted, and whether that was user mode.
    pub fn registers(&self) -> Registers {
        Registers::new(self.pc(), self.sp(), self.fp(), self.link(), self.access() == Access::User)
    }
}

/// Takes a sample, and gives the time until the next.
pub fn on_timer(profiler: &Profiler, frame: &TrapFrame) -> u64 {
    let (cpu, thread) = (arch::cpu(), thread::ThreadId::current());
    let registers = frame.registers();
    // The CPU, the time and the thread are optional.
    let sample = registers.sample().cpu(cpu).time(arch::now()).thread(thread.0 as usize);
    if registers.is_user() {
        // A user's registers can hold anything, so its stack is read through the page tables.
        let sample = sample.program(thread::current_program() as usize);
        profiler.record_stack(sample, TABLES.walk(registers));
    } else {
        let sample = sample.idle(thread.is_idle()).masked(frame.is_masked());
        // SAFETY: it was the kernel that was interrupted.
        profiler
            .record_stack(sample, unsafe { kernel_stack(frame.sp(), frame.fp(), frame.link()) });
    }
    profiler.next_interval(cpu, CLOCK_HZ as u32 / RATE).into()
}

/// The same for a kernel that has no frame pointers.
fn on_timer_without_frame_pointers(frame: &TrapFrame) -> u64 {
    let (cpu, registers) = (arch::cpu(), frame.registers());
    let sample = registers.sample().cpu(cpu).time(arch::now());
    // SAFETY: the code is mapped. So is a kernel stack, to a multiple of its size; a user's is not read.
    let walker =
        unsafe { registers.stack_words(StackRange::to_boundary(frame.sp(), stack::SIZE), code()) };
    PROFILER.record_stack(sample.thread(thread::ThreadId::current().0 as usize), walker);
    PROFILER.next_interval(cpu, CLOCK_HZ as u32 / RATE).into()
}

// The second way: a profiler thread, which signals its targets. `SAMPLER.init` starts it.

pub static SAMPLER: Sampler<Kernel> = Sampler::new(Kernel, PROFILER.as_profiler(), dump);

unsafe extern "C" fn on_signal(pc: usize, sp: usize, fp: usize, link: usize) -> ! {
    // SAFETY: `sp` is the target's, and only the kernel's own threads are this sampler's targets.
    SAMPLER.post(Sample::new(pc).cpu(arch::cpu()), unsafe { kernel_stack(sp, fp, link) });
    // SAFETY: this is a signal's handler, and it holds nothing.
    unsafe { thread::return_from_signal() }
}

pub struct Kernel;

const NANOS_PER_TICK: u64 = 1_000_000_000 / CLOCK_HZ;
const NO_ROOM: SysError = SysError::Other(1);

impl Sys for Kernel {
    fn now(&self) -> Nanos {
        Nanos(arch::now() * NANOS_PER_TICK)
    }

    fn current_thread(&self) -> ThreadId {
        ThreadId(thread::ThreadId::current().0 as usize)
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        thread::wait(word, expected, deadline.map_or(FOREVER, |at| at.0.div_ceil(NANOS_PER_TICK)));
    }

    fn wake(&self, word: &AtomicU32) {
        thread::wake(word);
    }

    fn signal(&self, target: ThreadId) -> Result<(), SysError> {
        let sent = thread::signal(thread::ThreadId(target.0 as u32), on_signal);
        sent.then_some(()).ok_or(SysError::ThreadGone)
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        // Urgent, so that the timer preempts the target in its favour.
        thread::spawn_on(arch::cpu(), Priority::Urgent, "profiler", job(task))
            .map(drop)
            .ok_or(NO_ROOM)
    }

    fn at_exit(&self, task: Task) -> Result<(), SysError> {
        exit::at_exit(job(task)).then_some(()).ok_or(NO_ROOM)
    }
}

fn job(task: Task) -> Job {
    // SAFETY: a task's function may be called with its argument on any thread.
    unsafe { Job::from_raw(task.into_raw()) }
}
