//! Kernel threads: starting them, waiting on a word, and signals.

use core::mem;
use core::sync::atomic::{AtomicU32, Ordering};

use abi::SignalEntry;
use spin::Once;

use crate::MAX_CPUS;
use crate::arch::{self, TrapFrame};
use crate::paging::{Access, AddressSpace};
use crate::scheduler::{self, RUNNING, THREADS_PER_CPU, Thread, TrapRequest};

/// A thread's CPU and its slot there, counted from 1.
#[derive(Clone, Copy, PartialEq)]
pub struct ThreadId(pub u32);

impl ThreadId {
    pub(crate) fn new(cpu: usize, slot: usize) -> Self {
        Self((cpu * THREADS_PER_CPU + slot + 1) as u32)
    }

    pub(crate) fn place(self) -> Option<(usize, usize)> {
        let index = self.0.checked_sub(1)? as usize;
        Some((index / THREADS_PER_CPU, index % THREADS_PER_CPU))
    }

    /// The running thread; in a trap, the one it interrupted.
    pub fn current() -> Self {
        Self(RUNNING[arch::cpu()].thread.load(Ordering::Relaxed))
    }

    /// Whether this is its CPU's idle thread, which is the first that a CPU starts.
    pub fn is_idle(self) -> bool {
        self.place().is_some_and(|(_, slot)| slot == 0)
    }
}

/// A ready thread keeps every one of a later priority off its CPU.
#[derive(Clone, Copy, PartialEq)]
pub enum Priority {
    Urgent,
    Normal,
    Idle,
}

/// What [`all`] says of a thread.
pub struct Info {
    pub id: ThreadId,
    pub name: &'static str,
    /// How many traps have returned into it.
    pub turns: u64,
}

type Entry = unsafe extern "C" fn(usize);

/// What a thread or an exit hook runs: a function and one word.
#[derive(Clone, Copy)]
pub struct Job {
    entry: Entry,
    argument: usize,
}

impl Job {
    pub fn new(function: fn()) -> Self {
        unsafe extern "C" fn call(function: usize) {
            // SAFETY: the argument that goes with this entry is a `fn()`.
            unsafe { mem::transmute::<usize, fn()>(function)() }
        }
        Self { entry: call, argument: function as usize }
    }

    /// # Safety
    ///
    /// It is safe to call `entry` with `argument`, on any thread.
    pub unsafe fn from_raw((entry, argument): (Entry, usize)) -> Self {
        Self { entry, argument }
    }

    pub(crate) fn run(self) {
        // SAFETY: both constructors make sure of it.
        unsafe { (self.entry)(self.argument) }
    }
}

static IDLE_WORK: Once<fn()> = Once::new();

/// The user program that the running thread belongs to, or 0.
pub fn current_program() -> u32 {
    RUNNING[arch::cpu()].program.load(Ordering::Relaxed)
}

/// The threads that live now.
pub fn all() -> impl Iterator<Item = Info> {
    let ids = (1..=(MAX_CPUS * THREADS_PER_CPU) as u32).map(ThreadId);
    ids.filter_map(|id| {
        scheduler::with_thread(id, |thread| Info { id, name: thread.name, turns: thread.turns })
    })
}

/// Starts an ordinary thread on this CPU.
pub fn spawn(name: &'static str, entry: fn()) -> ThreadId {
    spawn_on(arch::cpu(), Priority::Normal, name, Job::new(entry))
        .expect("this CPU has no room for a thread")
}

/// Starts a thread on `cpu`, if that has room.
pub fn spawn_on(cpu: usize, priority: Priority, name: &'static str, job: Job) -> Option<ThreadId> {
    extern "C" fn run_thread(entry: Entry, argument: usize) -> ! {
        Job { entry, argument }.run();
        leave(TrapRequest::ForGood)
    }
    let (start, arguments) =
        (run_thread as *const () as usize, [job.entry as usize, job.argument, 0, 0]);
    let thread = Thread::new(name, priority, 0, AddressSpace::kernel());
    scheduler::add(cpu, thread, |stack| TrapFrame::calling(start, stack, arguments, Access::Kernel))
}

pub(crate) fn spawn_idle() {
    spawn_on(arch::cpu(), Priority::Idle, "idle", Job::new(idle)).expect("a new CPU has room");
}

fn idle() {
    loop {
        if let Some(work) = IDLE_WORK.get() {
            work();
        }
        arch::halt();
    }
}

/// Has the idle threads call `work`, which must not wait, each time before they halt.
pub fn when_idle(work: fn()) {
    IDLE_WORK.call_once(|| work);
}

/// Sleeps until `word` is woken, a signal comes or `deadline` passes, if `word` holds `expected`.
pub fn wait(word: &AtomicU32, expected: u32, deadline: u64) {
    scheduler::wait(word, expected, deadline);
    scheduler::reschedule();
}

/// Wakes all that wait on `word`. An urgent one on this CPU runs at once.
pub fn wake(word: &AtomicU32) {
    scheduler::wake(word);
    scheduler::reschedule();
}

pub fn sleep_until(deadline: u64) {
    while arch::now() < deadline {
        wait(&AtomicU32::new(0), 0, deadline);
    }
}

/// Has the kernel thread `target` run `entry` on its own stack. False if it has ended.
pub fn signal(target: ThreadId, entry: SignalEntry) -> bool {
    scheduler::signal(target, entry)
}

/// How many signals have been sent, those that found no thread included.
pub fn signals_sent() -> usize {
    scheduler::SIGNALS.load(Ordering::Relaxed)
}

/// Ends a signal's handler: the thread goes on where it was.
///
/// # Safety
///
/// The handler's frames are left without a return, so they must hold nothing that needs dropping.
pub unsafe fn return_from_signal() -> ! {
    leave(TrapRequest::Signal)
}

fn leave(how: TrapRequest) -> ! {
    scheduler::leave(how);
    scheduler::reschedule();
    unreachable!("the scheduler dropped this frame")
}
