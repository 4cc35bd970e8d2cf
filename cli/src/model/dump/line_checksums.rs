//! Telling that two dumps are copies of one, although either may lack lines.

use std::collections::BTreeMap;

use tickprof::format::Line;

#[derive(Default)]
pub struct LineChecksums {
    id: u32,
    /// By sequence number.
    checksums: BTreeMap<u64, u32>,
}

impl LineChecksums {
    pub fn add(&mut self, line: &Line<'_>) {
        self.id = line.id;
        self.checksums.insert(line.sequence, line.checksum);
    }

    /// Whether they share lines, and agree on all of those. Parts that share none add up.
    pub fn overlaps(&self, other: &Self) -> bool {
        let agrees = |(sequence, checksum)| Some(other.checksums.get(sequence)? == checksum);
        let mut shared = self.checksums.iter().filter_map(agrees).peekable();
        self.id == other.id && shared.peek().is_some() && shared.all(|is_equal| is_equal)
    }
}
