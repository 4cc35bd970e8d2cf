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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_size_of_page_is_found_under_either_root() {
        let entries = [
            (0x4000, 0x5000_0002),
            (0x4004, 0x6004_0002),
            (0x8000 + 4 * 0xc00, 0x9001),
            (0x9004, 0x7000_0002),
            (0x9000 + 4 * 0x12, 0x7100_0001),
            (0xa000 + 8, 0x1_0020_0001),
        ];
        let read =
            |at: u64, _: usize| Some(entries.iter().find(|of| of.0 == at).map_or(0, |of| of.1));
        let short = |address: u32| translate([1, 1, 0x4059, 0x8059], read, address);
        let found =
            [0x1234, 0x12_3456, 0xc000_1234, 0xc001_2345, 0xc000_0000, 0x20_0000].map(short);
        assert_eq!(
            found,
            [
                Some(0x5000_1234),
                Some(0x6012_3456),
                Some(0x7000_0234),
                Some(0x7100_2345),
                None,
                None
            ]
        );
        let long = [1, LONG_DESCRIPTORS | 2 << 16, 0, 0xa000];
        assert_eq!(translate(long, read, 0xc021_2345), Some(0x1_0021_2345));
    }
}
