//! How a profile was taken. JSON has these as tokens, which are promises; `name` is for people.

use serde::Serialize;
use tickprof::format;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum System {
    Linux,
    Windows,
    MacOs,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TakenBy {
    Handler,
    ProfilerThread,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Clock {
    Timer,
    Cpu,
    Wall,
}

/// What interrupted a hosted program's threads, or stopped a machine.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    Events,
    Timers,
    Signals,
    Suspension,
    Emulator,
}

/// Why timers ran in place of events.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Fallback {
    Forbidden,
    Seccomp,
    Unsupported,
    Signal,
}

/// What a kernel or a main program is written in, which says how it spells the profiler's settings.
#[derive(Clone, Copy, PartialEq)]
pub enum Language {
    Rust,
    /// Or any other that uses the C library.
    C,
}

/// Why sampling ended by itself.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    Full,
    Limit,
}

impl System {
    /// None for a kernel.
    pub fn of(system: format::System) -> Option<Self> {
        match system {
            format::System::None => None,
            format::System::Linux => Some(Self::Linux),
            format::System::Windows => Some(Self::Windows),
            format::System::MacOs => Some(Self::MacOs),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Linux => "Linux",
            Self::Windows => "Windows",
            Self::MacOs => "macOS",
        }
    }
}

impl TakenBy {
    pub fn of(taken_by: format::TakenBy) -> Self {
        match taken_by {
            format::TakenBy::Handler => Self::Handler,
            format::TakenBy::ProfilerThread => Self::ProfilerThread,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Handler => "handler",
            Self::ProfilerThread => "profiler thread",
        }
    }
}

impl Clock {
    pub fn of(clock: format::Clock) -> Self {
        match clock {
            format::Clock::Ticks => Self::Timer,
            format::Clock::Cpu => Self::Cpu,
            format::Clock::Wall => Self::Wall,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Timer => "timer",
            Self::Cpu => "cpu",
            Self::Wall => "wall",
        }
    }
}

impl Source {
    pub fn of(source: format::SourceKind) -> Option<Self> {
        match source {
            format::SourceKind::Unknown => None,
            format::SourceKind::Events => Some(Self::Events),
            format::SourceKind::Timers => Some(Self::Timers),
            format::SourceKind::Signals => Some(Self::Signals),
            format::SourceKind::Suspension => Some(Self::Suspension),
            format::SourceKind::Emulator => Some(Self::Emulator),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Events => "events",
            Self::Timers => "timers",
            Self::Signals => "signals",
            Self::Suspension => "suspension",
            Self::Emulator => "emulator",
        }
    }
}

impl Fallback {
    pub fn of(fallback: format::Fallback) -> Option<Self> {
        match fallback {
            format::Fallback::None => None,
            format::Fallback::Forbidden => Some(Self::Forbidden),
            format::Fallback::Seccomp => Some(Self::Seccomp),
            format::Fallback::Unsupported => Some(Self::Unsupported),
            format::Fallback::Signal => Some(Self::Signal),
        }
    }
}

impl Stop {
    pub fn of(state: format::State) -> Option<Self> {
        match state {
            format::State::StoppedFull => Some(Self::Full),
            format::State::StoppedAtLimit => Some(Self::Limit),
            _ => None,
        }
    }
}
