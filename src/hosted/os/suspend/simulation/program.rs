//! Threads whose every moment is known in advance.

use std::vec::Vec;

/// What a thread is doing. The number is its PC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    Running(usize),
    WaitingForCpu(usize),
    Blocked,
}

impl Activity {
    pub const BLOCKED_PC: usize = 0xb10c;

    pub fn pc(self) -> usize {
        match self {
            Self::Running(pc) | Self::WaitingForCpu(pc) => pc,
            Self::Blocked => Self::BLOCKED_PC,
        }
    }
}

#[derive(Clone, Copy)]
struct Step {
    activity: Activity,
    end: u64,
    cpu_at_end: u64,
}

/// One thread's life.
#[derive(Clone)]
pub struct Script {
    start: u64,
    steps: Vec<Step>,
}

impl Script {
    /// It starts at `start`, does each thing for so many nanoseconds, and ends.
    pub fn new(start: u64, steps: impl IntoIterator<Item = (Activity, u64)>) -> Self {
        let steps = steps.into_iter().scan((start, 0), |(end, cpu_at_end), (activity, nanos)| {
            *end += nanos;
            *cpu_at_end += if matches!(activity, Activity::Running(_)) { nanos } else { 0 };
            Some(Step { activity, end: *end, cpu_at_end: *cpu_at_end })
        });
        Self { start, steps: steps.collect() }
    }

    pub fn end(&self) -> u64 {
        self.steps[self.steps.len() - 1].end
    }

    fn step_at(&self, time: u64) -> Option<&Step> {
        self.steps.get(self.steps.partition_point(|step| step.end <= time))
    }

    /// `None` before its start and after its end.
    pub fn doing_at(&self, time: u64) -> Option<Activity> {
        self.step_at(time).filter(|_| time >= self.start).map(|step| step.activity)
    }

    pub fn cpu_at(&self, time: u64) -> u64 {
        let time = time.clamp(self.start, self.end());
        match *self.step_at(time).unwrap_or(&self.steps[self.steps.len() - 1]) {
            Step { activity: Activity::Running(_), end, cpu_at_end } => cpu_at_end - (end - time),
            Step { cpu_at_end, .. } => cpu_at_end,
        }
    }
}
