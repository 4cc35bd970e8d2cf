//! Whether a macOS program will run on this library's architecture. If not, dyld ends it.

use super::Entry;

pub const X86_64: u32 = 0x0100_0007;
pub const ARM64: u32 = 0x0100_000c;
/// Later subtypes are arm64e, which loads only libraries that sign their pointers.
const LAST_PLAIN_ARM64: u32 = 1;

/// `head` is the start of the program's file, `own` the library's CPU type, and `asked` the one
/// that the parent wants of a universal program. Otherwise that runs as its parent does.
pub fn judge(head: &[u8], own: u32, asked: Option<u32>) -> Entry {
    let words = head.as_chunks::<4>().0;
    let (read, first, stride, count): (fn([u8; 4]) -> u32, _, _, _) = match words {
        [[0xce | 0xcf, 0xfa, 0xed, 0xfe], ..] => (u32::from_le_bytes, 1, 2, 1),
        [[0xca, 0xfe, 0xba, last @ (0xbe | 0xbf)], count, ..] => {
            (u32::from_be_bytes, 2, if *last == 0xbe { 5 } else { 8 }, u32::from_be_bytes(*count))
        }
        _ => return Entry::Kept,
    };
    let slices = words[first..].chunks_exact(stride).take(count as usize);
    let mut subtypes =
        slices.filter(|slice| read(slice[0]) == own).map(|slice| read(slice[1]) & 0xff);
    let is_plain = |subtype: u32| own == X86_64 || subtype <= LAST_PLAIN_ARM64;
    let is_other_asked =
        asked.is_some_and(|asked| asked != own && [X86_64, ARM64].contains(&asked));
    match subtypes.next().is_some_and(is_plain) && subtypes.all(is_plain) && !is_other_asked {
        true => Entry::Kept,
        false => Entry::Removed,
    }
}

#[test]
fn only_a_program_that_will_run_on_our_architecture_keeps_the_library() {
    let (intel, haswell, arm, arm64e) =
        ([X86_64, 3], [X86_64, 8], [ARM64, 0], [ARM64, 0x8000_0002]);
    let thin =
        |[cpu, subtype]: [u32; 2]| [0xfeed_facf, cpu, subtype].map(u32::to_le_bytes).concat();
    let universal = |magic: u32, padding: usize, slices: &[[u32; 2]]| {
        let slices = slices.iter().flat_map(|slice| [&slice[..], &vec![0; padding]].concat());
        let count = slices.clone().count() / (2 + padding);
        [magic, count as u32].into_iter().chain(slices).flat_map(u32::to_be_bytes).collect()
    };
    let keeps =
        |head: Vec<u8>, asked| [ARM64, X86_64].map(|own| judge(&head, own, asked) == Entry::Kept);
    assert_eq!(keeps(thin(arm), None), [true, false]);
    assert_eq!(keeps(thin(arm64e), None), [false, false]);
    assert_eq!(keeps(thin(intel), None), [false, true]);
    assert_eq!(keeps(b"no program".to_vec(), None), [true, true]);
    for (magic, padding) in [(0xcafe_babe, 3), (0xcafe_babf, 6)] {
        assert_eq!(keeps(universal(magic, padding, &[intel, arm]), None), [true, true]);
        assert_eq!(keeps(universal(magic, padding, &[intel, arm]), Some(X86_64)), [false, true]);
        assert_eq!(keeps(universal(magic, padding, &[haswell, arm, arm64e]), None), [false, true]);
    }
}
