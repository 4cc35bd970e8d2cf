//! What the page tables of all architectures have in common.

/// The physical memory that may be read, and what is added to an address to read it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ram {
    pub(super) start: usize,
    pub(super) end: usize,
    pub(super) offset: usize,
}

impl Ram {
    /// Where the kernel can read `bytes` at `physical`, if they are all in RAM and aligned to that.
    #[inline(always)]
    pub(super) fn locate(self, physical: u64, bytes: usize) -> Option<usize> {
        let physical = usize::try_from(physical).ok()?;
        let at = physical.wrapping_add(self.offset);
        let is_inside = physical >= self.start && physical.checked_add(bytes)? <= self.end;
        // Rust may not read at address zero, mapped or not.
        (is_inside && at != 0 && at & bytes.wrapping_sub(1) == 0).then_some(at)
    }
}

/// The physical memory that holds the tables.
pub(super) trait Entries {
    fn read_entry(&mut self, physical: u64, bytes: usize) -> Option<u64>;
}

impl Entries for Ram {
    #[inline]
    fn read_entry(&mut self, physical: u64, bytes: usize) -> Option<u64> {
        let at = core::ptr::with_exposed_provenance::<u64>(self.locate(physical, bytes)?);
        // SAFETY: the entry is aligned, and lies in the RAM that `PageTables::new` was promised.
        Some(unsafe {
            if bytes == 4 { at.cast::<u32>().read_volatile().into() } else { at.read_volatile() }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Page {
    pub(super) physical: u64,
    /// Whether user mode may read it.
    pub(super) is_users: bool,
}

impl Page {
    /// With paging off, every address is physical and open to all.
    #[inline]
    pub(super) fn unpaged(address: usize) -> Option<Self> {
        Some(Self { physical: address as u64, is_users: true })
    }
}

/// An entry that is present.
pub(super) struct Entry {
    /// Of the next table, or of a page. Its bits below the page's size are ignored.
    pub(super) address: u64,
    pub(super) is_page: bool,
    /// Whether it lets user mode through. Every entry on the way must.
    pub(super) admits_user: bool,
}

/// The shape of a tree whose tables each fill a page, but for the top one, which may be smaller.
pub(super) struct Tree {
    pub(super) root: u64,
    pub(super) address_bits: u32,
    pub(super) page_bits: u32,
    pub(super) entry_bytes: usize,
}

impl Tree {
    /// `decode` is given each entry, and how many bits of address lie below it.
    #[inline(always)]
    pub(super) fn translate(
        &self,
        mut ram: impl Entries,
        address: usize,
        decode: impl Fn(u64, u32) -> Option<Entry>,
    ) -> Option<Page> {
        let below = |bits: u32| address & !usize::MAX.checked_shl(bits).unwrap_or(0);
        let index_bits = self.page_bits.wrapping_sub(if self.entry_bytes == 4 { 2 } else { 3 });
        let mut shift = self.page_bits;
        while shift.wrapping_add(index_bits) < self.address_bits {
            shift = shift.wrapping_add(index_bits);
        }
        let (mut table, mut bits, mut is_users) = (self.root, self.address_bits, true);
        while shift >= self.page_bits {
            let place = below(bits).wrapping_shr(shift).wrapping_mul(self.entry_bytes);
            let entry = ram.read_entry(table.wrapping_add(place as u64), self.entry_bytes)?;
            let entry = decode(entry, shift)?;
            is_users &= entry.admits_user;
            if entry.is_page {
                let start = entry.address & u64::MAX.wrapping_shl(shift);
                return Some(Page { physical: start | below(shift) as u64, is_users });
            }
            (table, bits, shift) = (entry.address, shift, shift.wrapping_sub(index_bits));
        }
        None
    }

    /// Whether the bits that the tree does not translate all equal the highest that it does.
    #[inline]
    pub(super) fn is_canonical(&self, address: usize) -> bool {
        let above = (address as isize).wrapping_shr(self.address_bits.wrapping_sub(1));
        self.address_bits == 32 || above == 0 || above == -1
    }
}
