//! Setting the weights of samples against CPU clocks: a thread's, and the process's.

use super::Resolution;
use super::stolen::StolenTime;
use crate::hosted::internals::{Jitter, Random};

/// Each repaying sample pays this part of the debt.
const REPAYMENT: i64 = 8;
const LEAST_WEIGHT_NANOS: i64 = 1000;

/// A thread's CPU time as the kernel's tick counts it: one step for each that found it running.
#[derive(Clone, Copy, Debug, Default)]
pub struct TickedTime {
    pub all: u64,
    pub system: u64,
    /// Its exact CPU clock at the same moment.
    pub clock: u64,
}

/// Whether a debt is more than two standard deviations, and two intervals for the ends.
fn is_beyond_chance(debt: u64, variance: u128, resolution: Resolution) -> bool {
    u128::from(debt) > 2 * variance.isqrt() + 2 * u128::from(resolution.interval())
}

/// One thread's CPU time.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuAccount {
    /// What the thread's clock would read if the weights so far were exact.
    charged: u64,
    /// Of `charged`, in square nanoseconds.
    variance: u128,
    /// `None` until the thread is armed: a signal can outlive the account that it was meant for.
    ticked: Option<TickedTime>,
    ticked_at: u64,
    /// Where the period is longer than the kernel's tick: ticked time until the next sample.
    until_due: i64,
    jitter: Jitter,
    /// CPU time for the answer to an open request.
    requested: u64,
    clock_at_last_sample: u64,
    stolen: StolenTime,
    /// Its debt, or credit, when its event last began to wait for the profiler thread.
    debt_before_wait: i64,
}

impl CpuAccount {
    pub fn starting_at(clock: u64) -> Self {
        let stolen = StolenTime::starting_at(clock);
        Self { charged: clock, clock_at_last_sample: clock, stolen, ..Self::default() }
    }

    pub fn debt(&self, clock: u64) -> u64 {
        clock.saturating_sub(self.charged)
    }

    /// Counts a weight that is right on average, and returns it.
    pub fn charge(&mut self, nanos: u64) -> u64 {
        self.charged += nanos;
        nanos
    }

    /// The weight of a sample for which a perf event's timer has run `nanos`.
    pub fn weigh_event(&mut self, nanos: u64) -> u64 {
        let weight = self.stolen.deduct_from(nanos);
        self.charge(weight)
    }

    /// The thread's event counts for nothing until the profiler thread gets a CPU. Ticks stand in.
    pub fn begin_wait(&mut self, clock: u64) {
        self.debt_before_wait = clock as i64 - self.charged as i64;
    }

    /// The weight of a tick that ended that wait by taking the thread's CPU. It did not fall there by
    /// chance, so it stands only for what is left of the wait.
    pub fn weigh_end_of_wait(&mut self, ticked: TickedTime) -> u64 {
        let gain = self.ticked.map_or(0, |last| ticked.all.saturating_sub(last.all));
        self.skip_ticks(ticked);
        let left = ticked.clock as i64 - self.charged as i64 - self.debt_before_wait;
        self.charge(left.clamp(0, gain as i64) as u64)
    }

    /// Takes the debt off the account, for time that is known to have had no sample.
    pub fn write_off(&mut self, clock: u64) -> u64 {
        self.clock_at_last_sample = clock;
        self.charge(self.debt(clock))
    }

    /// Sampling of the thread begins on the kernel's tick, with these readings.
    pub fn start_ticks(&mut self, ticked: TickedTime, resolution: Resolution, seed: u32) {
        let mut random = Random(seed);
        let offset = random.below(resolution.period as u32);
        (self.ticked, self.until_due) = (Some(ticked), offset.into());
        self.jitter = Jitter { random, offset };
    }

    /// Whether most of the ticks since the last that was weighed have found the thread in the kernel.
    pub fn was_in_kernel(&self, ticked: TickedTime) -> bool {
        self.ticked.is_some_and(|last| {
            2 * ticked.system.saturating_sub(last.system) > ticked.all.saturating_sub(last.all)
        })
    }

