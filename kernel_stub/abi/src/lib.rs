//! The system calls of kernel_stub, as both sides know them.
//!
//! The number and three arguments go in the registers of a C function's first four arguments.
//! The result comes back in the first of them.

#![no_std]

/// The result of a call that was refused.
pub const FAILED: usize = usize::MAX;

/// A deadline that never comes.
pub const FOREVER: u64 = u64::MAX;

/// Ticks of the kernel's clock in a second.
pub const CLOCK_HZ: u64 = 1_000_000;

/// The size of the stack of a program's main thread, and its alignment.
pub const STACK_SIZE: usize = 64 << 10;

/// The most that one [`Call::Write`] takes.
pub const MAX_WRITE: usize = 1024;

/// Where a signal starts, with the registers it interrupted. It ends in [`Call::SignalReturn`].
/// It trusts those registers, so only the kernel may call it.
pub type SignalEntry = unsafe extern "C" fn(pc: usize, sp: usize, fp: usize, link: usize) -> !;

/// The system calls, with their arguments.
#[derive(Clone, Copy)]
pub enum Call {
    /// `(address, length)`: writes to the console.
    Write,
    /// Reads the clock.
    Now,
    /// `(word, expected, deadline)`: sleeps if the 32-bit word holds `expected`.
    Wait,
    /// `(word)`: wakes those that wait on it.
    Wake,
    /// `(thread, entry)`: signals a thread of this program.
    Signal,
    /// Goes back to what the signal interrupted.
    SignalReturn,
    /// `(entry, stack top)`: starts an urgent thread, and gives its id.
    Spawn,
    /// Gives the caller's thread id.
    ThreadId,
    /// Ends the calling thread.
    Exit,
}

impl Call {
    /// The call with this number.
    pub fn from_number(number: usize) -> Option<Self> {
        use Call::*;
        let all = [Write, Now, Wait, Wake, Signal, SignalReturn, Spawn, ThreadId, Exit];
        all.into_iter().find(|&call| call as usize == number)
    }
}
