//! Whom to suspend on the `cpu` clock: only a thread that is found running is sampled.

use super::Resolution;

/// A thread whose clock has stood still for this long, and for as many steps, is dormant.
const QUIET_NANOS: u64 = 100_000_000;
const QUIET_STEPS: u64 = 25;
/// Where states are unknown, the steps of the clock that show a system call to be work.
const BUSY_STEPS: u64 = 2;

/// Whether a thread wants a CPU.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunState {
    /// On a CPU, or waiting for one.
    Runnable,
    #[default]
    Blocked,
    /// The system does not say, as Wine does not.
    Unknown {
        /// The part of its CPU time that system calls have taken.
        kernel_nanos: u64,
    },
}

/// What can be learnt of a thread without stopping it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadStatus {
    pub cpu_nanos: u64,
    pub state: RunState,
}

/// Where a suspended thread's PC is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PcKind {
    Program,
    /// In a system call that may be working or waiting.
    SystemCall,
    /// In a system call whose whole purpose is to wait.
    Wait,
}

/// What one thread has been seen to do.
#[derive(Default)]
pub struct CpuActivity {
    clock: u64,
    state: RunState,
    first_seen: Option<u64>,
    ran_at: Option<u64>,
    /// It has not been seen to run, and was not in its own code when it was stopped.
    is_idle: bool,
    /// For how many ticks in a row it has seemed to be running.
    streak: u32,
    /// CPU time since it was last found waiting.
    unbroken_nanos: u64,
    /// Where states are unknown: the kernel's time that no sample in a system call has taken yet.
    kernel_credit: i64,
}

impl CpuActivity {
    pub fn starting_at(clock: u64) -> Self {
        Self { clock, ..Self::default() }
    }

    /// Its CPU time as last read.
    pub fn clock(&self) -> u64 {
        self.clock
    }

    pub fn is_dormant(&self, now: u64, resolution: Resolution) -> bool {
        let timeout = QUIET_NANOS + QUIET_STEPS * resolution.step;
        let is_long_ago = |then: u64| now.saturating_sub(then) > timeout;
        self.state != RunState::Runnable
            && (self.is_idle || self.ran_at.or(self.first_seen).is_some_and(is_long_ago))
    }

    /// Whether the thread is to be suspended.
    pub fn is_due(&mut self, now: u64, status: ThreadStatus, resolution: Resolution) -> bool {
        let ran = status.cpu_nanos.saturating_sub(self.clock);
        self.clock += ran;
        self.unbroken_nanos += ran;
        if let (RunState::Unknown { kernel_nanos: before }, RunState::Unknown { kernel_nanos }) =
            (core::mem::replace(&mut self.state, status.state), status.state)
        {
            let more = kernel_nanos.saturating_sub(before) as i64;
            self.kernel_credit = self.kernel_credit.min(resolution.step as i64) + more;
        }
        self.first_seen.get_or_insert(now);
        if ran > 0 {
            (self.ran_at, self.is_idle) = (Some(now), false);
        }
        // A coarse clock can stand still while its thread runs.
        let may_have_run = ran > 0 || (resolution.step > 0 && !self.is_dormant(now, resolution));
        let is_due = may_have_run && status.state != RunState::Blocked;
        self.streak = if is_due { self.streak.saturating_add(1) } else { 0 };
        is_due
    }

