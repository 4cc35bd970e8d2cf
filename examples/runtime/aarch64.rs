//! The runtime's code generator for aarch64.

pub type Function = extern "C" fn(u64);

/// A function with a frame pointer that counts its argument down to zero.
#[rustfmt::skip]
pub const COUNTDOWN: &[u8] = &[
    0xfd, 0x7b, 0xbf, 0xa9, // stp x29, x30, [sp, #-16]!
    0xfd, 0x03, 0x00, 0x91, // mov x29, sp
    0x21, 0x7c, 0x01, 0x9b, // mul x1, x1, x1
    0x00, 0x04, 0x00, 0xf1, // subs x0, x0, #1
    0xc1, 0xff, 0xff, 0x54, // b.ne to the mul
    0xfd, 0x7b, 0xc1, 0xa8, // ldp x29, x30, [sp], #16
    0xc0, 0x03, 0x5f, 0xd6, // ret
];
pub const LOOP_OFFSET: u32 = 8;

pub fn flush_instruction_cache(code: &[u8]) {
    unsafe extern "C" {
        fn __clear_cache(start: *const u8, end: *const u8);
    }
    let range = code.as_ptr_range();
    // SAFETY: the range is mapped.
    unsafe { __clear_cache(range.start, range.end) };
}
