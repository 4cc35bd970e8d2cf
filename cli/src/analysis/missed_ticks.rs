//! Why a kernel's timer ticks never arrived.
//!
//! A tick that interrupts held back arrives just where they come on again. One that an emulator's
//! host held back arrives anywhere.

use std::rc::Rc;

use crate::Map;
use crate::model::warning::WhyMissed;

/// Ticks, by what the sample that ended their interval found the CPU doing.
#[derive(Default)]
pub struct TickGaps {
    unmasking: Ticks,
    elsewhere: Ticks,
    unknown: Ticks,
    /// Missed ones, by the function that turned interrupts on.
    functions: Map<Rc<str>, f64>,
}

#[derive(Clone, Copy, Default)]
pub struct Ticks {
    pub due: f64,
    pub arrived: f64,
}

impl Ticks {
    fn missed(self) -> f64 {
        (self.due - self.arrived).max(0.0)
    }
}

impl TickGaps {
    pub fn add(&mut self, ticks: Ticks, follows_unmasking: Option<bool>, function: &Rc<str>) {
        let sum = match follows_unmasking {
            Some(true) => {
                *self.functions.entry(function.clone()).or_default() += ticks.missed();
                &mut self.unmasking
            }
            Some(false) => &mut self.elsewhere,
            None => &mut self.unknown,
        };
        sum.due += ticks.due;
        sum.arrived += ticks.arrived;
    }

    pub fn cause(&self) -> WhyMissed {
        let Self { unmasking, elsewhere, unknown, .. } = *self;
        let missed = unmasking.missed() + elsewhere.missed();
        if unknown.missed() >= missed {
            return WhyMissed::Unknown;
        }
        // Samples gather where interrupts come on, so a slow host takes its toll there too.
        let toll = elsewhere.missed() / elsewhere.due.max(1.0);
        let masked = unmasking.missed() - toll * unmasking.due;
        match self.functions.iter().max_by(|a, b| a.1.total_cmp(b.1)) {
            Some((function, _)) if masked >= missed / 2.0 => {
                WhyMissed::Masked(function.to_string())
            }
            _ => WhyMissed::NotMasked,
        }
    }
}
