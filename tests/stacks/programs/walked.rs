//! One function for each shape of prologue and epilogue that rustc has.

#![no_std]
#![no_main]

use core::hint::black_box;
use core::mem::MaybeUninit;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[inline(never)]
fn leaf(value: u32) -> u32 {
    value.wrapping_mul(3) ^ 1
}

#[inline(never)]
fn leaf_with_locals(value: u32) -> u32 {
    black_box([value, 1, 2])[1]
}

#[inline(never)]
fn returns_early(value: u32) -> u32 {
    if value == 0 { 7 } else { leaf(value) ^ leaf_with_locals(value) }
}

#[inline(never)]
fn calls_in_tail(value: u32) -> u32 {
    returns_early(value ^ 2)
}

#[inline(never)]
fn recurses(depth: u32) -> u32 {
    if depth == 0 { leaf(depth) } else { black_box(recurses(depth - 1)) ^ depth }
}

#[inline(never)]
fn with_large_frame(value: u32) -> u32 {
    let buffer = MaybeUninit::<[u8; 40_000]>::uninit();
    black_box(&buffer);
    leaf(value) ^ 1
}

#[inline(never)]
fn with_aligned_frame(value: u32) -> u32 {
    #[repr(align(128))]
    struct Aligned(u32);
    leaf(black_box(&Aligned(value)).0) ^ 1
}

#[inline(never)]
fn switches(value: u32) -> u32 {
    match value {
        0 => leaf(black_box(1)) ^ 3,
        1 => leaf_with_locals(value) ^ 5,
        2 => 11,
        3 => returns_early(value).wrapping_mul(7),
        4 => recurses(black_box(0)),
        5 => black_box(9),
        6 => calls_in_tail(value) | 8,
        _ => 0,
    }
}

#[inline(never)]
fn may_panic(values: &[u32], index: usize) -> u32 {
    if index == 0 { 1 } else { values[index] ^ values[leaf(values[0]) as usize] }
}

#[inline(never)]
fn calls_pointer(function: &dyn Fn(u32) -> u32) -> u32 {
    function(2) ^ 1
}

#[unsafe(no_mangle)]
extern "C" fn root() -> u32 {
    let (zero, one) = (black_box(0), black_box(1));
    let mut sum = leaf(one) ^ returns_early(zero) ^ calls_in_tail(one) ^ recurses(one + 1);
    sum ^= with_large_frame(one) ^ with_aligned_frame(one);
    for index in 0..2 {
        sum ^= may_panic(black_box(&[0, 1]), black_box(index));
    }
    let mut value = zero;
    while value < 7 {
        sum ^= switches(black_box(value));
        value += 1;
    }
    sum ^ calls_pointer(black_box(&returns_early))
}
