//! One run queue for each CPU. Threads stay on the CPU they were started on.

use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering};

use abi::SignalEntry;

use crate::arch::{self, TrapFrame};
use crate::lock::Lock;
use crate::paging::AddressSpace;
use crate::stack::Stack;
use crate::thread::{Priority, ThreadId};
use crate::{MAX_CPUS, timer};

pub const THREADS_PER_CPU: usize = 8;

/// Below the stack pointer, where a leaf function may keep data.
const RED_ZONE: usize = 128;

static QUEUES: [Lock<RunQueue>; MAX_CPUS] = [const { Lock::new(RunQueue::new()) }; MAX_CPUS];
static STACKS: [Stack; MAX_CPUS * THREADS_PER_CPU] = [const { Stack::new() }; _];

/// What each CPU runs, outside the queue's lock so that an NMI can read it.
pub static RUNNING: [Running; MAX_CPUS] = [const { Running::new() }; MAX_CPUS];

/// How often [`signal`] has been called.
pub static SIGNALS: AtomicUsize = AtomicUsize::new(0);

pub struct Running {
    pub thread: AtomicU32,
    pub program: AtomicU32,
}

impl Running {
    const fn new() -> Self {
        Self { thread: AtomicU32::new(0), program: AtomicU32::new(0) }
    }
}

pub struct Thread {
    pub name: &'static str,
    pub priority: Priority,
    /// 0 for the kernel.
    pub program: u32,
    pub turns: u64,
    space: AddressSpace,
    frame: TrapFrame,
    waiting: Option<Wait>,
    pending_signal: Option<SignalEntry>,
    /// What the signal now being handled interrupted.
    interrupted: Option<TrapFrame>,
    leaving: Option<TrapRequest>,
}

#[derive(Clone, Copy)]
struct Wait {
    word: usize,
    deadline: u64,
}

/// What a thread asks for at its next trap, in place of going on.
#[derive(Clone, Copy)]
pub enum TrapRequest {
    Signal,
    ForGood,
}

impl Thread {
    pub fn new(name: &'static str, priority: Priority, program: u32, space: AddressSpace) -> Self {
        Self {
            name,
            priority,
            program,
            turns: 0,
            space,
            frame: TrapFrame::default(),
            waiting: None,
            pending_signal: None,
            interrupted: None,
            leaving: None,
        }
    }

    /// Turns the thread to its signal's handler, on its own stack, unless it is in one.
    fn deliver_signal(&mut self) {
        if self.interrupted.is_none()
            && !self.frame.is_masked()
            && let Some(entry) = self.pending_signal.take()
        {
            let old = self.frame;
            let stack = old.sp().wrapping_sub(RED_ZONE) & !15;
            let registers = [old.pc(), old.sp(), old.fp(), old.link()];
            self.frame = TrapFrame::calling(entry as usize, stack, registers, old.access());
            self.interrupted = Some(old);
        }
    }
}

struct RunQueue {
    threads: [Option<Thread>; THREADS_PER_CPU],
    /// None while the CPU boots.
    current: Option<usize>,
    /// Among equals, the first ready thread from this slot on has the CPU.
    turn: usize,
}

impl RunQueue {
    const fn new() -> Self {
        Self { threads: [const { None }; THREADS_PER_CPU], current: None, turn: 0 }
    }

    fn ready(&self, priority: Priority) -> Option<usize> {
        let is_ready = |thread: &Thread| thread.priority == priority && thread.waiting.is_none();
        let mut slots = (self.turn..self.turn + THREADS_PER_CPU).map(|slot| slot % THREADS_PER_CPU);
        slots.find(|&slot| self.threads[slot].as_ref().is_some_and(is_ready))
    }

    fn save(&mut self, frame: &TrapFrame) {
        let Some(slot) = self.current else { return };
        let Some(thread) = &mut self.threads[slot] else { return };
        match thread.leaving.take() {
            None => thread.frame = *frame,
            Some(TrapRequest::Signal) => thread.frame = thread.interrupted.take().unwrap_or(*frame),
            Some(TrapRequest::ForGood) => self.threads[slot] = None,
        }
    }

