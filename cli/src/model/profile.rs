//! A profile with names: what every view and export works from.

use std::rc::Rc;

use serde::Serialize;
use tickprof::format::Flags;

use super::catalog::{Catalog, StackId};
use super::function::Binary;
use super::process::Process;
use super::source_versions::SourceVersions;
use super::summary::Summary;
use super::tally::Tally;
use super::timeline::Timeline;
use super::warning::Warning;

pub struct Profile {
    pub summary: Summary,
    pub catalog: Catalog,
    /// The kernel, or the main program of the dump with the most samples.
    pub main_binary: Option<Binary>,
    pub source_versions: SourceVersions,
    pub entries: Vec<Entry>,
    /// Each timed sample, if the input was read with its timeline.
    pub timeline: Timeline,
    /// False also where that cannot be told, or the input was read without its samples' times.
    pub was_idle_at_end: bool,
    pub events: Vec<Event>,
    pub snapshots: Vec<Snapshot>,
    pub warnings: Vec<Warning>,
}

/// All the samples that have one stack and one context.
pub struct Entry {
    pub stack: StackId,
    pub context: Rc<Context>,
    pub tally: Tally,
}

#[derive(Clone, Debug, Default)]
pub struct Context {
    pub measure: Measure,
    /// Which of the merged dumps it came from.
    pub dump: usize,
    pub process: Option<Process>,
    pub thread: Option<Thread>,
    pub cpu: u64,
    pub program: u64,
    /// What the kernel calls that program.
    pub program_name: Option<Rc<str>>,
    pub label: Option<Rc<str>>,
    pub phase: Option<Rc<str>>,
    /// As the code bears them out: idle where it sleeps, and an ending only for a cut stack.
    pub flags: Flags,
    /// It is of time that no sample stands for, of which only the process and thread can be known.
    pub is_unsampled: bool,
}

/// The flags of a stack that did not reach its root.
pub const CUT: Flags = Flags::TRUNCATED.union(Flags::OUT_OF_BOUNDS).union(Flags::BROKEN);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Kernel,
    User,
    Firmware,
}

impl Context {
    pub fn mode(&self, hosted: bool) -> Mode {
        match self.flags {
            flags if hosted || flags.contains(Flags::USER) => Mode::User,
            flags if flags.contains(Flags::FIRMWARE) => Mode::Firmware,
            _ => Mode::Kernel,
        }
    }

    /// The user program's number, or its name where the number is only a hash of that.
    pub fn shown_program(&self) -> Option<String> {
        const FIRST_HASH: u64 = 1 << 29;
        match &self.program_name {
            Some(name) if self.program >= FIRST_HASH => Some(name.to_string()),
            _ => (self.program != 0).then(|| self.program.to_string()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Thread {
    pub id: u64,
    pub name: Option<Rc<str>>,
}

impl std::fmt::Display for Thread {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.name {
            Some(name) => write!(out, "{name} ({})", self.id),
            None => write!(out, "{}", self.id),
        }
    }
}

pub struct Event {
    pub dump: usize,
    /// On the target's clock.
    pub time: Option<u64>,
    /// From the start of the dump, if the clock's frequency is known.
    pub seconds: Option<f64>,
    pub process: Option<Process>,
    pub thread: Option<Thread>,
    pub kind: EventKind,
}

#[derive(Clone, Debug)]
pub enum EventKind {
    Data {
        code: u64,
        bytes: Box<[u8]>,
    },
    Mark(Rc<str>),
    /// The start of a frame, which lasts until its thread's next one.
    Frame {
        seconds: Option<f64>,
    },
}

pub struct Snapshot {
    pub seconds: Option<f64>,
    pub process: Option<Process>,
    pub thread: Option<Thread>,
    pub stack: StackId,
}

/// What shares are shares of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Measure {
    #[default]
    Time,
    Bytes,
    Allocations,
}

/// What a weight of 1 is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    #[default]
    Samples,
    Microseconds,
    Bytes,
    Allocations,
}

impl Unit {
    pub fn name(self) -> &'static str {
        match self {
            Self::Samples => "samples",
            Self::Microseconds => "µs",
            Self::Bytes => "bytes",
            Self::Allocations => "allocations",
        }
    }
}

impl Profile {
    pub fn unit(&self, measure: Measure) -> Unit {
        match measure {
            Measure::Time => self.summary.weight_unit,
            Measure::Bytes => Unit::Bytes,
            Measure::Allocations => Unit::Allocations,
        }
    }
}
