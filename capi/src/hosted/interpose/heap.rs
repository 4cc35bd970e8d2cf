//! The shared library's own memory comes from glibc's allocator, even where the program has put
//! another in its place: that one may be made for one thread, or still be locked in a forked child.

use std::alloc::{GlobalAlloc, Layout};

// Not `__libc_memalign`: the sanitizers replace that one, and leave these two.
unsafe extern "C" {
    safe fn __libc_malloc(size: usize) -> *mut u8;
    fn __libc_free(block: *mut u8);
}

/// Of every block of glibc's on a 64-bit system.
const ALIGNMENT: usize = 16;

struct GlibcHeap;

#[global_allocator]
static HEAP: GlibcHeap = GlibcHeap;

// SAFETY: each block is glibc's, or an aligned part of a larger one whose address is stored before it.
unsafe impl GlobalAlloc for GlibcHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= ALIGNMENT {
            return __libc_malloc(layout.size());
        }
        let larger = __libc_malloc(layout.size() + layout.align());
        if larger.is_null() {
            return larger;
        }
        // SAFETY: this skips from `ALIGNMENT` to `align` bytes, which were added to the size.
        unsafe {
            let block = larger.add(layout.align() - larger.addr() % layout.align());
            block.cast::<*mut u8>().sub(1).write(larger);
            block
        }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller vouches that it came from `alloc`, with this layout.
        unsafe {
            let is_part = layout.align() > ALIGNMENT;
            __libc_free(if is_part { block.cast::<*mut u8>().sub(1).read() } else { block });
        }
    }
}
