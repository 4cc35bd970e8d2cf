//! How a run ended, which decides whether its time says anything of its speed.

use serde::Serialize;
use tickprof::format::{Origin, State};

use crate::model::dump::Dump;
use crate::model::recording::Recorded;

/// Processes with less than this fraction of the samples do not speak for the run.
const LEAST_SHARE: f64 = 0.05;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    ByItself,
    /// From outside, as by Ctrl-C.
    Interrupted,
    /// Sampling ended at a set length, or for want of memory.
    Limit,
}

/// Why sampling ended by itself.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Full,
    Limit,
}

impl Stop {
    pub fn of(state: State) -> Option<Self> {
        match state {
            State::StoppedFull => Some(Self::Full),
            State::StoppedAtLimit => Some(Self::Limit),
            _ => None,
        }
    }
}

impl Ending {
    /// Of the run that `dumps` make up. `None` if they do not say.
    pub fn of<'a>(dumps: impl Iterator<Item = &'a Dump> + Clone) -> Option<Self> {
        let has =
            |ending: Self| dumps.clone().filter(move |dump| Self::of_one(dump) == Some(ending));
        let samples = |dump: &Dump| dump.samples[0] as f64 + dump.samples[1] as f64;
        let all: f64 = dumps.clone().map(samples).sum();
        let holds = |ending: &Self| {
            let needed = if *ending == Self::Limit { 0.0 } else { LEAST_SHARE * all };
            has(*ending).map(samples).reduce(|sum, more| sum + more) >= Some(needed)
        };
        [Self::Limit, Self::Interrupted, Self::ByItself].into_iter().find(holds)
    }

    fn of_one(dump: &Dump) -> Option<Self> {
        // A kernel's whole dump that lacks its end was cut on its way, after the run.
        let was_killed = !dump.has_ended && (dump.is_drained() || dump.layout.is_hosted());
        match dump.status.state {
            State::StoppedAtLimit | State::StoppedFull => Some(Self::Limit),
            State::Interrupted => Some(Self::Interrupted),
            _ if dump.recorded.iter().any(Recorded::was_interrupted) => Some(Self::Interrupted),
            State::Ended => Some(Self::ByItself),
            State::Running if was_killed || dump.kind == Origin::MemoryImage => {
                Some(Self::Interrupted)
            }
            State::Running | State::Paused | State::Stopped => None,
        }
    }
}
