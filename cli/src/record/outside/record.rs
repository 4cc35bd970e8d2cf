//! The kernel's records, as the tracker takes them.

use perf_event::data::endian::Native;
use perf_event::data::parse::{ParseConfig, Parser};
use perf_event::data::{Comm, Fork, Lost, Mmap2, Registers, Sample, SampleRegsAbi};
use perf_event::{Record, SampleFlag};
use tickprof_unwind::arch::{aarch64, x86};
use tickprof_unwind::{Frame, Place};

use super::code::{Capture, Mapped};
use super::events::stamped;
use super::rings::Purpose;
use super::tracker::Tracker;

// From `linux/perf_event.h`.
const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
const THROTTLE: u32 = 5;
const UNTHROTTLE: u32 = 6;
const FORK: u32 = 7;
const SAMPLE: u32 = 9;
const MMAP2: u32 = 10;
const SWITCH: u32 = 14;
const SWITCH_CPU_WIDE: u32 = 15;
/// Of a name, that an `exec` gave it; of a switch, that the thread leaves.
const IS_EXEC_OR_OUT: u16 = 1 << 13;
const IS_PREEMPTED: u16 = 1 << 14;
const KERNEL_PART: u64 = -128_i64 as u64;
const USER_PART: u64 = -512_i64 as u64;

const IS_X86: bool = cfg!(target_arch = "x86_64");
/// The general ones and the PC, by the kernel's numbers.
pub const REGISTERS: u64 = if IS_X86 { 0xff_01ff } else { (1 << 33) - 1 };
/// The kernel copies less of a stack than was asked where a record would outgrow 64 KiB.
pub const REST_OF_RECORD: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Stamp {
    pub time: u64,
    pub process: u32,
    pub thread: u32,
    pub cpu: usize,
}

impl Stamp {
    /// It opens a sample, and closes any other record. `parts` are two where the ring wraps.
    pub fn of(kind: u32, parts: &[&[u8]], cpu: usize) -> Self {
        let mut words = parts.iter().flat_map(|part| part.as_chunks::<8>().0).copied();
        let (ids, time) = match kind {
            SAMPLE => (words.next(), words.next()),
            _ => (words.clone().nth_back(1), words.next_back()),
        };
        let ids = ids.unwrap_or_default();
        let id = |half: usize| u32::from_ne_bytes(ids.as_chunks().0[half]);
        Self { time: time.map_or(0, u64::from_ne_bytes), process: id(0), thread: id(1), cpu }
    }
}

