//! The first stage of aarch64's translation, for EL1 and EL0.

use super::tree::{Entries, Entry, Page, Tree};

const SCTLR_MMU: usize = 1;

// In the 16 bits that TCR_EL1 has for each half of the addresses.
const UNUSED_BITS: u64 = 63;
const WALKS_DISABLED: u64 = 1 << 7;
const GRANULE_SHIFT: u32 = 14;
/// For the lower half; the next bit is for the upper.
const TOP_BYTE_IGNORED: u64 = 1 << 37;

const VALID: u64 = 1;
const TABLE_OR_SMALLEST_PAGE: u64 = 1 << 1;
const PAGE_IS_USERS: u64 = 1 << 6;
const TABLE_BARS_USER: u64 = 1 << 61;
const ADDRESS: u64 = 0x0000_ffff_ffff_f000;
const ROOT: u64 = 0x0000_ffff_ffff_fffe;

#[inline(always)]
pub(super) fn translate(
    [sctlr, tcr, ttbr0, ttbr1]: [usize; 4],
    root: Option<usize>,
    ram: impl Entries,
    address: usize,
) -> Option<Page> {
    if sctlr & SCTLR_MMU == 0 {
        return Page::unpaged(address);
    }
    let (tcr, half) = (tcr as u64, (address as u64 >> 55) as u32 & 1);
    let control = tcr >> (16 * half);
    let tree = Tree {
        root: root.unwrap_or(if half == 0 { ttbr0 } else { ttbr1 }) as u64 & ROOT,
        address_bits: 64 - (control & UNUSED_BITS) as u32,
        // The two halves number their granules differently.
        page_bits: match (half, control >> GRANULE_SHIFT & 3) {
            (0, 1) | (1, 3) => 16,
            (0, 2) | (1, 1) => 14,
            _ => 12,
        },
        entry_bytes: 8,
    };
    let checked = if tcr & TOP_BYTE_IGNORED << half != 0 { u64::MAX >> 8 } else { u64::MAX };
    let stray = (address as u64 ^ u64::from(half).wrapping_neg()) & checked;
    if tree.address_bits > 52 || stray >> tree.address_bits != 0 || control & WALKS_DISABLED != 0 {
        return None;
    }
    tree.translate(ram, address, |entry, shift| {
        let is_page = (entry & TABLE_OR_SMALLEST_PAGE != 0) == (shift == tree.page_bits);
        (entry & VALID != 0).then_some(Entry {
            address: entry & ADDRESS & u64::MAX << tree.page_bits,
            is_page,
            admits_user: if is_page {
                entry & PAGE_IS_USERS != 0
            } else {
                entry & TABLE_BARS_USER == 0
            },
        })
    })
}
