//! The kernel's stacks.

use core::cell::UnsafeCell;

use crate::MAX_CPUS;

/// The size of every stack, and its alignment.
pub const SIZE: usize = 1 << 16;

#[repr(align(65536))]
pub(crate) struct Stack(UnsafeCell<[u8; SIZE]>);

// SAFETY: a shared `Stack` gives nothing but its address.
unsafe impl Sync for Stack {}

impl Stack {
    pub const fn new() -> Self {
        Self(UnsafeCell::new([0; SIZE]))
    }

    pub fn top(&self) -> usize {
        self.0.get().expose_provenance() + SIZE
    }
}

/// Each CPU boots on its stack here, and handles its traps on it afterwards.
pub(crate) static TRAP_STACKS: [Stack; MAX_CPUS] = [const { Stack::new() }; MAX_CPUS];
