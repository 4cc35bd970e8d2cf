//! A heap, for a kernel that wants a global allocator. This library does without.

use core::alloc::{GlobalAlloc, Layout};
use core::mem::MaybeUninit;
use core::ptr::{self, NonNull};

use crate::lock::Lock;

const SIZE: usize = 1 << 20;

pub struct Heap(Lock<linked_list_allocator::Heap>);

static mut MEMORY: [MaybeUninit<u8>; SIZE] = [MaybeUninit::uninit(); SIZE];

impl Heap {
    /// # Safety
    ///
    /// There is memory for one heap only.
    pub const unsafe fn new() -> Self {
        Self(Lock::new(linked_list_allocator::Heap::empty()))
    }
}

// SAFETY: blocks come from, and go back to, one allocator under one lock.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.with(|heap| {
            if heap.size() == 0 {
                // SAFETY: this is the only heap, and it takes the memory once.
                unsafe { heap.init((&raw mut MEMORY).cast(), SIZE) };
            }
            heap.allocate_first_fit(layout).map_or(ptr::null_mut(), NonNull::as_ptr)
        })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller got `block` from `alloc`, with this layout.
        self.0.with(|heap| unsafe { heap.deallocate(NonNull::new_unchecked(block), layout) });
    }
}
