//! What differs between machines. Each architecture's folder offers the same names:
//!
//! | file | what |
//! | --- | --- |
//! | `boot.rs` | from reset to `boot::enter`, the command line, the other CPUs |
//! | `traps.rs` | [`TrapFrame`], the trap entry, masking interrupts |
//! | `timer.rs` | the clock, the one-shot timer, the timer that cannot be masked |
//! | `page_table.rs` | the form of a page table's entries |
//! | `mod.rs` | the serial port and the power switch |

#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "riscv64", path = "riscv64/mod.rs")]
mod chosen;
#[cfg(not(target_arch = "x86_64"))]
mod device_tree;
#[cfg(not(target_arch = "aarch64"))]
mod uart_16550;

use core::marker::PhantomData;

pub use chosen::*;

use crate::memory::direct_map;

/// A device's register, at a physical address.
struct Register<T>(usize, PhantomData<T>);

impl<T> Register<T> {
    /// # Safety
    ///
    /// The machine has a register of this width at `address`, which reaches no memory by itself.
    const unsafe fn at(address: usize) -> Self {
        Self(address, PhantomData)
    }

    fn read(&self) -> T {
        // SAFETY: `at` was promised a register, and the direct map maps it.
        unsafe { direct_map::<T>(self.0).read_volatile() }
    }

    fn write(&self, value: T) {
        // SAFETY: as in `read`.
        unsafe { direct_map::<T>(self.0).write_volatile(value) }
    }
}