pub enum Event<'a> {
    /// The thread has used its CPU for a period.
    Tick(&'a Capture<'a>),
    /// It is about to leave its CPU.
    Waits(&'a Capture<'a>),
    /// The kernel has stopped its timer, since samples took too long, or has started it again.
    Throttled(bool),
    SwitchedIn,
    SwitchedOut {
        is_preempted: bool,
    },
    /// It has been started, by a thread of this process or of its parent.
    Started {
        by_process: u32,
        by_thread: u32,
    },
    Ended,
    Named(&'a [u8]),
    /// Its process runs another program, of this name.
    Executed(&'a [u8]),
    Mapped(Mapped<'a>),
}

/// A record that cannot be read is left out.
pub fn pass_on(
    raw: &Record<'_>,
    stamp: Stamp,
    (purpose, layout, stack_bytes): (Purpose, &ParseConfig<Native>, usize),
    tracker: &mut Tracker,
) -> Option<()> {
    if raw.ty() == SAMPLE && !tracker.wants_sample(stamp) {
        return None;
    }
    let (bytes, is_marked) = (raw.to_contiguous(), raw.misc() & IS_EXEC_OR_OUT != 0);
    let parser = || Parser::new(&bytes[..], layout.clone());
    // These are about a thread that need not be the one that ran.
    let about = |process: u32, thread: u32| Stamp { process, thread, ..stamp };
    match raw.ty() {
        SAMPLE => {
            let sample: Sample = parser().parse().ok().or_else(|| without_user(&bytes, layout))?;
            let capture = &capture(&sample, stack_bytes);
            let is_tick = purpose == Purpose::Ticks;
            tracker.take(stamp, if is_tick { Event::Tick(capture) } else { Event::Waits(capture) });
        }
        SWITCH | SWITCH_CPU_WIDE if is_marked => {
            tracker
                .take(stamp, Event::SwitchedOut { is_preempted: raw.misc() & IS_PREEMPTED != 0 });
        }
        SWITCH | SWITCH_CPU_WIDE => tracker.take(stamp, Event::SwitchedIn),
        FORK | EXIT => {
            let Fork { pid, tid, ppid, ptid, .. } = parser().parse().ok()?;
            let started = Event::Started { by_process: ppid, by_thread: ptid };
            tracker.take(about(pid, tid), if raw.ty() == FORK { started } else { Event::Ended });
        }
        COMM => {
            let Comm { pid, tid, comm } = parser().parse().ok()?;
            let name = until_zero(&comm);
            let event = if is_marked { Event::Executed(name) } else { Event::Named(name) };
            tracker.take(about(pid, tid), event);
        }
        MMAP2 => {
            let map: Mmap2 = parser().parse().ok()?;
            let mapped = Mapped {
                addresses: map.addr..map.addr.checked_add(map.len)?,
                offset: map.pgoff,
                device: (map.maj()?, map.min()?),
                inode: map.ino()?,
                path: until_zero(&map.filename),
            };
            tracker.take(stamp, Event::Mapped(mapped));
        }
        LOST => tracker.lose(stamp, purpose, parser().parse::<Lost>().ok()?.lost),
        THROTTLE | UNTHROTTLE if purpose == Purpose::Ticks => {
            tracker.take(stamp, Event::Throttled(raw.ty() == THROTTLE));
        }
        _ => {}
    }
    Some(())
}

fn until_zero(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

/// The sample of a thread that has no user's registers, as at its end. The crate expects some.
fn without_user<'a>(bytes: &'a [u8], layout: &ParseConfig<Native>) -> Option<Sample<'a>> {
    let mut event = stamped(perf_event::events::Software::DUMMY);
    event.sample(layout.sample_type() - SampleFlag::REGS_USER - SampleFlag::STACK_USER);
    Parser::new(bytes, ParseConfig::<Native>::from(*event.attrs())).parse().ok()
}

fn capture<'a>(sample: &'a Sample<'_>, stack_bytes: usize) -> Capture<'a> {
    let chain = sample.callchain().unwrap_or_default();
    let user = chain.iter().position(|&word| word == USER_PART).unwrap_or(chain.len());
    let stack = sample.stack_user().unwrap_or_default();
    Capture {
        kernel: chain[..user].strip_prefix(&[KERNEL_PART]).unwrap_or_default(),
        frame: sample.regs_user().and_then(frame),
        stack,
        is_cut: stack.len() + REST_OF_RECORD >= stack_bytes,
        frame_pointers: chain.get(user + 1..).unwrap_or_default(),
    }
}

fn frame(registers: &Registers<'_>) -> Option<Frame> {
    /// The unwinder's number of each register in a record. The PC has none.
    const X86_64: &[u8] = &[0, 3, 2, 1, 4, 5, 6, 7, u8::MAX, 8, 9, 10, 11, 12, 13, 14, 15];
    const I386: &[u8] = &[0, 3, 1, 2, 6, 7, 5, 4];
    let in_order: [u8; 32] = std::array::from_fn(|number| number as u8);
    let (arch, numbers, pc) = match (IS_X86, registers.abi == SampleRegsAbi::ABI_64) {
        (true, true) => (x86::X86_64, X86_64, 8),
        (true, false) => (x86::I386, I386, 8),
        (false, true) => (aarch64::AARCH64, &in_order[..], 32),
        // Of a 32-bit program on Arm, only the PC is used.
        (false, false) => (aarch64::AARCH64, &[][..], 32),
    };
    let mut frame = Frame::new(arch, Place::Before(*registers.regs.get(pc)?));
    for (&number, &value) in numbers.iter().zip(&*registers.regs) {
        frame.set(number, Some(arch.add(value, 0)));
    }
    Some(frame)
}
