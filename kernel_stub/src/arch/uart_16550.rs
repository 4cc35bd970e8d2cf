//! The 16550 serial port, over whichever bus the machine reaches its registers by.

use super::chosen::{read_uart, write_uart};

const DATA: u8 = 0;
const LINE_STATUS: u8 = 5;
const DATA_READY: u8 = 1;
const READY_TO_SEND: u8 = 1 << 5;

pub fn write_byte(byte: u8) {
    while read_uart(LINE_STATUS) & READY_TO_SEND == 0 {}
    write_uart(DATA, byte);
}

pub fn read_byte() -> Option<u8> {
    (read_uart(LINE_STATUS) & DATA_READY != 0).then(|| read_uart(DATA))
}
