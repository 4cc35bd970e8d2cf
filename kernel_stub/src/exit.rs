//! The two ways out: exit, after its hooks, and panic.

use core::fmt::Write;
use core::panic::PanicInfo;
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use heapless::Vec;

use crate::console::Unlocked;
use crate::lock::Lock;
use crate::thread::Job;
use crate::{arch, println, profiling};

static HOOKS: Lock<Vec<Job, 8>> = Lock::new(Vec::new());

/// Has `hook` run at exit, before those added earlier. False if there is no room for it.
pub fn at_exit(hook: Job) -> bool {
    HOOKS.with(|hooks| hooks.push(hook).is_ok())
}

/// Runs the hooks and ends QEMU with success.
pub fn exit() -> ! {
    while let Some(hook) = HOOKS.with(|hooks| hooks.pop()) {
        hook.run();
    }
    println!("kernel_stub: done");
    arch::power_off(true)
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    const NONE: usize = usize::MAX;
    static PANICKING_CPU: AtomicUsize = AtomicUsize::new(NONE);
    arch::mask_interrupts();
    let first = PANICKING_CPU.compare_exchange(NONE, arch::cpu(), Relaxed, Relaxed);
    // Another CPU was first: let it finish.
    while first.is_err_and(|cpu| cpu != arch::cpu()) {
        arch::halt();
    }
    let _ = writeln!(Unlocked, "\nkernel_stub: {info}");
    if first.is_ok() {
        profiling::on_panic();
    }
    arch::power_off(false)
}
