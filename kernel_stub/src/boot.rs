//! From the first Rust instruction to the first thread.

use core::ptr;
use core::sync::atomic::{AtomicUsize, Ordering};

use crate::options::{COMMAND_LINE, number};
use crate::{MAX_CPUS, arch, exit, memory, println, thread, timer};

/// Names the function that runs as the first thread. The kernel exits when it returns.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(no_mangle)]
        fn kernel_main() {
            $main()
        }
    };
}

unsafe extern "Rust" {
    safe fn kernel_main();
}

/// Each CPU takes its number from here, before it has a stack.
pub(crate) static NEXT_CPU: AtomicUsize = AtomicUsize::new(0);
static CPUS_READY: AtomicUsize = AtomicUsize::new(0);

/// How many CPUs run: `cpus=`, which must be what QEMU's `-smp` says.
pub fn cpus() -> usize {
    let cpus = number("cpus").unwrap_or(1);
    assert!((1..=MAX_CPUS).contains(&cpus), "cpus= takes 1 to {MAX_CPUS}");
    cpus
}

/// Every CPU comes here from its architecture's assembly, with paging on, at the linked address.
///
/// # Safety
///
/// Only that assembly calls it, once on each CPU.
pub(crate) unsafe extern "C" fn enter(cpu: usize, boot_information: usize) -> ! {
    static START: fn(usize) -> ! = start;
    if cpu == 0 {
        // SAFETY: the first CPU brings what the firmware handed over, and nothing reuses its memory.
        COMMAND_LINE.call_once(|| unsafe { arch::command_line(boot_information) });
        if let Some(base) = number("base") {
            // SAFETY: one CPU runs, and no static that holds a pointer has changed.
            unsafe { memory::relocate(base) };
        }
    }
    // SAFETY: a plain static. It is read from memory because relocating changes it.
    unsafe { ptr::read_volatile(&START)(cpu) }
}

fn start(cpu: usize) -> ! {
    arch::init(cpu);
    thread::spawn_idle();
    CPUS_READY.fetch_add(1, Ordering::Release);
    if cpu == 0 {
        arch::start_other_cpus(cpus());
        thread::spawn("main", || {
            // One that is still starting could not handle an NMI.
            while CPUS_READY.load(Ordering::Acquire) < cpus() {
                thread::sleep_until(arch::now() + timer::TICK);
            }
            println!(
                "kernel_stub on {}: {} CPU(s), image at {:#x}",
                arch::NAME,
                cpus(),
                memory::image().start
            );
            kernel_main();
            exit::exit()
        });
    }
    arch::reschedule();
    unreachable!("the boot code is no thread, so nothing returns to it")
}
