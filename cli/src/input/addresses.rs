//! Profiles that are only addresses: JOS's line, and plain lists.

use memchr::memmem;

const JOS_MARKER: &[u8] = b"Profiling samples:";

/// Without `0x`, fewer digits are more likely a word or a count than an address.
const FEWEST_DIGITS: usize = 4;

/// The addresses of a JOS line, and whether something damaged it.
///
/// It has no checksum, so it is read up to the first word that is no address. Where the input
/// ended inside the line, a last address that is shorter than the one before it was cut.
pub fn jos_line(line: &[u8], is_cut: bool) -> Option<(Vec<u64>, bool)> {
    let start = memmem::find(line, JOS_MARKER)? + JOS_MARKER.len();
    let mut words: Vec<&[u8]> = words(&line[start..]).collect();
    let count = words.len();
    if is_cut && matches!(words[..], [.., before, last] if last.len() < before.len()) {
        words.pop();
    }
    let addresses: Vec<u64> = words.into_iter().map_while(|word| address(word, 1)).collect();
    let is_damaged = addresses.len() < count;
    // Prose that only mentions the marker is no dump.
    (!addresses.is_empty() || !is_damaged).then_some((addresses, is_damaged))
}

/// The addresses of a line that holds nothing else, but for timestamps in front.
pub fn list_line(line: &[u8]) -> Option<Vec<u64>> {
    let mut rest = line.trim_ascii_start();
    while let [b'[', inside @ ..] = rest {
        rest = inside[memchr::memchr(b']', inside)? + 1..].trim_ascii_start();
    }
    let is_time = |word: &&[u8]| word[0].is_ascii_digit() && word.iter().any(|c| b":-".contains(c));
    let addresses = words(rest).skip_while(is_time).map(|word| address(word, FEWEST_DIGITS));
    addresses.collect::<Option<Vec<u64>>>().filter(|addresses| !addresses.is_empty())
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|byte| matches!(byte, b' ' | b',' | b';')).filter(|word| !word.is_empty())
}

fn address(word: &[u8], fewest_digits: usize) -> Option<u64> {
    let digits = match word {
        [b'0', b'x' | b'X', digits @ ..] => digits,
        digits if digits.len() >= fewest_digits => digits,
        _ => return None,
    };
    let digits = str::from_utf8(digits).ok().filter(|digits| !digits.starts_with('+'))?;
    u64::from_str_radix(digits, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jos_line_is_read_as_far_as_it_is_whole() {
        let read = |line: &str, is_cut| jos_line(line.as_bytes(), is_cut);
        assert_eq!(
            read("K> Profiling samples: 8004a2 10", false),
            Some((vec![0x8004a2, 16], false))
        );
        assert_eq!(read("Profiling samples: 8004a2 80", true), Some((vec![0x8004a2], true)));
        assert_eq!(read("Profiling samples: 8004a2 80exit a", false), Some((vec![0x8004a2], true)));
        assert_eq!(read("Profiling samples: none today", false), None);
    }

    #[test]
    fn a_list_line_holds_only_addresses() {
        let read = |line: &str| list_line(line.as_bytes());
        assert_eq!(read("[  1.5] 2026-01-02 10:00:00 0x10, FFFF8000"), Some(vec![16, 0xffff8000]));
        for other in ["fault at 0xdead", "add", "12", "0x", "+1234", "[1234", "11112222333344445"] {
            assert_eq!(read(other), None, "{other}");
        }
    }
}
