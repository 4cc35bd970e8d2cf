//! Something that a reader of a profile should know, with its figures. `render::warnings` has the
//! words.
//!
//! A recording stores those about binaries and about the run as JSON, so their names and fields stay.

use serde::{Deserialize, Serialize};
use tickprof::format;

use super::losses::Reason;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "is", rename_all = "snake_case")]
#[rustfmt::skip]
pub enum Warning {
    // Binaries. A `percent` is of one dump's samples.
    MissingBinary { percent: u64, path: Option<String> },
    /// The heaviest comes first, and `why` is its reason.
    UnnamedPrograms { percent: u64, programs: Vec<String>, why: WhyUnnamed },
    WrongBinary { path: String, reason: String },
    NewerBinary { path: String },
    CodeDiffers { path: String, function: String },
    Stripped { percent: u64, path: String, is_hosted: bool },
    MissingDebugFile { path: String, binary: String },
    FetchFailed { server: String, cause: String },
    NoFramePointers { percent: u64, function: String, is_rust: bool },
    Unoptimized { binary: String, is_rust: bool },
    InterruptPileUp { percent: u64, function: String },
    ForeignCode { percent: u64, page: u64 },
    /// The `runtime` made that code, if it is a known one.
    UnnamedCode { percent: u64, runtime: Option<Runtime> },
    NoIdleFunction { function: String },
    LostNames { percent: u64 },
    /// The `warning` is of one of several dumps, and `more` have one like it.
    InDump { place: Place, more: usize, warning: Box<Self> },
    /// From a recording that has only its words, or whose figures only a later release knows.
    Worded { kind: String, message: String },

    // The run, as `record` saw it.
    /// Of the CPU time that the system reports. `is_of_starts` says that starting so many
    /// `processes` explains the rest.
    UnrecordedTime { used_micros: u64, recorded_micros: u64, processes: usize, is_of_starts: bool },
    LeftRunning { processes: usize },
    /// The command built these and then ran them. The latest to run comes first.
    BuiltFirst { programs: Vec<String> },
    MissedMachine,
    RecordingFailed { cause: String },
    /// Until the end. Unless it `is_whole_machine`, other CPUs went on. `machine` is one of several.
    StandsStill {
        machine: Option<usize>, since_seconds: f64, seconds: f64, is_whole_machine: bool,
        places: Vec<StuckCpus>,
    },

    // Files.
    EmptyFile { file: String, files: usize },
    SeveralDumps { file: String, dumps: usize, chosen: usize },
    OverlappingDumps { file: String },
    DuplicateDump { file: String, number: usize },
    CutShort,
    DamagedLines { lost: u64, lines: u64 },

    // Samples.
    HeavyLoss { percent: f64, of_allocations: bool, reason: Reason, unused: Option<UnusedCpus> },
    StoppedEarly { unused: UnusedCpus },
    TicksMissed { missed: u64, due: u64, cause: WhyMissed },
    UnsampledTime { percent: f64, seconds: f64 },
    NamesRefused { records: u64 },
    EventsRefused { events: u64 },
    /// Most have the `flag`, and the deepest of those has `depth` frames.
    CutStacks { percent: f64, flag: u16, depth: usize },
    /// They end in a trap's marker, or just past it in a program whose binary or memory is missing.
    CutAtTraps { percent: f64, lacks_program: bool },
    /// Their ticks had to wait for the end of a system call.
    UnseenCalls { percent: f64 },
    NoSamples { are_idle: bool },
    /// They are as precise as `worth` equal ones. `is_range` says that the user chose their times.
    FewSamples { samples: u64, worth: f64, of_allocations: bool, is_range: bool },

    // An emulator.
    Icount,
    OtherCodeRan { path: String },
    CpusTakeTurns,
    EmulatorStarved { percent: f64 },
    BurstsMissed { percent: f64 },
    LongStops { percent: f64 },
    DiskWaits { requests: u64 },
    GuestReset { resets: u64 },
    MayNotRepeat { causes: Vec<Variation> },
    StopNotReached { function: String },