    /// For a thread that was due and has been stopped: the weight that `weigh` gives it,
    /// unless it was not using the CPU there. `weigh` is told whether it has run since the last tick.
    pub fn weigh_if_running(
        &mut self,
        now: u64,
        pc_kind: PcKind,
        resolution: Resolution,
        weigh: impl FnOnce(bool) -> u64,
    ) -> Option<u64> {
        self.is_idle = self.ran_at.is_none() && pc_kind != PcKind::Program;
        let was_running = match (pc_kind, self.state) {
            (PcKind::Program, _) | (PcKind::SystemCall, RunState::Runnable) => true,
            // Unless it does little else, it fell asleep between the reading and the stop.
            (PcKind::Wait, RunState::Runnable) => self.streak > 1,
            (PcKind::Wait, _) => {
                (self.unbroken_nanos, self.streak) = (0, 0);
                false
            }
            // It may be blocked, so the call counts only as far as the kernel's time bears it out.
            (PcKind::SystemCall, _) => {
                let busy = BUSY_STEPS * resolution.step;
                let is_recent = |then: u64| now.saturating_sub(then) <= busy + resolution.period;
                self.kernel_credit > 0
                    && self.unbroken_nanos > busy
                    && self.ran_at.is_some_and(is_recent)
            }
        };
        let weight = was_running.then(|| weigh(self.streak > 1))?;
        self.kernel_credit -= if pc_kind == PcKind::SystemCall { weight as i64 } else { 0 };
        Some(weight)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MILLI: u64 = 1_000_000;
    const EXACT: Resolution = Resolution { period: MILLI, step: 0 };
    const COARSE: Resolution = Resolution { period: MILLI, step: 10 * MILLI };

    #[test]
    fn a_thread_that_waits_for_a_cpu_is_not_suspended() {
        let status = ThreadStatus { cpu_nanos: MILLI, state: RunState::Runnable };
        assert!(!CpuActivity::starting_at(status.cpu_nanos).is_due(0, status, EXACT));
    }

    #[test]
    fn a_thread_is_dormant_after_a_quiet_time_that_grows_with_its_clock_s_step() {
        let mut activity = CpuActivity::default();
        activity.is_due(0, ThreadStatus { cpu_nanos: MILLI, state: RunState::Blocked }, EXACT);
        let at = |resolution, millis: [u64; 2]| {
            millis.map(|now| activity.is_dormant(now * MILLI, resolution))
        };
        assert_eq!([at(EXACT, [100, 101]), at(COARSE, [350, 351])], [[false, true]; 2]);
    }

    #[test]
    fn a_runnable_thread_in_a_wait_counts_only_once_it_has_run_for_two_ticks() {
        let mut activity = CpuActivity::default();
        let ran_throughout = [1, 2].map(|tick| {
            let status = ThreadStatus { cpu_nanos: tick * MILLI, state: RunState::Runnable };
            assert!(activity.is_due(tick * MILLI, status, EXACT));
            [PcKind::Program, PcKind::Wait]
                .map(|pc_kind| activity.weigh_if_running(0, pc_kind, EXACT, u64::from))
        });
        assert_eq!(ran_throughout, [[Some(0), None], [Some(1), Some(1)]]);
    }

    /// How many of ten samples of 4 ms count, in a system call of a thread whose state is unknown.
    /// They come `later` than it was seen to have used `cpu`, of that `kernel` in system calls.
    fn counted_in_a_call(cpu: u64, kernel: u64, later: u64) -> usize {
        let mut activity = CpuActivity::default();
        for (cpu_nanos, kernel_nanos) in [(0, 0), (cpu * MILLI, kernel * MILLI)] {
            let status = ThreadStatus { cpu_nanos, state: RunState::Unknown { kernel_nanos } };
            activity.is_due(0, status, COARSE);
        }
        let mut weigh =
            |pc_kind| activity.weigh_if_running(later * MILLI, pc_kind, COARSE, |_| 4 * MILLI);
        assert!(weigh(PcKind::Program).is_some());
        (0..10).filter_map(|_| weigh(PcKind::SystemCall)).count()
    }

    #[test]
    fn a_system_call_counts_as_far_as_recent_unbroken_kernel_time_bears_it_out() {
        assert_eq!(counted_in_a_call(30, 20, 21), 5);
        assert_eq!(counted_in_a_call(30, 0, 21), 0);
        assert_eq!(counted_in_a_call(20, 20, 21), 0);
        assert_eq!(counted_in_a_call(30, 20, 22), 0);
    }
}
