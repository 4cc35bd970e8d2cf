//! What lay at each address, generation by generation.

use std::collections::BTreeMap;
use std::ops::Range;

/// Something that occupies addresses for a time.
#[derive(Clone, Debug)]
pub struct Span<T> {
    pub addresses: Range<u64>,
    pub since: u64,
    /// The first generation in which it is gone.
    pub until: Option<u64>,
    pub value: T,
}

/// Those that start at one address, oldest first.
struct SameStart<T> {
    start: u64,
    /// The furthest end in this group and all lower ones.
    furthest_end: u64,
    spans: Vec<Span<T>>,
}

pub struct AddressMap<T>(Vec<SameStart<T>>);

impl<T> FromIterator<Span<T>> for AddressMap<T> {
    fn from_iter<I: IntoIterator<Item = Span<T>>>(spans: I) -> Self {
        let mut by_start: BTreeMap<u64, Vec<Span<T>>> = BTreeMap::new();
        for span in spans {
            by_start.entry(span.addresses.start).or_default().push(span);
        }
        let mut furthest_end = 0;
        let groups = by_start.into_iter().map(|(start, mut spans)| {
            spans.sort_by_key(|span| span.since);
            furthest_end =
                spans.iter().map(|found| found.addresses.end).fold(furthest_end, u64::max);
            SameStart { start, furthest_end, spans }
        });
        Self(groups.collect())
    }
}

impl<T> AddressMap<T> {
    /// The last to arrive at `address` by `generation`, unless it has left. An earlier one does not
    /// come back: its code was overwritten.
    pub fn find(&self, address: u64, generation: u64) -> Option<&Span<T>> {
        let below = &self.0[..self.0.partition_point(|group| group.start <= address)];
        let reaching = below.iter().rev().take_while(|group| address < group.furthest_end);
        let latest = reaching.filter_map(|group| {
            let arrived = group.spans.partition_point(|span| span.since <= generation);
            group.spans[..arrived].last().filter(|span| address < span.addresses.end)
        });
        let span = latest.max_by_key(|span| (span.since, span.addresses.start))?;
        span.until.is_none_or(|until| generation < until).then_some(span)
    }
}
