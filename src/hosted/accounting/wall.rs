//! Which stack a thread's wall time belongs to.
//!
//! A thread that has not run is where it was, so its last stack is held, and gets the time. Time
//! that is pending goes to the stack that is taken next.
//!
//! Where CPU time is sampled apart, a wait that a tick finds gets that whole tick, and one that it
//! misses gets nothing. Taking the CPU time out of each tick would starve a wait that follows work.

/// Time beyond this many periods that no wait has had was spent waiting for a CPU.
const MOST_PENDING_PERIODS: u64 = 8;
/// A tick that comes later than this many periods says nothing of the time before.
const LONGEST_TICK_PERIODS: u64 = 2;
/// Each wait that is found settles this part of the balance, and all of it beyond so many periods.
/// That is more than chance, and was mostly spent waiting for a CPU after a wait.
const REPAYMENT: i64 = 16;
const CHANCE_PERIODS: i64 = 4;

#[derive(Debug, Default)]
pub struct WallAccount {
    read_at: u64,
    pending: u64,
    /// The time off a CPU, less what has been given out. Chance takes it either way.
    balance: i64,
    balance_at_last_wait: i64,
    /// The time of the stack that is held, if one is.
    held: Option<u64>,
    /// Time spent waiting for a CPU, for the next sample of the thread's CPU time.
    queued: u64,
}

impl WallAccount {
    pub fn starting_at(now: u64) -> Self {
        Self { read_at: now, ..Self::default() }
    }

    /// Makes the time since the last call pending.
    pub fn advance(&mut self, now: u64) {
        self.pending += now.saturating_sub(self.read_at);
        self.read_at = self.read_at.max(now);
    }

    /// As `advance`, for a thread that `ran` and is sampled for that. Returns the tick's own part.
    pub fn advance_beside(&mut self, now: u64, ran: u64, period: u64) -> u64 {
        let elapsed = now.saturating_sub(self.read_at);
        let tick = elapsed.min(LONGEST_TICK_PERIODS * period);
        let before = (elapsed - tick).saturating_sub(ran);
        (self.read_at, self.pending) = (self.read_at + elapsed, self.pending + before + tick);
        self.balance += elapsed as i64 - (ran + before + tick) as i64;
        tick
    }

    pub fn pending(&self) -> u64 {
        self.pending
    }

    pub fn take_pending(&mut self) -> u64 {
        core::mem::take(&mut self.pending)
    }

    /// For a thread that is not wanted.
    pub fn discard(&mut self) {
        (self.pending, self.balance, self.balance_at_last_wait) = (0, 0, 0);
    }

    /// A new wait has been found. Returns what is pending for it.
    pub fn found_blocked(&mut self, period: u64) -> u64 {
        let excess = (self.balance - CHANCE_PERIODS * period as i64).max(0);
        let repaid = excess + ((self.balance - excess) / REPAYMENT).max(-(self.pending as i64) / 2);
        self.pending = self.pending.saturating_add_signed(repaid);
        self.balance -= repaid;
        self.balance_at_last_wait = self.balance;
        self.pending
    }

    /// What is pending belongs to no stack that is known.
    pub fn pass(&mut self) {
        self.balance += self.take_pending() as i64;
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
        self.pending += held + pending - reported;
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

    /// The thread is not blocked. If it `ran`, the tick is in the samples of its CPU time.
    pub fn found_runnable(&mut self, ran: bool, period: u64) {
        self.queued += if ran { 0 } else { self.take_pending() };
        self.pass();
        let without_wait = self.balance - self.balance_at_last_wait;
        if without_wait > (MOST_PENDING_PERIODS * period) as i64 {
            (self.queued, self.balance) =
                (self.queued + without_wait as u64, self.balance_at_last_wait);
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
        account.advance(nanos);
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
            account.advance(pending);
            account.found_runnable(true, PERIOD);
            account.take_queued()
        });
        assert_eq!(queued, [0, 8001]);
    }
}