    /// Wakes the threads whose deadline has passed, and gives the earliest one that has not.
    fn expire_waits(&mut self, now: u64) -> u64 {
        let pending = self.threads.iter_mut().flatten().filter_map(|thread| {
            thread.waiting.take_if(|wait| wait.deadline <= now);
            thread.waiting.map(|wait| wait.deadline)
        });
        pending.min().unwrap_or(abi::FOREVER)
    }
}

/// Adds a thread to `cpu`, if it has room. `first_frame` is given the top of a kernel stack.
pub fn add(
    cpu: usize,
    thread: Thread,
    first_frame: impl FnOnce(usize) -> TrapFrame,
) -> Option<ThreadId> {
    QUEUES[cpu].with(|queue| {
        let slot = queue.threads.iter().position(Option::is_none)?;
        let frame = first_frame(STACKS[cpu * THREADS_PER_CPU + slot].top());
        queue.threads[slot] = Some(Thread { frame, ..thread });
        Some(ThreadId::new(cpu, slot))
    })
}

/// Runs `action` on a thread, if it lives.
pub fn with_thread<R>(id: ThreadId, action: impl FnOnce(&mut Thread) -> R) -> Option<R> {
    let (cpu, slot) = id.place()?;
    QUEUES.get(cpu)?.with(|queue| queue.threads[slot].as_mut().map(action))
}

/// Puts the running thread to sleep from its next trap on, if `word` holds `expected`.
pub fn wait(word: &AtomicU32, expected: u32, deadline: u64) {
    // A waker changes the word and then takes this lock, so it cannot slip in between.
    with_thread(ThreadId::current(), |thread| {
        if word.load(Ordering::SeqCst) == expected {
            thread.waiting = Some(Wait { word: word.as_ptr().addr(), deadline });
        }
    });
}

/// Makes ready all that wait on `word`. Another CPU notices at its next trap.
pub fn wake(word: &AtomicU32) {
    for queue in &QUEUES {
        queue.with(|queue| {
            for thread in queue.threads.iter_mut().flatten() {
                thread.waiting.take_if(|wait| wait.word == word.as_ptr().addr());
            }
        });
    }
}

/// Has a thread of the caller's program run `entry` when it next gets the CPU. This ends a wait.
pub fn signal(target: ThreadId, entry: SignalEntry) -> bool {
    SIGNALS.fetch_add(1, Ordering::Relaxed);
    let program = crate::thread::current_program();
    let accept = |thread: &mut Thread| {
        (thread.program == program).then(|| {
            thread.pending_signal = Some(entry);
            thread.waiting = None;
        })
    };
    with_thread(target, accept).flatten().is_some()
}

/// Takes effect at the running thread's next trap.
pub fn leave(how: TrapRequest) {
    with_thread(ThreadId::current(), |thread| thread.leaving = Some(how));
}

/// Traps, so that the thread that is due gets the CPU.
pub fn reschedule() {
    // A trap inside a trap would overwrite the first one's stack.
    let local = 0_u8;
    let here = (&raw const local).cast();
    assert!(STACKS.as_ptr_range().contains(&here), "a trap's handler cannot wait or wake");
    arch::reschedule();
}

/// Ends the running thread's time slice.
pub fn next_turn() {
    QUEUES[arch::cpu()].with(|queue| {
        queue.turn = queue.ready(Priority::Normal).map_or(0, |slot| slot + 1);
    });
}

/// The end of every trap: replaces `frame` with that of the thread that runs next.
pub fn switch(frame: &mut TrapFrame) {
    let cpu = arch::cpu();
    QUEUES[cpu].with(|queue| {
        queue.save(frame);
        timer::arm(queue.expire_waits(arch::now()));
        let priorities = [Priority::Urgent, Priority::Normal, Priority::Idle];
        queue.current = priorities.into_iter().find_map(|priority| queue.ready(priority));
        let slot = queue.current.expect("the idle thread never waits");
        let thread = queue.threads[slot].as_mut().expect("it was just found");
        thread.turns += 1;
        thread.deliver_signal();
        thread.space.activate();
        RUNNING[cpu].thread.store(ThreadId::new(cpu, slot).0, Ordering::Relaxed);
        RUNNING[cpu].program.store(thread.program, Ordering::Relaxed);
        *frame = thread.frame;
    });
}
