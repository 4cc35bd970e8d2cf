//! Armv7-A's translation, with short descriptors and with long ones.

use super::tree::{Entries, Entry, Tree};

const SCTLR_MMU: u64 = 1;
const LONG_DESCRIPTORS: u64 = 1 << 31;
const LONG_ADDRESS: u64 = 0xff_ffff_fff0;

pub(super) fn translate(
    [sctlr, control, low_root, high_root]: [u64; 4],
    mut ram: impl Entries,
    address: u32,
) -> Option<u64> {
    // Each root leaves this many upper bits untranslated.
    let (low_unused, high_unused) = (control as u32 & 7, control as u32 >> 16 & 7);
    let is_low = address.leading_zeros() >= low_unused;
    if sctlr & SCTLR_MMU == 0 {
        return Some(address.into());
    } else if control & LONG_DESCRIPTORS != 0 {
        let is_high =
            if high_unused == 0 { !is_low } else { address.leading_ones() >= high_unused };
        let (root, unused) =
            if is_high { (high_root, high_unused) } else { (low_root, low_unused) };
        let tree = Tree {
            root: root & LONG_ADDRESS,
            address_bits: 32 - unused,
            page_bits: 12,
            entry_bytes: 8,
        };
        let decode = |entry: u64, shift: u32| {
            let (address, is_page) =
                (entry & LONG_ADDRESS & !0xfff, (entry & 2 != 0) == (shift == 12));
            (entry & 1 != 0 && (is_low || is_high)).then_some(Entry {
                address,
                is_page,
                admits_user: true,
            })
        };
        return Some(tree.translate(ram, address as usize, decode)?.physical);
    }
    let address = u64::from(address);
    let within =
        |entry: u64, bits: u32| Some(entry >> bits << bits | address & !(u64::MAX << bits));
    let root = if is_low { low_root & u64::MAX << (14 - low_unused) } else { high_root & !0x3fff };
    let entry = ram.read_entry((root & 0xffff_ffff) + 4 * (address >> 20), 4)?;
    match entry & 3 {
        0 => None,
        1 => match ram.read_entry((entry & !0x3ff) + 4 * (address >> 12 & 0xff), 4)? {
            entry if entry & 2 != 0 => within(entry, 12),
            entry if entry & 1 != 0 => within(entry, 16),
            _ => None,
        },
        // A supersection has eight more bits of address, in two places.
        _ if entry & 1 << 18 != 0 => {
            within(entry | (entry >> 20 & 15) << 32 | (entry >> 5 & 15) << 36, 24)
        }
        _ => within(entry, 20),
    }
}
