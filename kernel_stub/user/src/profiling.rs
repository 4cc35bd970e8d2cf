//! A program that profiles itself, as JOS's do: the profiler thread runs on real system calls.

use core::sync::atomic::AtomicU32;

use abi::{CLOCK_HZ, Call, FOREVER};
use spin::Once;
use tickprof::{
    FramePointers, Nanos, Sample, Sampler, StackRange, StaticProfiler, Sys, SysError, Task,
    ThreadId,
};

use crate::{Console, EXIT_HOOK, call, leave};

pub static PROFILER: StaticProfiler<512> = StaticProfiler::new(); // KiB

/// `SAMPLER.init` profiles the main thread, and dumps at exit.
pub static SAMPLER: Sampler<SystemCalls> =
    Sampler::new(SystemCalls, PROFILER.as_profiler(), |profiler| {
        let _ = profiler.dump(&mut Console);
    });

unsafe extern "C" fn on_signal(pc: usize, sp: usize, fp: usize, link: usize) -> ! {
    // SAFETY: `sp` is in one of the two threads' stacks. Each is mapped, and aligned to its size.
    let stack = unsafe { StackRange::to_boundary(sp, abi::STACK_SIZE) };
    SAMPLER.post(Sample::new(pc), FramePointers::new(sp, fp, stack).link(link));
    leave(Call::SignalReturn)
}

#[repr(C, align(65536))]
struct Stack([u8; abi::STACK_SIZE]);

pub struct SystemCalls;

const NANOS_PER_TICK: u64 = 1_000_000_000 / CLOCK_HZ;
const REFUSED: SysError = SysError::Other(1);

impl Sys for SystemCalls {
    fn now(&self) -> Nanos {
        Nanos(call(Call::Now, [0; 3]).unwrap_or(0) as u64 * NANOS_PER_TICK)
    }

    fn current_thread(&self) -> ThreadId {
        ThreadId(call(Call::ThreadId, [0; 3]).unwrap_or(0))
    }

    fn wait(&self, word: &AtomicU32, expected: u32, deadline: Option<Nanos>) {
        let deadline = deadline.map_or(FOREVER, |at| at.0.div_ceil(NANOS_PER_TICK));
        call(Call::Wait, [word.as_ptr().addr(), expected as usize, deadline as usize]);
    }

    fn wake(&self, word: &AtomicU32) {
        call(Call::Wake, [word.as_ptr().addr(), 0, 0]);
    }

    fn signal(&self, thread: ThreadId) -> Result<(), SysError> {
        call(Call::Signal, [thread.0, on_signal as *const () as usize, 0])
            .map(drop)
            .ok_or(SysError::ThreadGone)
    }

    fn spawn(&self, task: Task) -> Result<(), SysError> {
        static TASK: Once<Task> = Once::new();
        static mut STACK: Stack = Stack([0; _]);
        extern "C" fn run_thread() -> ! {
            TASK.wait().run();
            leave(Call::Exit)
        }
        set_once(&TASK, task)?;
        let top = (&raw mut STACK).wrapping_add(1).expose_provenance();
        call(Call::Spawn, [run_thread as *const () as usize, top, 0]).map(drop).ok_or(REFUSED)
    }

    fn at_exit(&self, task: Task) -> Result<(), SysError> {
        set_once(&EXIT_HOOK, task)
    }
}

/// There is room for one more thread, and one hook.
fn set_once(place: &Once<Task>, task: Task) -> Result<(), SysError> {
    let mut outcome = Err(REFUSED);
    place.call_once(|| {
        outcome = Ok(());
        task
    });
    outcome
}
