//! The page tables of RISC-V: Sv32, Sv39, Sv48 and Sv57.

use super::tree::{Entries, Entry, Page, Tree};

const VALID: u64 = 1;
const READ: u64 = 1 << 1;
const READ_WRITE_RUN: u64 = 0b111 << 1;
const USER: u64 = 1 << 4;
const PAGE_NUMBER: u64 = (1 << 44) - 1;
/// Svnapot: the entry is one of 16 alike that map 64 KiB.
const CONTIGUOUS: u64 = 1 << 63;
const WITHIN_CONTIGUOUS: u64 = 0xf000;

#[inline(always)]
pub(super) fn translate(
    word_bytes: usize,
    [satp, ..]: [usize; 4],
    root: Option<usize>,
    ram: impl Entries,
    address: usize,
) -> Option<Page> {
    let satp = satp as u64;
    let (mode, root_page) = match word_bytes {
        4 => (satp >> 31, satp & ((1 << 22) - 1)),
        _ => (satp >> 60, satp & PAGE_NUMBER),
    };
    let tree = Tree {
        root: root.map_or(root_page << 12, |root| root as u64),
        address_bits: match (word_bytes, mode) {
            (_, 0) => return Page::unpaged(address),
            (4, _) => 32,
            (_, 8..=10) => 39 + 9 * (mode as u32 - 8),
            _ => return None,
        },
        page_bits: 12,
        entry_bytes: word_bytes,
    };
    if !tree.is_canonical(address) {
        return None;
    }
    tree.translate(ram, address, |entry, _| {
        let is_page = entry & READ_WRITE_RUN != 0;
        let borrowed = if entry & CONTIGUOUS != 0 { WITHIN_CONTIGUOUS } else { 0 };
        (entry & VALID != 0 && (!is_page || entry & READ != 0)).then_some(Entry {
            address: (entry >> 10 & PAGE_NUMBER) << 12 & !borrowed | address as u64 & borrowed,
            is_page,
            admits_user: !is_page || entry & USER != 0,
        })
    })
}
