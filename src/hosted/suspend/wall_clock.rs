//! The `wall` clock: every thread's time counts, and one that has not run keeps its last stack.
//!
//! On Windows a blocked thread runs for a moment in order to be suspended. That much is overlooked,
//! but since it could have been real work, the stack is taken again at ever longer intervals. A
//! coarse clock proves nothing by standing still, so there every look is a suspension.

use super::{Look, Place, Scale, State};
use crate::{Nanos, Registers};

const LOOKS_UNTIL_DORMANT: u32 = 8;
/// CPU time that being suspended can cost a blocked thread.
const SETTLING_NANOS: u64 = 50_000;
/// Each check that finds the thread in the same place puts the next one this many times further off.
const BACKOFF: u64 = 16;

#[derive(Default)]
pub(super) struct Watch {
    clock: u64,
    /// For how many looks it has not moved.
    still: u32,
    /// The PC and stack pointer at the last stop, and how many stops in a row before it had them too.
    seen: Option<(usize, usize)>,
    repeats: u32,
    was_just_stopped: bool,
    check_at: Option<Nanos>,
}

impl Watch {
    pub(super) fn is_dormant(&self) -> bool {
        self.still >= LOOKS_UNTIL_DORMANT
    }

    /// Whether the thread may have left its last stack.
    pub(super) fn is_due(&mut self, now: Nanos, look: Look, scale: Scale) -> bool {
        let ran = look.cpu_nanos.saturating_sub(self.clock);
        self.clock += ran;
        let has_settled = core::mem::take(&mut self.was_just_stopped)
            && look.state == State::Blocked
            && (1..SETTLING_NANOS).contains(&ran);
        if has_settled {
            let periods = BACKOFF.saturating_pow(self.repeats + 1);
            self.check_at = Some(Nanos(now.0.saturating_add(periods.saturating_mul(scale.period))));
        } else if ran > 0 {
            (self.still, self.seen, self.check_at) = (0, self.seen.map(|_| (0, 0)), None);
            return true;
        }
        self.still = self.still.saturating_add(1);
        scale.quantum > 0 || self.check_at.take_if(|at| now >= *at).is_some()
    }

    pub(super) fn stopped_at(&mut self, registers: Registers, place: Place) {
        let here = (registers.pc, registers.sp);
        self.was_just_stopped = true;
        match self.seen.replace(here) {
            Some(before) if before == here => self.repeats = (self.repeats + 1).min(u64::BITS),
            // So that a thousand idle threads are not each looked at over and over to begin with.
            None if place == Place::Wait => self.still = LOOKS_UNTIL_DORMANT,
            _ => (self.still, self.repeats) = (0, 0),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::hosted::capture::registers;

    const EXACT: Scale = Scale { period: 1_000_000, quantum: 0 };

    /// The ticks at which a blocked thread is suspended. It works for 10 µs at tick `moves_at`, and
    /// each suspension costs it `cost`.
    fn stops(cost: u64, moves_at: u64, scale: Scale) -> Vec<u64> {
        let (mut watch, mut cpu_nanos) = (Watch::default(), 1_000_000);
        let is_stopped = |&tick: &u64| {
            cpu_nanos += if tick == moves_at { 10_000 } else { 0 };
            let look = Look { cpu_nanos, state: State::Blocked };
            let is_due = watch.is_due(Nanos(tick * scale.period), look, scale);
            if is_due {
                let sp = if tick < moves_at { 0x1000 } else { 0x2000 };
                watch.stopped_at(registers(0x400, sp, 0, 0), Place::Wait);
                cpu_nanos += cost;
            }
            is_due
        };
        (0..10_000).filter(is_stopped).collect()
    }

    #[test]
    fn a_stack_is_reused_until_its_thread_runs() {
        assert_eq!(stops(0, 5000, EXACT), [0, 5000]);
    }

    #[test]
    fn being_suspended_does_not_count_as_running() {
        assert_eq!(stops(5000, u64::MAX, EXACT), [0, 17, 274, 4371]);
    }

    #[test]
    fn a_move_just_after_a_stop_is_found() {
        assert_eq!(stops(5000, 1, EXACT)[..3], [0, 17, 34]);
    }

    #[test]
    fn a_coarse_clock_is_not_trusted() {
        assert_eq!(stops(0, u64::MAX, Scale { quantum: 16_000_000, ..EXACT }).len(), 10_000);
    }
}
