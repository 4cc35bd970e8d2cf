//! Keeping interrupts and other CPUs out.

use spin::mutex::SpinMutex;

use crate::arch;

/// Runs `action` with ordinary interrupts masked. NMIs and FIQs still come.
pub fn without_interrupts<R>(action: impl FnOnce() -> R) -> R {
    let were_on = arch::mask_interrupts();
    let result = action();
    if were_on {
        arch::unmask_interrupts();
    }
    result
}

/// A spin lock that masks interrupts, so that trap handlers may take it. NMIs and FIQs may not.
pub struct Lock<T>(SpinMutex<T>);

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    pub fn with<R>(&self, action: impl FnOnce(&mut T) -> R) -> R {
        without_interrupts(|| action(&mut self.0.lock()))
    }
}
