//! Whom to suspend on the `wall` clock: a thread that may have left its last stack.
//!
//! On Windows a blocked thread runs for a moment in order to be suspended. That much is overlooked,
//! but since it could have been real work, the stack is taken again at ever longer intervals. A
//! coarse clock proves nothing by standing still, unless its thread is known to be blocked.

use super::{PcKind, Resolution, RunState, ThreadStatus};

const READINGS_UNTIL_DORMANT: u32 = 8;
/// CPU time that being suspended can cost a blocked thread.
const SETTLING_NANOS: u64 = 50_000;
/// Each check that finds the thread in the same place puts the next one this many times further off.
const BACKOFF: u64 = 16;

#[derive(Default)]
pub struct StackReuse {
    clock: u64,
    /// For how many readings it has not moved.
    still: u32,
    /// The PC and stack pointer at the last stop, and how many stops in a row before it had them too.
    seen: Option<(usize, usize)>,
    repeats: u32,
    was_just_stopped: bool,
    check_at: Option<u64>,
}

impl StackReuse {
    pub fn is_dormant(&self) -> bool {
        self.still >= READINGS_UNTIL_DORMANT
    }

    /// Whether the thread may have left its last stack.
    pub fn is_due(&mut self, now: u64, status: ThreadStatus, resolution: Resolution) -> bool {
        let ran = status.cpu_nanos.saturating_sub(self.clock);
        self.clock += ran;
        let has_settled = core::mem::take(&mut self.was_just_stopped)
            && status.state == RunState::Blocked
            && (1..SETTLING_NANOS).contains(&ran);
        if has_settled {
            let periods = BACKOFF.saturating_pow(self.repeats + 1);
            self.check_at = Some(now.saturating_add(periods.saturating_mul(resolution.period)));
        } else if ran > 0 {
            (self.still, self.seen, self.check_at) = (0, self.seen.map(|_| (0, 0)), None);
            return true;
        }
        self.still = self.still.saturating_add(1);
        let may_be_running = resolution.step > 0 && status.state != RunState::Blocked;
        may_be_running || self.check_at.take_if(|at| now >= *at).is_some()
    }

    pub fn stopped_at(&mut self, pc: usize, sp: usize, pc_kind: PcKind) {
        let here = (pc, sp);
        self.was_just_stopped = true;
        match self.seen.replace(here) {
            Some(before) if before == here => self.repeats = (self.repeats + 1).min(u64::BITS),
            // So that a thousand idle threads are not each looked at over and over to begin with.
            None if pc_kind == PcKind::Wait => self.still = READINGS_UNTIL_DORMANT,
            _ => (self.still, self.repeats) = (0, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    const EXACT: Resolution = Resolution { period: 1_000_000, step: 0 };
    const COARSE: Resolution = Resolution { step: 16_000_000, ..EXACT };

    /// The ticks at which a blocked thread is suspended. It works for 10 µs at tick `moves_at`, and
    /// each suspension costs it `cost`.
    fn stops(cost: u64, moves_at: u64, state: RunState, resolution: Resolution) -> Vec<u64> {
        let (mut stack_reuse, mut cpu_nanos) = (StackReuse::default(), 1_000_000);
        let is_stopped = |&tick: &u64| {
            cpu_nanos += if tick == moves_at { 10_000 } else { 0 };
            let status = ThreadStatus { cpu_nanos, state };
            let is_due = stack_reuse.is_due(tick * resolution.period, status, resolution);
            if is_due {
                let sp = if tick < moves_at { 0x1000 } else { 0x2000 };
                stack_reuse.stopped_at(0x400, sp, PcKind::Wait);
                cpu_nanos += cost;
            }
            is_due
        };
        (0..10_000).filter(is_stopped).collect()
    }

    #[test]
    fn a_stack_is_reused_until_its_thread_runs() {
        assert_eq!(stops(0, 5000, RunState::Blocked, EXACT), [0, 5000]);
    }

    #[test]
    fn a_thread_that_is_first_found_waiting_is_dormant_until_it_runs() {
        let mut stack_reuse = StackReuse::default();
        stack_reuse.stopped_at(0x400, 0x1000, PcKind::Wait);
        assert!(stack_reuse.is_dormant());
        let status = ThreadStatus { cpu_nanos: 1_000_000, state: RunState::Blocked };
        assert!(stack_reuse.is_due(0, status, EXACT) && !stack_reuse.is_dormant());
    }

    #[test]
    fn being_suspended_does_not_count_as_running() {
        assert_eq!(stops(5000, u64::MAX, RunState::Blocked, EXACT), [0, 17, 274, 4371]);
    }

    #[test]
    fn a_move_just_after_a_stop_is_found() {
        assert_eq!(stops(5000, 1, RunState::Blocked, EXACT)[..3], [0, 17, 34]);
    }

    #[test]
    fn a_coarse_clock_is_trusted_only_of_a_blocked_thread() {
        for state in [RunState::Unknown { kernel_nanos: 0 }, RunState::Runnable] {
            assert_eq!(stops(0, u64::MAX, state, COARSE).len(), 10_000);
        }
        assert_eq!(stops(0, 5000, RunState::Blocked, COARSE), [0, 5000]);
    }
}
