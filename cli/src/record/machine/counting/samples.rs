//! How often a stack is taken, and of which instruction.

use tickprof_unwind::arch::Privilege;
use tickprof_unwind::code::Control;

use super::super::guest::Observation;
use super::super::locate::CodeMatch;
use crate::symbols::{Executable, Placement};

/// The interval starts so short that a small window has stacks too, and grows by a part in so many.
const FIRST_INTERVAL: u64 = 64;
const FIRST_GROWTH: u64 = 16;
/// It then stays at this, for so many instructions.
const CLOSE_INTERVAL: u64 = 9500;
const CLOSELY_SAMPLED: u64 = 10_000_000;
/// The interval then grows by a part in so many with each sample, until a stop costs next to nothing.
const GROWTH: u64 = 40;
const LONGEST_INTERVAL: u64 = 6_000_000;
/// Firmware that boots without a binary has no stack to take, so its interval grows at once, and faster.
const NAMELESS_GROWTH: u64 = 4;

/// The instructions that samples have stood for: in firmware without a binary, and elsewhere.
#[derive(Default)]
pub struct Pace {
    nameless: u64,
    others: u64,
}

impl Pace {
    pub fn add(&mut self, weight: u64, is_nameless: bool) {
        *(if is_nameless { &mut self.nameless } else { &mut self.others }) += weight;
    }

    pub fn interval(&self, is_nameless: bool) -> u64 {
        let close = (FIRST_INTERVAL + self.others / FIRST_GROWTH).min(CLOSE_INTERVAL);
        let interval = match is_nameless {
            true => CLOSE_INTERVAL + self.nameless / NAMELESS_GROWTH,
            false => close + self.others.saturating_sub(CLOSELY_SAMPLED) / GROWTH,
        };
        interval.min(LONGEST_INTERVAL)
    }
}

/// Makes what was `seen` after a block into the stack of the instruction at `address` in it. The
/// block's `last` instruction ends at `end`. Otherwise a callee would get its caller's samples.
pub fn step_back(
    seen: &mut Observation,
    placement: Option<Placement>,
    [address, last, end]: [u64; 3],
    files: &[Executable],
) {
    let (Some(own), Some(now)) = (placement, seen.code.placement()) else { return };
    let (binary, pc, callers) = (files[own.file].binary(), seen.cpu.pc, &mut seen.stack.callers);
    let function = |at: u64| binary.facts(at.wrapping_sub(own.bias)).function_start;
    let found = binary.text.as_ref().and_then(|text| text.decode(last.wrapping_sub(own.bias)));
    let follows_call =
        || files[now.file].binary().facts(pc.wrapping_sub(now.bias).wrapping_sub(1)).ends_call;
    // Anything else is a trap, and the sample stays with its handler.
    match found.map(|found| found.control) {
        Some(Control::Call(_)) if callers.first() == Some(&end) => _ = callers.remove(0),
        Some(Control::Return) if follows_call().is_some() => callers.insert(0, pc),
        Some(Control::Call(_) | Control::Return) => return,
        _ if own == now && function(pc) == function(last) => {}
        Some(control) if own == now && control.jumps_to() == Some(pc.wrapping_sub(own.bias)) => {}
        _ => return,
    }
    if function(address) == function(last) {
        seen.cpu.pc = address;
    } else {
        seen.cpu.pc = last;
    }
    seen.code = CodeMatch::Known(own);
    seen.stack.placements[usize::from(seen.cpu.privilege == Privilege::User)].shift_insert(0, own);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_run_gets_a_thousand_samples_and_a_long_one_few_more() {
        let samples = |instructions: u64| {
            let mut pace = Pace::default();
            let next = || {
                pace.add(pace.interval(false), false);
                (pace.others <= instructions).then_some(())
            };
            std::iter::from_fn(next).count()
        };
        assert_eq!([10_000_000, 1_000_000_000, 3_000_000_000].map(samples), [1119, 1505, 1838]);
    }
}
