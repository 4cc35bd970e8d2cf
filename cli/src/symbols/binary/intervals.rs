//! Finding values by address, among ranges that may overlap.

use std::ops::Range;

pub struct Intervals<T> {
    /// Sorted by start.
    items: Vec<(Range<u64>, T)>,
    /// For each item, the furthest end among it and those before.
    furthest_end: Vec<u64>,
}

impl<T> FromIterator<(Range<u64>, T)> for Intervals<T> {
    fn from_iter<I: IntoIterator<Item = (Range<u64>, T)>>(items: I) -> Self {
        let mut items = Vec::from_iter(items);
        items.sort_by_key(|(range, _)| range.start);
        let ends = items.iter().scan(0, |furthest, (range, _)| {
            *furthest = range.end.max(*furthest);
            Some(*furthest)
        });
        Self { furthest_end: ends.collect(), items }
    }
}

impl<T> Intervals<T> {
    /// The values whose ranges hold `address`, the one that starts last first.
    pub fn at(&self, address: u64) -> impl Iterator<Item = &T> {
        let after = self.items.partition_point(|(range, _)| range.start <= address);
        let reaching =
            (0..after).rev().take_while(move |&index| address < self.furthest_end[index]);
        let items = reaching.map(|index| &self.items[index]);
        items.filter(move |(range, _)| address < range.end).map(|(_, value)| value)
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Range<u64>, T)> {
        self.items.iter()
    }
}
