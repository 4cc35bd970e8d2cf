//! The page tables of x86, with 32 and 64 bits.

use super::tree::{Entries, Entry, Page, Tree};

const CR0_PAGING: usize = 1 << 31;
const CR4_LARGE_PAGES: usize = 1 << 4;
const CR4_PAE: usize = 1 << 5;
const CR4_FIVE_LEVELS: usize = 1 << 12;

const PRESENT: u64 = 1;
const USER: u64 = 1 << 2;
const LARGE: u64 = 1 << 7;
const ADDRESS: u64 = 0x000f_ffff_ffff_f000;
/// In the entry of a 4 MiB page: bits 32 to 39 of its address.
const ABOVE_4_GIB: u64 = 0xff << 13;

#[inline(always)]
pub(super) fn translate(
    word_bytes: usize,
    [cr0, cr3, cr4, _]: [usize; 4],
    root: Option<usize>,
    ram: impl Entries,
    address: usize,
) -> Option<Page> {
    let is_long = word_bytes == 8;
    if !is_long && cr0 & CR0_PAGING == 0 {
        return Page::unpaged(address);
    }
    let is_pae = !is_long && cr4 & CR4_PAE != 0;
    let tree = Tree {
        root: root.unwrap_or(cr3) as u64 & if is_pae { !0x1f } else { ADDRESS },
        address_bits: match is_long {
            true if cr4 & CR4_FIVE_LEVELS != 0 => 57,
            true => 48,
            false => 32,
        },
        page_bits: 12,
        entry_bytes: if is_long || is_pae { 8 } else { 4 },
    };
    if !tree.is_canonical(address) {
        return None;
    }
    tree.translate(ram, address, |entry, shift| {
        let is_large = entry & LARGE != 0 && (shift != 22 || cr4 & CR4_LARGE_PAGES != 0);
        let is_out_of_reach = is_large && shift == 22 && entry & ABOVE_4_GIB != 0;
        (entry & PRESENT != 0 && !is_out_of_reach).then_some(Entry {
            address: entry & ADDRESS,
            is_page: shift == 12 || is_large,
            // PAE's four top entries have no rights.
            admits_user: entry & USER != 0 || (is_pae && shift == 30),
        })
    })
}
