//! Writing a small ELF in memory, so that a file of another kind reads as a linked one.

use object::elf;

/// The most sections, short of the numbers that ELF reserves and of the two that are added.
pub const MOST_SECTIONS: usize = 0xfe00;

#[derive(Default)]
pub struct Section<'a> {
    pub name: &'a [u8],
    pub kind: u32,
    pub flags: u64,
    pub address: u64,
    pub size: u64,
    /// Without it, only the header is written.
    pub content: Option<Vec<u8>>,
}

impl Section<'_> {
    pub const CODE: u64 = elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0;

    pub fn is_code(&self) -> bool {
        self.flags & Self::CODE == Self::CODE
    }
}

pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub address: u64,
    pub size: u64,
    /// ELF's `st_info` and `st_other`.
    pub kind: [u8; 2],
    /// Counted from 1.
    pub section: u16,
}

pub struct Elf<'a> {
    pub machine: u16,
    pub is_64: bool,
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
}

impl Elf<'_> {
    /// It is little-endian, and loads each section that has an address.
    pub fn write(mut self) -> Vec<u8> {
        let word = if self.is_64 { 8 } else { 4 };
        let [header_size, segment_size, section_size, symbol_size] =
            if self.is_64 { [64, 56, 64, 24] } else { [52, 32, 40, 16] };
        let mut names = vec![0];
        let mut name = |text: &[u8]| {
            names.extend(text.iter().chain(&[0]));
            (names.len() - text.len() - 1) as u64
        };

        let mut symbols = vec![0; symbol_size as usize];
        for Symbol { name: text, address, size, kind, section } in self.symbols {
            let rest = [(kind[0].into(), 1), (kind[1].into(), 1), (section.into(), 2)];
            let place = [(address, word), (size, word)];
            put(&mut symbols, &[(name(text), 4)]);
            put(&mut symbols, if self.is_64 { &rest } else { &place });
            put(&mut symbols, if self.is_64 { &place } else { &rest });
        }
        let table = |name, kind: elf::SectionType, content| Section {
            name,
            kind: kind.0,
            content: Some(content),
            ..Section::default()
        };
        self.sections.push(table(b".symtab", elf::SHT_SYMTAB, symbols));
        let mut offsets = Vec::from_iter(self.sections.iter().map(|section| name(section.name)));
        offsets.push(name(b".strtab"));
        self.sections.push(table(b".strtab", elf::SHT_STRTAB, names));
        let last = self.sections.len() as u64;

        let (mut bytes, mut segments) = (vec![0; header_size as usize], Vec::new());
        let mut headers = vec![0; section_size as usize];
        let mut append = |more: &[u8]| {
            bytes.resize(bytes.len().next_multiple_of(8), 0);
            bytes.extend_from_slice(more);
            (bytes.len() - more.len()) as u64
        };
        for (section, name) in self.sections.iter().zip(offsets) {
            let (kind, offset, size) = match &section.content {
                Some(content) => (section.kind, append(content), content.len() as u64),
                None => (elf::SHT_NOBITS.0, 0, section.size),
            };
            let link = if kind == elf::SHT_SYMTAB.0 { last } else { 0 };
            put(&mut headers, &[(name, 4), (kind.into(), 4)]);
            put(&mut headers, &[section.flags, section.address, offset, size].map(|of| (of, word)));
            put(&mut headers, &[(link, 4), (0, 4), (1, word), (0, word)]);
            if (section.is_code() || section.address != 0) && size > 0 {
                let in_file = if section.content.is_some() { size } else { 0 };
                // The flags, which stay empty, come before the addresses or after them.
                put(&mut segments, &[(elf::PT_LOAD.0.into(), word)]);
                let place = [offset, section.address, 0, in_file, size];
                put(&mut segments, &place.map(|of| (of, word)));
                put(&mut segments, &[(0, 8)]);
            }
        }
        let places = [0, append(&segments), append(&headers)];

        let mut header = [&elf::ELFMAG[..], &[word as u8 / 4, 1, 1], &[0; 9]].concat();
        put(&mut header, &[(elf::ET_EXEC.0.into(), 2), (self.machine.into(), 2), (1, 4)]);
        put(&mut header, &places.map(|of| (of, word)));
        put(&mut header, &[(0, 4), (header_size, 2), (segment_size, 2)]);
        let counts = [segments.len() as u64 / segment_size, section_size, last + 1, last];
        put(&mut header, &counts.map(|of| (of, 2)));
        bytes[..header.len()].copy_from_slice(&header);
        bytes
    }
}

/// Appends numbers, each with its length in bytes.
fn put(bytes: &mut Vec<u8>, fields: &[(u64, usize)]) {
    for &(number, length) in fields {
        bytes.extend_from_slice(&number.to_le_bytes()[..length]);
    }
}
