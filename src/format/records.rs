//! Every kind of record but samples. Fields are written in the order that they are declared in;
//! new ones go at the end.

use super::digits::{Digits, Length, write_bytes};
#[cfg(feature = "decode")]
use super::digits::{Input, Malformed};

/// Borrowed when written, owned when read.
#[cfg(feature = "decode")]
pub type List<'a, T> = alloc::borrow::Cow<'a, [T]>;
#[cfg(not(feature = "decode"))]
pub type List<'a, T> = &'a [T];

/// Bytes, or text that is usually UTF-8.
pub type Bytes<'a> = List<'a, u8>;

#[allow(clippy::useless_conversion, reason = "it converts with the feature `decode`")]
pub(crate) fn list<T: Clone>(items: &[T]) -> List<'_, T> {
    items.into()
}

pub(crate) const SAMPLES_KIND: u8 = 1;
pub(crate) const SNAPSHOT_KIND: u8 = 2;

/// Writes a record: its kind, the length of its body, and the body.
#[inline(never)]
pub(crate) fn write_record(out: &mut dyn Digits, kind: u8, body: &dyn Fn(&mut dyn Digits)) {
    out.number(kind.into());
    out.number(Length::of(body) as u64);
    body(out);
}

/// A record that can be written.
pub(crate) trait Body {
    const KIND: u8;

    fn write_fields(&self, out: &mut (impl Digits + ?Sized));

    fn write(&self, out: &mut dyn Digits) {
        write_record(out, Self::KIND, &|out| self.write_fields(out));
    }
}

/// A value inside a record.
pub(super) trait Value: Sized {
    fn write(&self, out: &mut (impl Digits + ?Sized));

