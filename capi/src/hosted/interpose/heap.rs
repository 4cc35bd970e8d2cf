//! The shared library's own memory comes from glibc's allocator, even where the program has put
//! another in its place: that one may be made for one thread, or still be locked in a forked child.

use std::alloc::{GlobalAlloc, Layout};

unsafe extern "C" {
    safe fn __libc_memalign(alignment: usize, size: usize) -> *mut u8;
    fn __libc_free(block: *mut u8);
}

struct GlibcHeap;

#[global_allocator]
static HEAP: GlibcHeap = GlibcHeap;

// SAFETY: these two are an allocator's calls, for any size and any alignment that is a power of two.
unsafe impl GlobalAlloc for GlibcHeap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        __libc_memalign(layout.align(), layout.size())
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the caller vouches that it came from `alloc`.
        unsafe { __libc_free(block) };
    }
}
