//! When the profiler thread may signal a thread on Linux, and what the answer weighs.
//!
//! A thread's own timer finds it only when it is running, but no faster than the kernel's tick. A
//! signal can come at any rate, but may find it asleep. So a thread is steady, and is signalled in
//! place of its timer, from when it has run for a while without a break until the next break.

/// CPU time without a break after which a thread is steady.
const UNBROKEN_NANOS: u64 = 3_000_000;
/// Time off the CPU that may have been the profiler thread's own.
const OWN_PREEMPTION_NANOS: u64 = 120_000;

#[derive(Debug, Default)]
pub struct SignalWeights {
    unbroken_nanos: u64,
    is_steady: bool,
}

impl SignalWeights {
    pub fn is_steady(&self) -> bool {
        self.is_steady
    }

    /// The thread `ran` for so much of the time `elapsed` since the last tick. Returns the weight of
    /// the sample to ask for, or 0. A steady stretch ends half a period after its last sample on
    /// average, which its first makes up for.
    pub fn weigh(
        &mut self,
        elapsed: u64,
        ran: u64,
        period: u64,
        is_running: impl FnOnce() -> bool,
    ) -> u64 {
        let had_break = ran == 0 || elapsed > ran + OWN_PREEMPTION_NANOS;
        self.unbroken_nanos = if had_break { 0 } else { self.unbroken_nanos + ran };
        let is_unbroken = self.unbroken_nanos >= UNBROKEN_NANOS;
        let is_running = (is_unbroken || self.is_steady) && is_running();
        let was_steady = core::mem::replace(&mut self.is_steady, is_unbroken && is_running);
        match (was_steady, self.is_steady) {
            (true, true) => ran,
            (false, true) => period / 2,
            (true, false) if is_running => ran.saturating_sub(period / 2),
            (_, false) => {
                self.unbroken_nanos = if is_unbroken { 0 } else { self.unbroken_nanos };
                0
            }
        }
    }
}

#[test]
fn a_steady_stretch_weighs_its_time_also_when_a_break_ends_it() {
    let mut weights = SignalWeights::default();
    let mut weigh = |elapsed, ran| weights.weigh(elapsed, ran, 1_000_000, || true);
    assert_eq!([(); 4].map(|()| weigh(1_000_000, 1_000_000)), [0, 0, 500_000, 1_000_000]);
    assert_eq!([(); 2].map(|()| weigh(1_000_000, 700_000)), [200_000, 0]);
}
