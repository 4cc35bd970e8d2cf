//! A `System.map`, or what `nm` prints. It is read as a debug file that has symbols alone.

use object::elf;

use super::written_elf::{Elf, MOST_SECTIONS, Section, Symbol};

/// So much of a file's start tells whether it is one.
pub const ENOUGH_BYTES: u64 = 4096;
/// How far a function is taken to reach, if neither its size nor a later symbol says.
const LAST_FUNCTION: u64 = 4096;
/// A symbol further on than this is in another part of the kernel.
const LARGEST_FUNCTION: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
struct Line<'a> {
    address: u64,
    size: u64,
    /// As `nm` has it.
    letter: char,
    name: &'a str,
}

/// Leaving these bytes out reads UTF-16 too, as PowerShell writes it.
fn text(bytes: &[u8]) -> String {
    let kept = Vec::from_iter(bytes.iter().copied().filter(|byte| !matches!(byte, 0 | 0xfe..)));
    String::from_utf8_lossy(&kept).replace('\u{feff}', "")
}

fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty())
}

/// `ADDRESS [SIZE] LETTER NAME`. A name may have spaces, and a file or a module after a tab.
fn parse(line: &str) -> Option<Line<'_>> {
    let word = |text| str::split_once(str::trim_start(text), char::is_whitespace);
    let number = |digits: &str| {
        let digits = Some(digits.trim_start_matches("0x")).filter(|digits| digits.len() >= 4)?;
        u64::from_str_radix(digits, 16).ok()
    };
    let (address, rest) = word(line)?;
    let (second, after_second) = word(rest)?;
    let (size, (letter, name)) = match number(second) {
        Some(size) => (size, word(after_second)?),
        None => (0, (second, after_second)),
    };
    let name = name.trim_start().split('\t').next()?.trim_end();
    // `nm -A` puts the file's name first.
    let address = number(address.rsplit(':').next()?)?;
    Some(Line { address, size, letter: letter.parse().ok()?, name })
}

/// Whether a file that starts with these bytes is one.
pub fn is_listing(start: &[u8]) -> bool {
    let text = text(&start[..start.len().min(ENOUGH_BYTES as usize)]);
    let is_undefined = |line: &&str| ["U ", "w ", "v "].iter().any(|mark| line.starts_with(mark));
    let (good, bad): (Vec<&str>, _) =
        lines(&text).filter(|line| !is_undefined(line)).partition(|line| parse(line).is_some());
    good.len() > bad.len()
}

/// The debug file with the same symbols of code. `None` if there is none with an address.
pub fn as_elf(bytes: &[u8]) -> Option<Vec<u8>> {
    let text = text(bytes);
    let mut all = Vec::from_iter(lines(&text).filter_map(parse));
    // The others are constants, which say nothing of what lies at their addresses.
    all.retain(|line| !"aANn?-".contains(line.letter));
    all.sort_by_key(|line| line.address);
    let is_code = |line: &Line<'_>| "tTwWi".contains(line.letter);
    let places = Vec::from_iter(all.chunk_by(|one, other| one.address == other.address));

    let (mut sections, mut symbols) = (Vec::<Section<'_>>::new(), Vec::new());
    for (index, lines) in places.iter().enumerate().filter(|(_, of)| of.iter().any(is_code)) {
        let address = lines[0].address;
        let to_next = places.get(index + 1).map(|next| next[0].address - address);
        let own_size = lines.iter().map(|line| line.size).max().filter(|&size| size > 0);
        let size = to_next.filter(|&size| size <= LARGEST_FUNCTION).or(own_size);
        let size = size.unwrap_or(LAST_FUNCTION).min(u64::MAX - address);
        match sections.last_mut().filter(|last| last.address + last.size == address) {
            Some(last) => last.size += size,
            None => {
                let flags = Section::CODE;
                sections.push(Section {
                    name: b".text",
                    flags,
                    address,
                    size,
                    ..Default::default()
                });
            }
        }
        symbols.extend(lines.iter().filter(|line| is_code(line)).map(|line| {
            let binding = if line.letter == 't' { elf::STB_LOCAL } else { elf::STB_GLOBAL };
            let kind = [elf::SymbolInfo::new(binding, elf::STT_FUNC).0, 0];
            let (name, section) = (line.name.as_bytes(), sections.len() as u16);
            Symbol { name, address, size: line.size, kind, section }
        }));
    }
    // Linux shows zeros to whoever may not know its addresses.
    let is_usable = symbols.iter().any(|of| of.address != 0) && sections.len() <= MOST_SECTIONS;
    is_usable.then(|| Elf { machine: elf::EM_NONE.0, is_64: true, sections, symbols }.write())
}

#[cfg(test)]
mod tests {
    use object::{Object, ObjectSection, ObjectSymbol};

    use super::*;
    use crate::symbols::binary::listed_symbols::code_symbols;

    #[test]
    fn each_form_of_line_is_read() {
        for (line, size, letter, name) in [
            ("c0100010 T main", 0, 'T', "main"),
            ("00000000c0100010 000000000000002a t main", 0x2a, 't', "main"),
            ("c0100010 W a::b(int, char const*)", 0, 'W', "a::b(int, char const*)"),
            ("c0100010 b dead\t[ext4]", 0, 'b', "dead"),
            ("kernel.elf:c0100010 T main\t/src/main.c:7", 0, 'T', "main"),
            ("0xC0100010\tT\tmain", 0, 'T', "main"),
        ] {
            assert_eq!(parse(line), Some(Line { address: 0xc010_0010, size, letter, name }));
        }
        for other in ["U memcpy", "c0100010 main", "2024 was a year", "add a line"] {
            assert_eq!(parse(other), None, "{other}");
        }
    }

    #[test]
    fn a_compiler_s_piece_of_a_function_is_kept_and_an_assembler_s_inner_label_is_not() {
        let elf = as_elf(b"1000 T copy\n1010 t copy.again\n1020 t other\n1030 t copy.cold\n");
        let listed = code_symbols(&object::File::parse(&*elf.unwrap().leak()).unwrap());
        let names = Vec::from_iter(listed.symbols.iter().map(|symbol| &*symbol.name));
        assert_eq!(names, ["copy", "other", "copy.cold"]);
    }

    #[test]
    fn code_reaches_to_the_next_symbol_however_the_file_was_saved() {
        let plain = "kernel.elf:\n00002000 D data\n00001040 t second\n         U missing\n\
                     00001010 A CONSTANT\n00001000 T first\n00900000 00000020 T far\n";
        let marked = format!("\u{feff}{}", plain.replace('\n', "\r\n"));
        let wide = Vec::from_iter(marked.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [plain.as_bytes(), marked.as_bytes(), &wide] {
            assert!(is_listing(bytes));
            let elf = as_elf(bytes).unwrap();
            let elf = object::File::parse(&*elf).unwrap();
            let names = Vec::from_iter(elf.symbols().map(|symbol| symbol.name().unwrap()));
            assert_eq!(names, ["first", "second", "far"]);
            let code = elf.sections().take(2).map(|section| (section.address(), section.size()));
            assert_eq!(Vec::from_iter(code), [(0x1000, 0x1000), (0x90_0000, 0x20)]);
        }
        assert!(!is_listing(b"Booting\n00001000 T first\nDone\n"));
        assert_eq!(as_elf(b"00000000 T first\n00000000 T second\n"), None);
    }
}
