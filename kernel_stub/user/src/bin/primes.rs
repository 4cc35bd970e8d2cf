//! Counts primes under a profiler of its own.

#![no_std]
#![no_main]

use core::hint::black_box;

use tickprof::Config;
use user::profiling::{PROFILER, SAMPLER};

user::entry!(main);

#[inline(never)]
fn main() {
    SAMPLER.init(Config::new().stop_after(5000)).expect("the kernel has room for a thread");
    while PROFILER.is_running() {
        black_box(three_quarters() + one_quarter());
    }
}

#[inline(never)]
fn three_quarters() -> usize {
    (0..black_box(3)).map(|_| count_primes(black_box(1000))).sum()
}

#[inline(never)]
fn one_quarter() -> usize {
    (0..black_box(1)).map(|_| count_primes(black_box(1000))).sum()
}

#[inline(never)]
fn count_primes(limit: u32) -> usize {
    (2..limit).filter(|&number| is_prime(number)).count()
}

#[inline(never)]
fn is_prime(number: u32) -> bool {
    (2..number)
        .take_while(|divisor| divisor * divisor <= number)
        .all(|divisor| !number.is_multiple_of(divisor))
}
