//! Taking out of a perf event's weights the time that a hypervisor has stolen.
//!
//! The event's timer runs on while the host gives the virtual CPU to someone else, and the thread's
//! CPU clock does not. On a crowded host, the same work would seem to take longer.

/// The weights may be this many periods ahead of the clock, since samples fall anywhere in theirs.
const LEAD_PERIODS: i64 = 2;

#[derive(Clone, Copy, Debug, Default)]
pub struct StolenTime {
    /// The thread's CPU clock when it was last compared.
    clock: u64,
    /// How far the event's timer is ahead of that.
    lead: i64,
    /// What is still to be taken from the weights.
    owed: u64,
}

impl StolenTime {
    pub fn starting_at(clock: u64) -> Self {
        Self { clock, ..Self::default() }
    }

    /// The weight of a sample for which the event's timer has run `nanos`.
    pub fn deduct_from(&mut self, nanos: u64) -> u64 {
        // A little from each, so that no sample is left without weight.
        let part = (self.owed / 4).min(nanos - nanos / 8);
        (self.lead, self.owed) = (self.lead + nanos as i64, self.owed - part);
        nanos - part
    }

    pub fn compare_with(&mut self, clock: u64, period: u64) {
        let used = clock.saturating_sub(core::mem::replace(&mut self.clock, clock));
        let (lead, most) = (self.lead - used as i64, LEAD_PERIODS * period as i64);
        self.lead = lead.clamp(-most, most);
        self.owed += (lead - most).max(0) as u64;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 1_000_000;

    /// The weights of 1000 samples, where the thread's clock gets `percent` of the timer's time.
    fn total(percent: u64) -> u64 {
        let mut stolen = StolenTime::starting_at(7 * PERIOD);
        let weigh = |sample: u64| {
            if sample.is_multiple_of(4) {
                stolen.compare_with(7 * PERIOD + sample * PERIOD * percent / 100, PERIOD);
            }
            stolen.deduct_from(PERIOD)
        };
        (0..1000).map(weigh).sum::<u64>() / PERIOD
    }

    #[test]
    fn the_weights_follow_the_thread_s_clock_on_a_crowded_host() {
        assert_eq!([80, 50].map(total), [803, 504]);
    }

    #[test]
    fn nothing_is_taken_where_nothing_was_stolen() {
        // The clock also has the system time, which the event does not sample.
        assert_eq!([100, 300].map(total), [1000, 1000]);
    }

    #[test]
    fn a_sample_keeps_an_eighth_of_its_weight_however_much_was_stolen() {
        let mut stolen = StolenTime::default();
        stolen.deduct_from(100 * PERIOD);
        stolen.compare_with(0, PERIOD);
        assert_eq!(stolen.deduct_from(PERIOD), PERIOD / 8);
    }
}
