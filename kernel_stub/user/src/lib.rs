//! What kernel_stub's user programs stand on: their entry, system calls, the console and exit hooks.

#![no_std]

mod arch;
pub mod profiling;

use core::fmt::{self, Write};
use core::panic::PanicInfo;

use abi::Call;
use spin::Once;
use tickprof::Task;

/// Names the program's main function.
#[macro_export]
macro_rules! entry {
    ($main:path) => {
        #[unsafe(no_mangle)]
        extern "C" fn _start() -> ! {
            $main();
            $crate::exit()
        }
    };
}

static EXIT_HOOK: Once<Task> = Once::new();

/// Makes a system call. `None` if the kernel refused it.
fn call(call: Call, [first, second, third]: [usize; 3]) -> Option<usize> {
    Some(arch::trap([call as usize, first, second, third])).filter(|&result| result != abi::FAILED)
}

/// For the calls that do not return.
fn leave(how: Call) -> ! {
    loop {
        call(how, [0; 3]);
    }
}

/// Runs the exit hook, and ends the main thread.
pub fn exit() -> ! {
    if let Some(hook) = EXIT_HOOK.get() {
        hook.run();
    }
    leave(Call::Exit)
}

pub struct Console;

impl Write for Console {
    fn write_str(&mut self, mut text: &str) -> fmt::Result {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(abi::MAX_WRITE));
            call(Call::Write, [piece.as_ptr().addr(), piece.len(), 0]).ok_or(fmt::Error)?;
            text = rest;
        }
        Ok(())
    }
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let _ = writeln!(Console, "{info}");
    leave(Call::Exit)
}
