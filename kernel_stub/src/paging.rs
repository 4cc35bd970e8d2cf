//! Page tables: four levels of 512 entries on every architecture.

use core::sync::atomic::{AtomicUsize, Ordering};

use crate::arch::page_table;
use crate::memory::{LOAD_ADDRESS, PAGE, allocate_frame, image, window};

/// Who may use a page. All pages can be read, written and run.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Kernel,
    User,
}

#[repr(C, align(4096))]
pub(crate) struct Table([AtomicUsize; 512]);

impl Table {
    fn at(physical: usize) -> &'static Self {
        // SAFETY: only addresses from page tables come here, and tables are never freed.
        unsafe { &*window(physical) }
    }

    fn entry(&self, address: usize, level: u32) -> &AtomicUsize {
        &self.0[(address >> (12 + 9 * level)) % 512]
    }
}

/// The kernel's top table. The boot code points its first and last entry at [`FIRST_4_GIB`].
pub(crate) static ROOT: Table = Table([const { AtomicUsize::new(0) }; 512]);

pub(crate) static FIRST_4_GIB: Table = {
    let mut entries = [const { AtomicUsize::new(0) }; 512];
    let mut index = 0;
    while index < 4 {
        entries[index] = AtomicUsize::new(page_table::gigabyte(index << 30));
        index += 1;
    }
    Table(entries)
};

/// A tree of page tables.
#[derive(Clone, Copy, PartialEq)]
pub struct AddressSpace {
    root: usize,
}

impl AddressSpace {
    pub fn kernel() -> Self {
        let offset = (&raw const ROOT).addr() - image().start;
        Self { root: LOAD_ADDRESS + offset }
    }

    /// The one that this CPU uses.
    pub fn active() -> Self {
        Self { root: page_table::active() }
    }

    /// One with the kernel in its higher half, and nothing in its lower.
    pub(crate) fn for_user() -> Self {
        let root = allocate_frame();
        for (entry, kernel) in Table::at(root).0.iter().zip(&ROOT.0).skip(256) {
            entry.store(kernel.load(Ordering::Relaxed), Ordering::Relaxed);
        }
        Self { root }
    }

    pub(crate) fn activate(self) {
        if self != Self::active() {
            // SAFETY: every address space maps the kernel alike.
            unsafe { page_table::activate(self.root) };
        }
    }

    /// Maps the page at `address` to `frame`, in place of what it was mapped to.
    pub fn map(self, address: usize, frame: usize, access: Access) {
        let mut table = Table::at(self.root);
        for level in [3, 2, 1] {
            let entry = table.entry(address, level);
            if entry.load(Ordering::Acquire) == 0 {
                entry.store(page_table::table(allocate_frame()), Ordering::Release);
            }
            let next = page_table::next_table(entry.load(Ordering::Acquire));
            table = Table::at(next.expect("the address lies in a huge page"));
        }
        table.entry(address, 0).store(page_table::page(frame, access), Ordering::Release);
        page_table::flush();
    }

    /// Where the kernel can reach the `T` that a user program has at `address`, whatever
    /// `address` is. It takes no lock and cannot fault, so an NMI may call it.
    pub fn user_pointer<T>(self, address: usize) -> Option<*mut T> {
        // Being aligned to its size keeps the value within one page.
        if address >> 47 != 0 || !address.is_multiple_of(size_of::<T>()) {
            return None;
        }
        let mut table = Table::at(self.root);
        for level in [3, 2, 1] {
            table = Table::at(page_table::next_table(
                table.entry(address, level).load(Ordering::Acquire),
            )?);
        }
        let frame = page_table::user_frame(table.entry(address, 0).load(Ordering::Acquire))?;
        Some(window(frame + address % PAGE))
    }

    /// Reads a user program's memory, if it is there.
    pub fn read_user<T: Copy>(self, address: usize) -> Option<T> {
        // SAFETY: the pointer is aligned and lies in a mapped frame, and frames are never freed.
        self.user_pointer::<T>(address).map(|pointer| unsafe { pointer.read_volatile() })
    }
}
