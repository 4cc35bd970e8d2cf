//! Where generated code lies.

use core::ops::Range;
use std::collections::BTreeMap;

/// Addresses, kept as ranges that do not touch.
#[derive(Default)]
pub(super) struct AddressSet {
    ends_by_start: BTreeMap<usize, usize>,
}

impl AddressSet {
    pub(super) fn add(&mut self, Range { mut start, mut end }: Range<usize>) {
        while let Some((&other, &other_end)) =
            self.ends_by_start.range(..=end).next_back().filter(|range| *range.1 >= start)
        {
            self.ends_by_start.remove(&other);
            (start, end) = (start.min(other), end.max(other_end));
        }
        self.ends_by_start.insert(start, end);
    }

    pub(super) fn overlaps(&self, range: &Range<usize>) -> bool {
        self.ends_by_start.range(..range.end).next_back().is_some_and(|(_, &end)| range.start < end)
    }

    pub(super) fn contains(&self, address: usize) -> bool {
        self.overlaps(&(address..address.saturating_add(1)))
    }
}

/// Where registered code has ever been, since a sample is unwound some time after it was taken.
#[derive(Default)]
pub struct GeneratedCode {
    /// The size of each piece that is live, by its start.
    live: BTreeMap<usize, usize>,
    ever: AddressSet,
}

impl GeneratedCode {
    pub fn add(&mut self, start: usize, size: usize) {
        self.live.insert(start, size);
        self.ever.add(start..start.saturating_add(size));
    }

    /// Returns the size of the piece that started there.
    pub fn remove(&mut self, start: usize) -> Option<usize> {
        self.live.remove(&start)
    }

    pub(super) fn contains(&self, address: usize) -> bool {
        self.ever.contains(address)
    }
}
