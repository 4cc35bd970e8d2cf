//! What a kernel that records stacks and dumps them gets in its image, `init` included.

#![no_std]
#![no_main]

use core::fmt;
use core::hint::black_box;

use footprint::{PROFILER, any, frame_pointers};
use tickprof::{Config, Sample};

struct Serial;

impl fmt::Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        black_box(text);
        Ok(())
    }
}

#[unsafe(no_mangle)]
extern "C" fn _start() {
    black_box(PROFILER.init(Config::new()).is_ok());
    PROFILER.record_stack(Sample::new(any()), frame_pointers());
    black_box(PROFILER.dump(&mut Serial).is_ok());
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {
        black_box(());
    }
}
