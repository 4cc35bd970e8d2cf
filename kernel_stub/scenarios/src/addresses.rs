//! Code that is in no ELF.

use core::mem;

use kernel_stub::memory::{allocate_frame, direct_map};
use kernel_stub::println;
use probes::{COUNT_DOWN_BYTES, count_down};

use crate::common::profile;

/// Runs a loop in the kernel and a copy of it elsewhere, as firmware would be, by turns.
pub fn foreign() {
    let page = direct_map::<u8>(allocate_frame());
    // SAFETY: `count_down` runs anywhere, the page may be run, and QEMU has no stale caches.
    let copy = unsafe {
        page.copy_from(count_down as *const u8, COUNT_DOWN_BYTES);
        mem::transmute::<*mut u8, extern "C" fn(usize, usize)>(page)
    };
    println!("foreign_page={}", page.addr());
    profile(3000, || {
        count_down(20_000, 0);
        copy(20_000, 0);
    });
}
