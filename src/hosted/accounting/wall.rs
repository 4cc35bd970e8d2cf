//! Which stack a thread's wall time belongs to.
//!
//! A thread that has not run is where it was, so its last stack is held, and gets the time. Time
//! that is pending goes to the stack that is taken next.

/// Pending time beyond this many periods, with no wait in sight, was spent waiting for a CPU.
const MOST_PENDING_PERIODS: u64 = 8;

#[derive(Debug, Default)]
pub struct WallAccount {
    read_at: u64,
    /// It can be a little negative, since the two clocks are not read at one moment.
    pending: i64,
    /// The time of the stack that is held, if one is.
    held: Option<u64>,
    /// Time spent waiting for a CPU, for the next sample of the thread's CPU time.
    queued: u64,
}

impl WallAccount {
    pub fn starting_at(now: u64) -> Self {
        Self { read_at: now, ..Self::default() }
    }

    /// Makes the time since the last call pending, less what is `sampled` as CPU time.
    pub fn advance(&mut self, now: u64, sampled: u64) {
        let elapsed = now.saturating_sub(self.read_at);
        self.read_at += elapsed;
        self.pending += elapsed as i64 - sampled as i64;
    }

    pub fn pending(&self) -> u64 {
        self.pending.max(0) as u64
    }

    pub fn take_pending(&mut self) -> u64 {
        let pending = self.pending();
        self.pending -= pending as i64;
        pending
    }

    /// The thread has not moved. False if no stack is held.
    pub fn stay(&mut self) -> bool {
        let Some(held) = self.held else { return false };
        self.held = Some(held + self.take_pending());
        true
    }

    /// The thread has left the stack that was held, which gets what is pending but for `keep`.
    /// Returns its time, unless that is too short to be a sample and stays pending.
    pub fn leave(&mut self, keep: u64, period: u64) -> u64 {
        let Some(held) = self.held.take() else { return 0 };
        let pending = self.take_pending();
        let waited = held + pending.saturating_sub(keep);
        let reported = if waited >= period / 2 { waited } else { 0 };
        self.pending += (held + pending - reported) as i64;
        reported
    }

    /// A stack has been taken, with the weight [`pending`](Self::pending), and is held from now on.
    pub fn hold(&mut self) {
        self.take_pending();
        self.held = Some(0);
    }

    /// The whole periods that the held stack has gathered.
    pub fn take_held(&mut self, period: u64) -> u64 {
        let whole = self.held.map_or(0, |held| held - held % period);
        self.held = self.held.map(|held| held - whole);
        whole
    }

    /// The thread is not blocked. If it `ran`, what is pending may be waits that were too short to
    /// be seen, and is left for the next that is.
    pub fn found_runnable(&mut self, ran: bool, period: u64) {
        if !ran || self.pending() > MOST_PENDING_PERIODS * period {
            self.queued += self.take_pending();
        }
    }

    pub fn take_queued(&mut self) -> u64 {
        core::mem::take(&mut self.queued)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: u64 = 1000;

    fn holding_for(nanos: u64) -> WallAccount {
        let mut account = WallAccount::starting_at(0);
        assert!(!account.stay());
        account.hold();
        account.advance(nanos, 0);
        assert!(account.stay());
        account
    }

    #[test]
    fn a_held_stack_is_reported_in_whole_periods_and_the_rest_when_it_is_left() {
        let mut account = holding_for(7600);
        assert_eq!([account.take_held(PERIOD), account.leave(0, PERIOD)], [7000, 600]);
    }

    #[test]
    fn a_wait_under_half_a_period_is_left_for_the_next_stack() {
        let mut account = holding_for(499);
        assert_eq!([account.leave(0, PERIOD), account.pending()], [0, 499]);
    }

    #[test]
    fn much_pending_time_of_a_thread_that_runs_was_spent_waiting_for_a_cpu() {
        let queued = [8000, 8001].map(|pending| {
            let mut account = WallAccount::starting_at(0);
            account.advance(pending, 0);
            account.found_runnable(true, PERIOD);
            account.take_queued()
        });
        assert_eq!(queued, [0, 8001]);
    }
}
