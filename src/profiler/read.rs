//! Reading samples inside the profiled program.

use core::fmt;

use crate::footprint::not_unrolled;
use crate::format::{Flags, SampleHead};
use crate::store::{CpuStore, Cursor, ReadMode};
use crate::{Error, Name, Profiler, ThreadId};

/// A copy of one sample, or of one counted stack.
#[derive(Clone, Copy, Debug)]
pub struct Recorded<'a> {
    pub(crate) head: &'a SampleHead,
    pub(crate) callers: &'a [usize],
}

impl<'a> Recorded<'a> {
    /// The interrupted instruction.
    pub fn pc(&self) -> usize {
        self.head.pc as usize
    }

    /// Return addresses, innermost first. 0 stands for frames left out. After a 1 come the PC, the
    /// link and the callers of a [user's stack](crate::WithUserStack). A sample of
    /// [`StackWords`](crate::StackWords) has none, since only the command can unwind it.
    pub fn callers(&self) -> &'a [usize] {
        self.callers
    }

    /// How many samples this stands for.
    pub fn count(&self) -> u64 {
        self.head.count
    }

    /// What they weigh together, in microseconds or allocated bytes. `None`: one interval each.
    pub fn weight(&self) -> Option<u64> {
        Some(self.head.weight).filter(|&weight| weight != 0)
    }

    /// The CPU that it was taken on.
    pub fn cpu(&self) -> usize {
        self.head.cpu as usize
    }

    /// When it was taken. Counted stacks have no time.
    pub fn time(&self) -> Option<u64> {
        self.head.time
    }

    /// The thread that it is of.
    pub fn thread(&self) -> Option<ThreadId> {
        self.head.thread.map(|thread| ThreadId(thread as usize))
    }

    /// The user program that was running, if the CPU was in user mode.
    pub fn program(&self) -> Option<usize> {
        self.head.flags.contains(Flags::USER).then_some(self.head.program as usize)
    }

    /// Its label.
    pub fn label(&self) -> Option<Name> {
        Name::from_raw(self.head.label as usize)
    }

    /// The name of its phase.
    pub fn phase(&self) -> Option<Name> {
        Name::from_raw(self.head.phase as usize)
    }

    /// How many changes to code and modules came before it.
    pub fn generation(&self) -> usize {
        self.head.generation as usize
    }

    /// The size of the allocation, if it is a sample of one.
    pub fn allocation_size(&self) -> Option<usize> {
        self.head.flags.contains(Flags::ALLOCATION).then_some(self.head.size as usize)
    }

    /// Whether the CPU was idle.
    pub fn is_idle(&self) -> bool {
        self.head.flags.contains(Flags::IDLE)
    }

    /// Whether interrupts were off.
    pub fn is_masked(&self) -> bool {
        self.head.flags.contains(Flags::MASKED)
    }

    /// Whether the stack goes on past the last of [`callers`](Self::callers).
    pub fn is_truncated(&self) -> bool {
        self.head.flags.intersects(Flags::TRUNCATED | Flags::OUT_OF_BOUNDS)
    }

    /// Whether it was the bound of its reader that [cut](Self::is_truncated) it, and not the depth.
    pub fn is_out_of_bounds(&self) -> bool {
        self.head.flags.contains(Flags::OUT_OF_BOUNDS)
    }

    /// Whether the walk is known to have failed before the root. A chain of frame pointers that
    /// leads off the stack counts only if the stack's true top is known, and is further up.
    pub fn is_broken(&self) -> bool {
        self.head.flags.contains(Flags::BROKEN)
    }

    /// Whether some of the callers may be false.
    pub fn is_guessed(&self) -> bool {
        self.head.flags.contains(Flags::GUESSED)
    }
}

impl Profiler {
    /// Visits every sample in memory, one CPU after another and oldest first, and keeps them.
    /// Callers are copied into `buffer`; a stack that does not fit is cut.
    pub fn read(
        &self,
        buffer: &mut [usize],
        mut visit: impl FnMut(Recorded<'_>),
    ) -> Result<(), Error> {
        self.read_with(buffer, &mut visit)
    }

    #[inline(never)]
    fn read_with(
        &self,
        buffer: &mut [usize],
        visit: &mut dyn FnMut(Recorded<'_>),
    ) -> Result<(), Error> {
        self.ready()?;
        let mut cursor = Cursor::new();
        for (_, cpu, cpu_store) in self.cpu_stores() {
            for part in not_unrolled(CpuStore::PARTS) {
                let is_open = cpu_store.open(&mut cursor, cpu, part, ReadMode::Keep) == Some(true);
                while is_open && let Some(stored) = cpu_store.peek(&mut cursor) {
                    let mut head = cursor.sample.head();
                    let is_unwound = !head.flags.contains(Flags::STACK_WORDS);
                    let stored = if is_unwound { stored } else { &[] };
                    buffer.iter_mut().zip(stored).for_each(|(copy, caller)| *copy = caller.get());
                    if stored.len() > buffer.len() || !is_unwound {
                        head.flags |= Flags::TRUNCATED;
                    }
                    if cpu_store.is_intact(&cursor) {
                        let callers = buffer.get(..stored.len()).unwrap_or(buffer);
                        visit(Recorded { head: &head, callers });
                        cursor.advance();
                    }
                }
            }
        }
        Ok(())
    }

    /// Writes the PCs in the form of the JOS profiler: one line, `Profiling samples:`, then each
    /// in hexadecimal after a space. The command reads that too, but it has no stacks or counts.
    pub fn dump_jos(&self, out: &mut (impl fmt::Write + ?Sized)) -> Result<(), Error> {
        self.ready()?;
        let mut written = out.write_str("Profiling samples:");
        self.read(&mut [], |sample| {
            if sample.allocation_size().is_none() {
                let repeat = |()| (0..sample.count()).try_for_each(|_| write_hex(out, sample.pc()));
                written = written.and_then(repeat);
            }
        })?;
        Ok(written.and_then(|()| out.write_str("\n"))?)
    }
}

/// Writes a space and `value`, without `core::fmt`, which would double the size of a C library.
fn write_hex(out: &mut (impl fmt::Write + ?Sized), value: usize) -> fmt::Result {
    out.write_str(" ")?;
    let digits = (usize::BITS - value.leading_zeros()).div_ceil(4).max(1);
    (0..digits).rev().try_for_each(|place| {
        let digit = value.wrapping_shr(4 * place) & 15;
        out.write_str("0123456789abcdef".get(digit..digit + 1).unwrap_or_default())
    })
}