    /// Lets a tick pass whose time is sampled in another way.
    pub fn skip_ticks(&mut self, ticked: TickedTime) {
        // The two clocks are not read at one moment, so their difference can step back.
        if let Some(last) = &mut self.ticked {
            (last.all, last.system) = (last.all.max(ticked.all), last.system.max(ticked.system));
        }
    }

    /// The weight of a sample at a kernel's tick, or 0 if none is due. With `system_only`, events
    /// sample the rest. A long call ends in one signal, which so gets all the ticks inside it.
    pub fn weigh_ticks(
        &mut self,
        now: u64,
        ticked: TickedTime,
        system_only: bool,
        resolution: Resolution,
    ) -> u64 {
        let Some(last) = self.ticked else { return 0 };
        let gain = match system_only {
            true => ticked.system.saturating_sub(last.system),
            false => ticked.all.saturating_sub(last.all),
        };
        self.skip_ticks(ticked);
        self.stolen.compare_with(ticked.clock, resolution.period);
        // Tick after tick, the count is exact. It is left to chance only across a break.
        let elapsed = now.saturating_sub(core::mem::replace(&mut self.ticked_at, now));
        if system_only || elapsed > gain + resolution.step / 4 {
            self.variance += u128::from(gain) * u128::from(resolution.step);
        }
        // On a crowded machine a thread can get its CPU just after each tick and lose it before the
        // next. So a debt beyond what the ticks' spacing explains is repaid.
        let usual = 2 * resolution.interval() as i64;
        let debt = ticked.clock as i64 - (self.charged + gain) as i64;
        let unusual = debt - debt.clamp(-usual, usual);
        let gain =
            gain.saturating_add_signed((unusual / 2).clamp(-(gain as i64) / 2, 2 * gain as i64));
        if resolution.period <= resolution.step {
            return self.charge(gain);
        }
        let mut weight = 0;
        self.until_due -= gain as i64;
        while self.until_due < 0 {
            self.until_due += self.jitter.next_interval(resolution.period as u32) as i64;
            weight += resolution.period;
        }
        self.charge(weight)
    }

    /// Sets aside the weight of a sample that is about to be asked for.
    pub fn request(&mut self, nanos: u64) {
        self.requested += nanos;
    }

    pub fn take_request(&mut self) -> u64 {
        core::mem::take(&mut self.requested)
    }

    /// Writes off what has been used since the last sample beyond one interval, and returns it.
    pub fn write_off_excess(&mut self, clock: u64, resolution: Resolution) -> u64 {
        let used = clock.saturating_sub(self.clock_at_last_sample);
        let excess = used.saturating_sub(resolution.period + resolution.step);
        self.clock_at_last_sample += excess;
        self.charge(excess)
    }

    /// The weight of a sample whose source has no dependable rate: a period, or what the thread has
    /// used if it `ran_throughout`, and a part of its debt.
    pub fn weigh_repaying(
        &mut self,
        clock: u64,
        ran_throughout: bool,
        Resolution { period, step }: Resolution,
    ) -> u64 {
        let used = clock.saturating_sub(core::mem::replace(&mut self.clock_at_last_sample, clock));
        // Where samples are far apart, even a coarse clock is exact enough.
        let estimate = if ran_throughout && used >= 2 * step { used } else { period } as i64;
        let owed = clock as i64 - self.charged as i64;
        let most_debt = (8 * period + step) as i64;
        // A young thread is never charged much more than it has used.
        let credit = ((clock / 8).min(8 * period) + step) as i64;
        let weight = (estimate + (owed - estimate) / REPAYMENT)
            .clamp(owed - most_debt, owed + credit)
            .max(LEAST_WEIGHT_NANOS);
        self.charge(weight as u64)
    }
}

/// The CPU time of the whole program, which has that of threads that were never seen. A stretch
/// lasts from a start or resume to the next stop or pause.
#[derive(Clone, Copy, Debug, Default)]
pub struct ProcessAccount {
    clock_at_start_of_stretch: u64,
    spent: u64,
    /// What threads' accounts have left to chance, in square nanoseconds.
    variance: u128,
}

