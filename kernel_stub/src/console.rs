//! The serial console.

use core::fmt::{self, Write};

use crate::arch;
use crate::lock::Lock;

/// Prints a line, which no other thread's output breaks.
#[macro_export]
macro_rules! println {
    ($($arguments:tt)*) => {
        $crate::console::print_line(format_args!($($arguments)*))
    };
}

static SERIAL: Lock<Unlocked> = Lock::new(Unlocked);

/// The console. Each write comes out in one piece.
pub struct Console;

impl Write for Console {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        SERIAL.with(|serial| serial.write_str(text))
    }
}

/// The console without its lock, for a panic: the code that panicked may hold it.
pub struct Unlocked;

impl Write for Unlocked {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.bytes().for_each(arch::write_byte);
        Ok(())
    }
}

#[doc(hidden)]
pub fn print_line(text: fmt::Arguments) {
    // The serial port takes everything.
    let _ = SERIAL.with(|serial| writeln!(serial, "{text}"));
}

/// The next key that was pressed, if any.
pub fn key() -> Option<u8> {
    SERIAL.with(|_| arch::read_byte())
}
