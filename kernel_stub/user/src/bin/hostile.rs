//! Runs with frame pointers that would make a careless profiler fault, loop or read the kernel.

#![no_std]
#![no_main]

use core::hint::black_box;

user::entry!(main);

#[inline(never)]
fn main() {
    // Frame records that lead back to themselves, read upwards or downwards.
    let mut cycle = [0; 4];
    let middle = (&raw const cycle[2]).addr();
    cycle = [middle, main as *const () as usize, middle, main as *const () as usize];
    black_box(&mut cycle);

    // Where the kernel's image lies on each machine.
    let kernel = [0xffff_ff80_0020_0100, 0xffff_ff80_4020_0100, 0xffff_ff80_8020_0100];
    let unmapped = [0x7000_1000, 0x8000_0000_0000, usize::MAX - 7];
    for fp in kernel.into_iter().chain(unmapped).chain([middle, middle + 1]).cycle() {
        probes::count_down(5000, fp);
    }
}
