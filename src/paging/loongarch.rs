//! LoongArch's translation: direct windows, and the tables that its `lddir` and `ldpte` walk.

use super::tree::Entries;

const PHYSICAL: u64 = (1 << 48) - 1;
const VALID: u64 = 1;
const HUGE: u64 = 1 << 6;

/// `direct` has a bit for each sixteenth of the addresses that needs no table. `shape` is PWCH and PWCL.
pub(super) fn translate(
    [direct, shape, low_root, high_root]: [u64; 4],
    mut ram: impl Entries,
    address: u64,
) -> Option<u64> {
    if direct >> (address >> 60) & 1 == 1 {
        return Some(address & PHYSICAL);
    }
    let below = |bits: u64| !(u64::MAX << bits);
    let mut table = match address.cast_signed() >> 47 {
        0 => low_root,
        -1 => high_root,
        _ => return None,
    };
    // Where `shape` says at which bit each level's index starts, and how wide it is. A level may lack.
    for (at, size) in [(44, 6), (32, 6), (20, 5), (10, 5), (0, 5)] {
        let (start, width) = (shape >> at & below(size), shape >> (at + size) & below(size));
        if width == 0 {
            continue;
        }
        let index = address >> start & below(width.min(16));
        table = ram.read_entry((table & PHYSICAL & !0xfff) + 8 * index, 8).filter(|&of| of != 0)?;
        if at == 0 || table & HUGE != 0 {
            let page = table & PHYSICAL & !below(start);
            return (table & VALID != 0).then_some(page | address & below(start));
        }
    }
    None
}