    // One view.
    SeveralFunctions { pattern: String, functions: usize, other: String },
    LandsAfterBlocks,
    NoTimes,
    RareStacks { percent: f64 },
    Estimated,
    WeightsScaled { divisor: f64 },
    NoiseOverLimit { noise: f64, limit: f64 },
    EqualLengths,
    UnknownEnding,
}

/// Why a run may not repeat.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "cause", rename_all = "snake_case")]
pub enum Variation {
    SeveralCpus,
    /// The user's own `-icount` lets the host's time in.
    HostClock,
    TypedInput,
    ChangedDisk {
        path: String,
    },
    SlowDisk,
}

/// CPUs that stay in one place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StuckCpus {
    pub cpus: Vec<usize>,
    pub stance: Stance,
    /// Interrupts are off.
    pub is_masked: bool,
    /// From the innermost.
    pub functions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    Panicked,
    Spinning,
    Halted,
}

/// Why a kernel's user program has no binary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhyUnnamed {
    NotFound,
    /// Its samples fit none of this many files.
    NoneFits(usize),
    /// They fit these, and are too few to prove which one ran.
    Unproven(Vec<String>),
    /// Several programs ran under its number.
    Mixed,
}

/// One that names the code it makes, if it is asked to.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Runtime {
    Java,
    Node,
    DotNet,
}

/// Why a kernel's timer ticks never arrived.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum WhyMissed {
    /// Interrupts were off, most of all until this function turned them on.
    Masked(String),
    /// The long intervals end anywhere.
    NotMasked,
    /// The timer is one that the kernel cannot hold back.
    Unmaskable,
    /// The code is not at hand.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Place {
    Process { name: String, id: u64 },
    Dump { file: String, number: usize },
}

/// Memory is shared evenly between the CPUs that were configured, whether they run or not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnusedCpus {
    /// The first and the last number of each stretch of them.
    pub numbers: Vec<(u64, u64)>,
    pub used: u64,
    pub configured: u64,
}

impl Warning {
    pub fn read(record: &format::Warning<'_>) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let worded = |_| Self::Worded { kind: text(&record.kind), message: text(&record.message) };
        serde_json::from_slice(&record.figures).unwrap_or_else(worded)
    }

    /// Its token in JSON and in the docs: its own name, unless it is one case of another.
    pub fn kind(&self) -> String {
        match self {
            Self::InDump { warning, .. } => warning.kind(),
            Self::Worded { kind, .. } => kind.clone(),
            Self::UnnamedPrograms { .. } => "missing_binary".into(),
            Self::OtherCodeRan { .. } => "wrong_binary".into(),
            Self::FetchFailed { .. } => "missing_debug_file".into(),
            Self::OverlappingDumps { .. } => "several_dumps".into(),
            Self::CutAtTraps { .. } => "cut_stacks".into(),
            Self::NoSamples { .. } => "few_samples".into(),
            _ => serde_json::json!(self)["is"].as_str().unwrap_or_default().into(),
        }
    }

    /// What is the same for all dumps that have this fault, if it gives a share of one dump.
    pub fn without_share(&self) -> Option<Self> {
        let mut plain = self.clone();
        match &mut plain {
            Self::MissingBinary { percent, .. }
            | Self::UnnamedPrograms { percent, .. }
            | Self::Stripped { percent, .. }
            | Self::NoFramePointers { percent, .. }
            | Self::InterruptPileUp { percent, .. }
            | Self::ForeignCode { percent, .. }
            | Self::UnnamedCode { percent, .. }
            | Self::LostNames { percent } => *percent = 0,
            Self::Worded { message, .. } if message.contains('%') => {
                message.retain(|character| !character.is_ascii_digit());
            }
            _ => return None,
        }
        Some(plain)
    }
}
