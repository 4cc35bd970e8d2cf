//! What lay at each address, generation by generation.

use std::collections::BTreeMap;
use std::ops::Range;

/// Something that occupies addresses for a time.
#[derive(Clone, Debug)]
pub struct Tenant<T> {
    pub addresses: Range<u64>,
    pub since: u64,
    /// The first generation in which it is gone.
    pub until: Option<u64>,
    pub value: T,
}

/// Those that start at one address, oldest first.
struct Plot<T> {
    start: u64,
    /// The furthest end in this plot and all lower ones.
    furthest_end: u64,
    tenants: Vec<Tenant<T>>,
}

pub struct Timeline<T>(Vec<Plot<T>>);

impl<T> FromIterator<Tenant<T>> for Timeline<T> {
    fn from_iter<I: IntoIterator<Item = Tenant<T>>>(tenants: I) -> Self {
        let mut by_start: BTreeMap<u64, Vec<Tenant<T>>> = BTreeMap::new();
        for tenant in tenants {
            by_start.entry(tenant.addresses.start).or_default().push(tenant);
        }
        let mut furthest_end = 0;
        let plots = by_start.into_iter().map(|(start, mut tenants)| {
            tenants.sort_by_key(|tenant| tenant.since);
            furthest_end =
                tenants.iter().map(|found| found.addresses.end).fold(furthest_end, u64::max);
            Plot { start, furthest_end, tenants }
        });
        Self(plots.collect())
    }
}

impl<T> Timeline<T> {
    /// The last to arrive at `address` by `generation`, unless it has left. An earlier one does not
    /// come back: its code was overwritten.
    pub fn find(&self, address: u64, generation: u64) -> Option<&Tenant<T>> {
        let below = &self.0[..self.0.partition_point(|plot| plot.start <= address)];
        let reaching = below.iter().rev().take_while(|plot| address < plot.furthest_end);
        let latest = reaching.filter_map(|plot| {
            let arrived = plot.tenants.partition_point(|tenant| tenant.since <= generation);
            plot.tenants[..arrived].last().filter(|tenant| address < tenant.addresses.end)
        });
        let tenant = latest.max_by_key(|tenant| (tenant.since, tenant.addresses.start))?;
        tenant.until.is_none_or(|until| generation < until).then_some(tenant)
    }
}
