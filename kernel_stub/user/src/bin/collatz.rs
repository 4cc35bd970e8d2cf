//! Looks for long Collatz chains, for ever, and knows nothing of profilers.

#![no_std]
#![no_main]

use core::hint::black_box;

user::entry!(main);

#[inline(never)]
fn main() {
    loop {
        black_box(longest_chain(black_box(1000)));
    }
}

#[inline(never)]
fn longest_chain(limit: u64) -> Option<u32> {
    (1..limit).map(chain_length).max()
}

#[inline(never)]
fn chain_length(mut number: u64) -> u32 {
    let mut steps = 0;
    while number != 1 {
        number = if number.is_multiple_of(2) { number / 2 } else { 3 * number + 1 };
        steps += 1;
    }
    steps
}