    #[cfg(feature = "decode")]
    fn read(input: &mut Input<'_>) -> Result<Self, Malformed>;
}

macro_rules! value {
    ($type:ty, |$value:ident, $out:ident| $write:expr, |$input:ident| $read:expr) => {
        impl Value for $type {
            #[inline]
            fn write(&self, $out: &mut (impl Digits + ?Sized)) {
                let $value = self;
                $write
            }

            #[cfg(feature = "decode")]
            fn read($input: &mut Input<'_>) -> Result<Self, Malformed> {
                Ok($read)
            }
        }
    };
}

value!(u64, |value, out| out.number(*value), |input| input.number()?);
value!(Bytes<'_>, |value, out| write_slice(value, out), |input| input.bytes()?.into());
value!(Option<u64>, |value, out| write_list(value.as_slice(), out), |input| read_list(input)?
    .pop());
value!(List<'_, u64>, |value, out| write_list(value, out), |input| read_list(input)?.into());
value!(List<'_, SourceLine>, |value, out| write_list(value, out), |input| read_list(input)?.into());
value!(
    SourceLine,
    |value, out| [value.offset, value.line].iter().for_each(|&number| out.number(number.into())),
    |input| {
        let mut number = || u32::try_from(input.number()?).map_err(|_| Malformed);
        SourceLine { offset: number()?, line: number()? }
    }
);

#[inline(never)]
fn write_slice(bytes: &[u8], out: &mut (impl Digits + ?Sized)) {
    write_bytes(bytes.len(), |index| bytes.get(index).copied().unwrap_or(0), out);
}

#[inline(never)]
fn write_list<T: Value>(items: &[T], out: &mut (impl Digits + ?Sized)) {
    out.number(items.len() as u64);
    for item in items {
        out.between_pieces();
        item.write(out);
    }
}

#[cfg(feature = "decode")]
fn read_list<T: Value>(input: &mut Input<'_>) -> Result<alloc::vec::Vec<T>, Malformed> {
    let count: usize = input.count()?;
    let mut items: alloc::vec::Vec<T> = alloc::vec::Vec::with_capacity(count);
    for _ in 0..count {
        items.push(T::read(input)?);
    }
    Ok(items)
}

/// From `offset` in a piece of generated code up to the next entry, the code is of `line`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct SourceLine {
    /// Bytes from the start of the code.
    pub offset: u32,
    /// The line in the source file, counted from 1.
    pub line: u32,
}

/// Declares choices that are written as numbers. One that a reader does not know reads as the first.
macro_rules! choices {
    ($($(#[$doc:meta])* $name:ident { $(#[$first_doc:meta])* $first:ident, $($(#[$choice_doc:meta])* $choice:ident,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub enum $name {
            #[default]
            $(#[$first_doc])*
            $first,
            $($(#[$choice_doc])* $choice,)*
        }

        impl $name {
            #[allow(dead_code, reason = "only some are read without the feature `decode`")]
            pub(crate) fn from_code(code: u64) -> Self {
                match code {
                    $(_ if code == Self::$choice as u64 => Self::$choice,)*
                    _ => Self::$first,
                }
            }
        }

        value!($name, |value, out| out.number(*value as u64), |input| Self::from_code(input.number()?));
    )*};
}

choices! {
    Architecture { Other, X86_64, Aarch64, Riscv64, I386, Riscv32, Arm, CortexM, LoongArch64, }
    /// The operating system of a hosted dump.
    System { None, Linux, Windows, MacOs, }
    TakenBy { Handler, ProfilerThread, }
    /// What samples are spread evenly over.
    Clock { Ticks, Cpu, Wall, Instructions, }
    /// Whether the profiler was sampling, and if not, why.
    State {
        Running, Paused, Stopped, StoppedFull, StoppedAtLimit,
        /// The program or the machine ended by itself.
        Ended,
        /// It was ended from outside, as by Ctrl-C.
        Interrupted,
    }
    /// What interrupts a hosted program's threads, or stops a machine.
    SourceKind { Unknown, Events, Timers, Signals, Suspension, Emulator, Stub, Outside, }
    /// Why `auto` took timers in place of events, or did without them.
    Fallback { None, Forbidden, Seccomp, Unsupported, Signal, OldKernel, }
}

impl Architecture {
    #[inline]
    pub(crate) const fn is_riscv(self) -> bool {
        matches!(self, Self::Riscv64 | Self::Riscv32)
    }

    #[inline]
    pub(crate) const fn is_x86(self) -> bool {
        matches!(self, Self::X86_64 | Self::I386)
    }

    /// A return address without the bit that says that it is of Thumb code.
    #[inline(always)]
    pub(crate) const fn without_mode(self, address: usize) -> usize {
        if matches!(self, Self::Arm | Self::CortexM) { address & !1 } else { address }
    }

    #[inline]
    pub const fn word_bytes(self) -> usize {
        match self {
            Self::X86_64 | Self::Aarch64 | Self::Riscv64 | Self::LoongArch64 => 8,
            Self::I386 | Self::Riscv32 | Self::Arm | Self::CortexM => 4,
            Self::Other => size_of::<usize>(),
        }
    }
}

macro_rules! records {
    ($($(#[$doc:meta])* $kind:literal $name:ident $(<$life:lifetime>)? { $($(#[$field_doc:meta])* $field:ident: $type:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub struct $name $(<$life>)? {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl $(<$life>)? Body for $name $(<$life>)? {
            const KIND: u8 = $kind;

            #[inline]
            fn write_fields(&self, out: &mut (impl Digits + ?Sized)) {
                $(self.$field.write(out);)*
            }
        }

        #[cfg(feature = "decode")]
        impl $(<$life>)? $name $(<$life>)? {
            /// Fields that an older writer left out are zero; those that a newer one added are ignored.
            pub(super) fn read(mut input: Input<'_>) -> Result<Self, Malformed> {
                Ok(Self {
                    $($field: if input.is_empty() { Default::default() } else { Value::read(&mut input)? },)*
                })
            }
        }
    )*};
}

records! {
    #[allow(dead_code, reason = "a dump writes it field by field, to save stack")]
    3 Header<'a> {
        architecture: Architecture,
        system: System,
        taken_by: TakenBy,
        clock: Clock,
        /// Samples a second as first configured, or 0 if unknown.
        rate: u64,
        /// Units of time in a second, or 0 if unknown.
        clock_hz: u64,
        cpus: u64,
        depth: u64,
        process: u64,
        /// The run-time address of [`ANCHOR`](super::ANCHOR).
        anchor: u64,
        /// The run-time address of the function `tickprof_landmark`.
        landmark: u64,
        build_id: Bytes<'a>,
        /// 1 for counted stacks, 0 for a ring.
        counted: u64,
        /// Mean bytes between allocation samples, or 0.
        allocation_interval: u64,
        /// 1 if the data was taken out of the profiler, 0 if a later dump may hold it again.
        drained: u64,
        /// 1 if samples that follow a gap have [`Flags::AFTER_GAP`](super::Flags::AFTER_GAP).
        marks_gaps: u64,
    }
    /// Totals so far. The one with the highest sequence number holds.
    #[allow(dead_code, reason = "a dump writes it field by field, to save stack")]
    4 Counts<'a> {
        /// 0 for samples of time, 1 for allocations.
        stream: u64,
        /// In the order of [`Loss::ALL`](crate::Loss::ALL).
        lost: List<'a, u64>,
        /// All samples: those in the dump, those still to come, and those lost.
        taken: u64,
    }
    /// The one with the highest sequence number holds.
    #[allow(dead_code, reason = "a dump writes it field by field, to save stack")]
    5 Status {
        state: State,
        /// The rate now.
        rate: u64,
        /// How often sampling was restarted, resumed, or changed its rate.
        interruptions: u64,
        /// Ticks that the profiler thread has served, over `active_micros`.
        ticks: u64,
        active_micros: u64,
        events_refused: u64,
        names_refused: u64,
    }
    /// The dump is whole.
    6 End {
        /// How many lines it has, this one included.
        lines: u64,
    }
    7 Module<'a> {
        generation: u64,
        program: u64,
        start: u64,
        end: u64,
        build_id: Bytes<'a>,
        path: Bytes<'a>,
        code_checksum: u64,
        modified: u64,
    }
    8 Unload {
        generation: u64,
        program: u64,
        start: u64,
    }
    9 Thread<'a> {
        id: u64,
        name: Bytes<'a>,
    }
    10 Name<'a> {
        id: u64,
        text: Bytes<'a>,
    }
    11 Code<'a> {
        generation: u64,
        start: u64,
        size: u64,
        name: Bytes<'a>,
        file: Bytes<'a>,
        lines: List<'a, SourceLine>,
    }
    12 CodeMove {
        generation: u64,
        from: u64,
        to: u64,
    }
    13 CodeRetire {
        generation: u64,
        start: u64,
    }
    14 Event<'a> {
        time: Option<u64>,
        thread: Option<u64>,
        code: u64,
        bytes: Bytes<'a>,
    }
    15 Mark<'a> {
        time: Option<u64>,
        thread: Option<u64>,
        text: Bytes<'a>,
    }
    16 Frame {
        time: Option<u64>,
        thread: Option<u64>,
    }
    /// Time that no sample stands for. These add up.
    #[allow(dead_code, reason = "only the hosted adapters write it")]
    17 Unsampled {
        /// `None` for threads that came and went without being seen.
        thread: Option<u64>,
        micros: u64,
    }
    #[allow(dead_code, reason = "only the hosted adapters write it")]
    18 Source {
        source: SourceKind,
        fallback: Fallback,
        /// 1 if this dump goes on from the one before it in the same file, after an `exec`.
        continues: u64,
        /// When sampling began, on the samples' clock, or 0 if unknown.
        began: u64,
        /// The id of the process's parent, or 0 if unknown.
        parent: u64,
        /// 1 if the program exits past all hooks, as Go does, and so writes no `End`.
        exits_unseen: u64,
    }

    /// More time without a sample, unless later records make up for it. The last one holds.
    #[allow(dead_code, reason = "only the hosted adapters write it")]
    24 Unsettled {
        micros: u64,
    }

    /// A process of a machine that was sampled from outside. Its samples have `id` as their thread.
    #[allow(dead_code, reason = "only the command writes it")]
    23 Process<'a> {
        id: u64,
        /// Its program's, or empty.
        name: Bytes<'a>,
    }

    /// What may bias a recording of an emulated machine. The one with the highest sequence number holds.
    #[allow(dead_code, reason = "only the command writes it")]
    19 Emulator<'a> {
        version: Bytes<'a>,
        /// 1 if its clock counts instructions.
        icount: u64,
        /// 1 if one thread of the host runs several CPUs.
        cpus_take_turns: u64,
        /// The length of the run so far, which the next two are parts of.
        micros: u64,
        stopped_micros: u64,
        /// For how long the CPU that waited most had no core of the host.
        starved_micros: u64,
        stops: u64,
        disk_requests: u64,
        resets: u64,
        /// The path of a file whose addresses held other code, or empty.
        wrong_binary: Bytes<'a>,
        /// For how long the host ran the CPUs, and how much of that the samples and stops explain.
        ran_micros: u64,
        seen_micros: u64,
        /// The path of the file that is the kernel, or empty.
        kernel: Bytes<'a>,
    }
    /// The module of this generation at `start` is one section of its file.
    #[allow(dead_code, reason = "only the command writes it")]
    29 Section {
        generation: u64,
        program: u64,
        start: u64,
        /// How far above the file's lowest segment the section starts.
        offset: u64,
    }
    /// Instructions in a row that have each run `count` times. A later record of one replaces the earlier.
    #[allow(dead_code, reason = "only the command writes it")]
    20 Executed<'a> {
        cpu: u64,
        program: u64,
        generation: u64,
        flags: u64,
        /// 1 for what ran after the guest had come to rest.
        at_rest: u64,
        pc: u64,
        count: u64,
        /// How often the first has entered its function from outside.
        calls: u64,
        /// Of each, in bytes.
        lengths: Bytes<'a>,
    }
    /// The counts are complete. Its fields say whether another run would have the same.
    #[allow(dead_code, reason = "only the command writes it")]
    21 Counting<'a> {
        /// 1 if the guest's clock depended on nothing but its instructions.
        steady_clock: u64,
        typed_input: u64,
        /// The path of a disk that the run has changed, or empty.
        changed_disk: Bytes<'a>,
        /// 1 if a disk has answered at the host's pace.
        slow_disk: u64,
        /// 1 if the run was cut off when it had nothing left to do.
        at_rest: u64,
    }
    /// The functions between whose entries a machine was recorded. Either may be empty.
    #[allow(dead_code, reason = "only the command writes it")]
    22 Window<'a> {
        start: Bytes<'a>,
        stop: Bytes<'a>,
        /// 0 if the window never began, 1 if it did, and 2 if it reached `stop`.
        edges_reached: u64,
    }
}

#[cfg(feature = "decode")]
pub(super) use {choices, records, value};

/// Whether records of this kind are written again now and then, for a log that has lost its start.
pub(crate) fn is_repeated(kind: u8) -> bool {
    matches!(kind, Module::KIND | Unload::KIND | Thread::KIND | Name::KIND | Source::KIND)
}
