//! Where generated code has ever been, since a sample is unwound some time after it was taken.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct GeneratedCode {
    /// The size of each piece that is live, by its start.
    live: BTreeMap<usize, usize>,
    /// Ends by starts, of ranges that do not touch.
    ever: BTreeMap<usize, usize>,
}

impl GeneratedCode {
    pub fn add(&mut self, start: usize, size: usize) {
        self.live.insert(start, size);
        let (mut start, mut end) = (start, start.saturating_add(size));
        while let Some((&other, &other_end)) =
            self.ever.range(..=end).next_back().filter(|range| *range.1 >= start)
        {
            self.ever.remove(&other);
            (start, end) = (start.min(other), end.max(other_end));
        }
        self.ever.insert(start, end);
    }

    /// Returns the size of the piece that started there.
    pub fn remove(&mut self, start: usize) -> Option<usize> {
        self.live.remove(&start)
    }

    pub fn contains(&self, address: usize) -> bool {
        self.ever.range(..=address).next_back().is_some_and(|(_, &end)| address < end)
    }
}
