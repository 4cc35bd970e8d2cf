//! What is kept of a stopped thread.

use crate::hosted::internals::{self, Flags};
use crate::hosted::platform::{Copied, ThreadRegisters};
use crate::{Frames, Nanos, Registers, Sample, StackReader, ThreadId};

/// How a runtime tells of its own frames.
#[derive(Clone, Copy, Debug)]
pub enum OwnWalker {
    Whole(fn(&Interrupted<'_>, &mut Frames<'_>) -> bool),
    Interpreter(fn(&Interrupted<'_>, &mut InterpretedFrames<'_, '_>)),
}

impl OwnWalker {
    /// How many words it needs for a stack of `depth` frames.
    pub fn words(self, depth: usize) -> usize {
        if self.is_interpreter() { 2 * (depth - 1) } else { depth - 1 }
    }

    pub fn is_interpreter(self) -> bool {
        matches!(self, Self::Interpreter(_))
    }

    /// Returns false if it has nothing to say.
    pub(super) fn walk(self, interrupted: &Interrupted<'_>, frames: &mut Frames<'_>) -> bool {
        match self {
            Self::Whole(walk) => walk(interrupted, frames),
            Self::Interpreter(walk) => {
                walk(interrupted, &mut InterpretedFrames(frames));
                true
            }
        }
    }
}

/// Where an [`interpreter`](crate::hosted::Builder::interpreter) lists the calls that it is running.
#[derive(Debug)]
pub struct InterpretedFrames<'a, 'b>(&'a mut Frames<'b>);

impl InterpretedFrames<'_, '_> {
    /// Adds the next call, innermost first. Returns false when no more are wanted.
    ///
    /// `address` is made up, and named with [`register_code`](crate::hosted::register_code); like a
    /// return address, it is looked up one byte back. `local` is the address of a local variable of
    /// the native function that runs this call. The call is shown as that function's caller.
    #[must_use = "the walk must end when this returns false"]
    pub fn push(&mut self, address: usize, local: usize) -> bool {
        self.0.push(address) && self.0.push(local)
    }
}

/// A copy of a stack, read by the addresses of the original.
#[derive(Clone, Copy, Debug)]
pub struct StackCopy<'a> {
    pub start: usize,
    pub bytes: &'a [u8],
}

impl<'a> StackCopy<'a> {
    pub fn new(copied: Copied, room: &'a [u8]) -> Self {
        Self { start: copied.start, bytes: room.get(..copied.bytes).unwrap_or_default() }
    }
}

impl StackReader for StackCopy<'_> {
    fn read(&self, address: usize) -> Option<usize> {
        let word = self.bytes.get(address.checked_sub(self.start)?..)?.first_chunk()?;
        Some(usize::from_ne_bytes(*word))
    }

    fn top(&self) -> Option<usize> {
        self.start.checked_add(self.bytes.len())
    }
}

/// A stopped thread, as a runtime's own [`walker`](crate::hosted::Builder::walker) sees it.
#[derive(Debug)]
pub struct Interrupted<'a> {
    pub(super) thread: ThreadId,
    pub(super) registers: Registers,
    pub(super) stack: StackCopy<'a>,
}

impl Interrupted<'_> {
    /// Which thread it is, as [`current_thread`](crate::hosted::current_thread) gives it.
    pub fn thread(&self) -> ThreadId {
        self.thread
    }

    /// Its registers. Of a thread that is blocked on Linux, only the PC and stack pointer are not 0.
    pub fn registers(&self) -> Registers {
        self.registers
    }

    /// A reader of its stack that cannot fault.
    pub fn stack(&self) -> impl StackReader + Copy {
        self.stack
    }
}

/// One stopped thread, waiting to be unwound.
#[derive(Clone, Copy, Debug)]
pub struct Capture {
    pub time: Nanos,
    pub thread: ThreadId,
    pub registers: ThreadRegisters,
    /// With its weight and its context.
    pub sample: Sample,
    /// It stands for time or for an allocation.
    pub is_sample: bool,
    pub is_snapshot: bool,
    /// On the wall clock: the thread's further time goes to this stack, until it moves.
    pub is_held: bool,
    pub copied: Copied,
    /// How many frames the runtime's own walker found, and what it said of them.
    pub walked: Option<(usize, Flags)>,
    /// The thread's name, where it is cheapest for the thread to give it.
    pub name: Option<[u8; 16]>,
}

impl Capture {
    #[inline]
    pub fn new(time: Nanos, thread: ThreadId, registers: ThreadRegisters) -> Self {
        Self {
            time,
            thread,
            registers,
            sample: Sample::new(registers.pc()).time(time.0).thread(thread),
            is_sample: false,
            is_snapshot: false,
            is_held: false,
            copied: Copied::default(),
            walked: None,
            name: None,
        }
    }

    /// Makes this a sample that stands for `nanos` of its thread's time.
    #[inline]
    pub fn weigh(&mut self, nanos: u64) {
        (self.sample, self.is_sample) = (internals::weighed(self.sample, 1, nanos), true);
    }
}
