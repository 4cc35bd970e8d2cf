//! Page tables: four levels of 512 entries on every architecture.

use core::sync::atomic::{AtomicUsize, Ordering};

use crate::arch::page_table;
use crate::memory::{LOAD_ADDRESS, PAGE, allocate_frame, direct_map, image};

/// User programs lie below this address, and the kernel above it.
pub(crate) const USER_END: usize = 1 << 47;

/// Who may use a page. All pages can be read, written and run.
#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Kernel,
    User,
}

#[repr(C, align(4096))]
pub(crate) struct Table([AtomicUsize; 512]);

impl Table {
    /// # Safety
    ///
    /// `physical` is the root of an [`AddressSpace`], or a table that one of its entries names.
    unsafe fn at(physical: usize) -> &'static Self {
        // SAFETY: the caller's promise, and tables are never freed.
        unsafe { &*direct_map(physical) }
    }

    fn entry(&self, address: usize, level: u32) -> &AtomicUsize {
        &self.0[(address >> (12 + 9 * level)) % 512]
    }

    /// The table below this one for `address`, unless that is unmapped or lies in a huge page.
    fn next(&self, address: usize, level: u32) -> Option<&'static Self> {
        let next = page_table::next_table(self.entry(address, level).load(Ordering::Acquire))?;
        // SAFETY: an entry of this table names it.
        Some(unsafe { Self::at(next) })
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
        let space = Self { root: allocate_frame() };
        for (entry, kernel) in space.top_table().0.iter().zip(&ROOT.0).skip(256) {
            entry.store(kernel.load(Ordering::Relaxed), Ordering::Relaxed);
        }
        space
    }

    fn top_table(self) -> &'static Table {
        // SAFETY: it is this space's root.
        unsafe { Table::at(self.root) }
    }

    pub(crate) fn activate(self) {
        if self != Self::active() {
            // SAFETY: every address space maps the kernel alike.
            unsafe { page_table::activate(self.root) };
        }
    }

    /// Maps the page at `address` to `frame`, in place of what it was mapped to.
    ///
    /// # Safety
    ///
    /// `frame` is RAM that may be used at `address` with this `access`. Nothing relies on what the
    /// page held before, unless `frame` holds the same.
    pub unsafe fn map(self, address: usize, frame: usize, access: Access) {
        let mut table = self.top_table();
        for level in [3, 2, 1] {
            let entry = table.entry(address, level);
            if entry.load(Ordering::Acquire) == 0 {
                entry.store(page_table::table(allocate_frame()), Ordering::Release);
            }
            table = table.next(address, level).expect("the address lies in a huge page");
        }
        table.entry(address, 0).store(page_table::page(frame, access), Ordering::Release);
        page_table::flush();
    }

    /// Where the kernel can reach the `T` that a user program has at `address`, whatever
    /// `address` is. It takes no lock and cannot fault, so an NMI may call it.
    pub(crate) fn user_pointer<T>(self, address: usize) -> Option<*mut T> {
        // Being aligned to its size keeps the value within one page.
        const { assert!(PAGE.is_multiple_of(size_of::<T>())) };
        if address >= USER_END || !address.is_multiple_of(size_of::<T>()) {
            return None;
        }
        let mut table = self.top_table();
        for level in [3, 2, 1] {
            table = table.next(address, level)?;
        }
        let frame = page_table::user_frame(table.entry(address, 0).load(Ordering::Acquire))?;
        Some(direct_map(frame + address % PAGE))
    }

    /// Reads a byte of a user program's memory, if it is there.
    pub fn read_user(self, address: usize) -> Option<u8> {
        // SAFETY: the pointer lies in a mapped frame, frames are never freed, and any byte is a `u8`.
        self.user_pointer::<u8>(address).map(|pointer| unsafe { pointer.read_volatile() })
    }
}