impl ProcessAccount {
    pub fn begin_stretch(&mut self, clock: u64) {
        self.clock_at_start_of_stretch = clock;
    }

    pub fn end_stretch(&mut self, clock: u64) {
        self.spent += clock.saturating_sub(self.clock_at_start_of_stretch);
    }

    /// Closes a thread's account, whose `debt` is as last seen. Returns the time that is unsampled
    /// beyond doubt. A smaller debt may still show in the sum of many.
    pub fn close(&mut self, thread: &CpuAccount, debt: u64, resolution: Resolution) -> u64 {
        // Without ticks, the weights follow the clock, and leave nothing to chance.
        if thread.ticked.is_none() || is_beyond_chance(debt, thread.variance, resolution) {
            return debt;
        }
        // Its two ends each lie anywhere in a period.
        self.variance += thread.variance + u128::from(resolution.period).pow(2) / 6;
        0
    }

    /// The time that is left beside what is `accounted`, unless chance explains that too.
    pub fn take_unsampled(&mut self, accounted: u64, resolution: Resolution) -> u64 {
        let left = core::mem::take(&mut self.spent).saturating_sub(accounted);
        if is_beyond_chance(left, core::mem::take(&mut self.variance), resolution) {
            left
        } else {
            0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MICRO: u64 = 1000;
    const MILLI: u64 = 1_000_000;
    const LINUX: Resolution = Resolution { period: MILLI, step: 4 * MILLI };
    const COARSE: Resolution = Resolution { period: MILLI, step: 16 * MILLI };

    #[test]
    fn a_thread_that_misses_the_kernel_s_ticks_on_a_crowded_machine_keeps_its_time() {
        let mut thread = CpuAccount::default();
        thread.start_ticks(TickedTime::default(), LINUX, 1);
        let weigh = |tick| {
            let ticked = TickedTime { all: tick * LINUX.step, system: 0, clock: tick * 7 * MILLI };
            thread.weigh_ticks(tick * 20 * MILLI, ticked, false, LINUX)
        };
        assert_eq!((1..=100).map(weigh).sum::<u64>().div_ceil(MILLI), 689);
    }

    #[test]
    fn the_ticks_of_a_wait_that_a_tick_ends_weigh_that_wait() {
        let at = |all, clock| TickedTime { all: all * LINUX.step, system: 0, clock: clock * MICRO };
        let waiting = || {
            let mut thread = CpuAccount::default();
            thread.start_ticks(TickedTime::default(), LINUX, 1);
            thread.weigh_event(MILLI);
            thread.begin_wait(300 * MICRO);
            thread
        };
        assert_eq!(waiting().weigh_end_of_wait(at(1, 2800)), 2500 * MICRO);
        assert_eq!(waiting().weigh_end_of_wait(at(1, 9000)), LINUX.step, "it missed a tick");

        let mut thread = waiting();
        assert_eq!(thread.weigh_ticks(0, at(1, 2800), false, LINUX), LINUX.step);
        assert_eq!(thread.weigh_end_of_wait(at(2, 6800)), 2500 * MICRO);
        assert_eq!(thread.weigh_end_of_wait(at(2, 7000)), 0);
    }

    #[test]
    fn a_tick_that_outlives_its_account_weighs_nothing() {
        let ticked = TickedTime { all: 900 * MILLI, system: 0, clock: 900 * MILLI };
        assert_eq!(CpuAccount::default().weigh_ticks(0, ticked, false, LINUX), 0);
    }

    #[test]
    fn time_is_unsampled_only_beyond_chance() {
        // 100 ticks with breaks between them have a deviation of 40 ms.
        let mut thread = CpuAccount::default();
        thread.start_ticks(TickedTime::default(), LINUX, 1);
        for tick in 1..=100 {
            thread.weigh_ticks(
                tick * 9 * MILLI,
                TickedTime { all: tick * LINUX.step, system: 0, clock: tick * LINUX.step },
                false,
                LINUX,
            );
        }
        assert_eq!(thread.debt(500 * MILLI), 100 * MILLI);
        let mut process = ProcessAccount::default();
        assert_eq!(process.close(&thread, 89 * MILLI, LINUX), 89 * MILLI);
        assert_eq!(process.close(&thread, 88 * MILLI, LINUX), 0);
        process.end_stretch(488 * MILLI);
        assert_eq!(process.take_unsampled(400 * MILLI, LINUX), 0);
    }

    #[test]
    fn small_debts_of_many_threads_add_up() {
        let mut process = ProcessAccount::default();
        process.begin_stretch(7 * MILLI);
        let mut thread = CpuAccount::default();
        assert_eq!(ProcessAccount::default().close(&thread, 300 * MICRO, COARSE), 300 * MICRO);
        thread.start_ticks(TickedTime::default(), LINUX, 1);
        for _ in 0..1000 {
            assert_eq!(process.close(&thread, 300 * MICRO, LINUX), 0);
        }
        process.end_stretch(1007 * MILLI);
        assert_eq!(process.take_unsampled(700 * MILLI, LINUX), 300 * MILLI);
    }

    #[test]
    fn what_is_written_off_is_owed_no_more() {
        let mut thread = CpuAccount::starting_at(10 * MILLI);
        assert_eq!(thread.weigh_event(MILLI), MILLI);
        assert_eq!(thread.write_off(15 * MILLI), 4 * MILLI);
        assert_eq!(thread.debt(16 * MILLI), MILLI);
    }

    #[test]
    fn only_time_beyond_an_interval_is_excess_and_only_once() {
        let mut thread = CpuAccount::starting_at(10 * MILLI);
        let excess = [15, 18, 18, 20].map(|clock| thread.write_off_excess(clock * MILLI, LINUX));
        assert_eq!(excess, [0, 3 * MILLI, 0, 2 * MILLI]);
        assert_eq!(thread.debt(20 * MILLI), 5 * MILLI);
    }

    #[test]
    fn an_answer_weighs_all_the_requests_that_were_open() {
        let mut thread = CpuAccount::default();
        [300, 500].into_iter().for_each(|nanos| thread.request(nanos));
        assert_eq!([thread.take_request(), thread.take_request()], [800, 0]);
    }

    #[test]
    fn a_period_longer_than_the_kernel_s_tick_skips_ticks() {
        let (mut thread, slow) =
            (CpuAccount::default(), Resolution { period: 20 * MILLI, ..LINUX });
        thread.start_ticks(TickedTime::default(), slow, 1);
        let weights = (1..=500).map(|tick| {
            let clock = tick * slow.step;
            thread.weigh_ticks(clock, TickedTime { all: clock, system: 0, clock }, false, slow)
        });
        let samples =
            weights.filter(|&weight| weight > 0).inspect(|&weight| assert_eq!(weight, slow.period));
        assert!(samples.count().abs_diff(100) <= 1);
    }

    #[test]
    fn a_tick_repays_at_most_twice_its_own_time_and_gives_back_at_most_half() {
        let weight = |charged, clock| {
            let mut thread = CpuAccount::starting_at(charged);
            thread.start_ticks(TickedTime::default(), LINUX, 1);
            thread.weigh_ticks(0, TickedTime { all: LINUX.step, system: 0, clock }, false, LINUX)
        };
        assert_eq!([weight(0, 900 * MILLI), weight(900 * MILLI, 0)], [12 * MILLI, 2 * MILLI]);
    }

    #[test]
    fn a_repaying_sample_leaves_a_bounded_debt_or_credit() {
        let debtor = CpuAccount::default().weigh_repaying(100 * MILLI, false, COARSE);
        assert_eq!(debtor, (100 - 8 - 16) * MILLI);
        let exact = Resolution { step: 0, ..LINUX };
        let young = CpuAccount::default().weigh_repaying(80 * MICRO, false, exact);
        assert_eq!(young, 90 * MICRO);
    }
}
