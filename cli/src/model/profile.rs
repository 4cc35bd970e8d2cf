//! A profile with names: what every view and export works from.

use std::rc::Rc;

use tickprof::format::Flags;

use super::catalog::{Catalog, StackId};
use super::event::Event;
use super::function::Binary;
use super::machine_code::MachineCode;
use super::measure::{Measure, Unit};
use super::process::{Process, Thread};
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
    pub code: Box<dyn MachineCode>,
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
    /// These instructions ran after the guest had come to rest.
    pub is_at_rest: bool,
    /// That these instructions are idle was not counted, but estimated from stacks.
    pub is_idle_by_callers: bool,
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
            flags if flags.contains(Flags::SYSTEM) => Mode::Kernel,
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

pub struct Snapshot {
    pub seconds: Option<f64>,
    pub process: Option<Process>,
    pub thread: Option<Thread>,
    pub stack: StackId,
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
