//! What the recorder and its plugin in QEMU share: messages on a socket, and a file that both map.
//!
//! Both are built from this file, so it uses nothing but `std`.

#![allow(dead_code, reason = "each side uses its half")]

use std::io::{self, ErrorKind, Read, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The table's path is that of the socket, with this extension.
pub const TABLE: &str = "table";
/// How many instructions the table has room for.
pub const SLOTS: usize = 1 << 23;
/// How QEMU's names for the registers start through which a disk is given work, and where in them.
pub const DISK_CONTROLLERS: [(&str, Range<u64>); 5] = [
    ("virtio-mmio", 0x50..0x54),
    ("virtio-pci-notify", 0..0x1000),
    ("ahci", 0..0x1000),
    ("nvme", 0..0x2000),
    ("sdhci", 0..0x100),
];
const HEADER_WORDS: usize = 512;

/// Where a run is, in relation to its window.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Phase {
    Before,
    Within,
    After,
}

/// The sets of counters that each CPU has.
#[derive(Clone, Copy)]
pub enum Counters {
    Running,
    AtStart,
    AtStop,
    /// When the guest first slept after its latest work.
    AtRest,
}

/// An instruction of a block that QEMU has translated.
#[derive(Clone, Copy)]
pub struct Slot {
    pub address: u64,
    /// Whose code it is, as the recorder has answered.
    pub owner: u32,
    pub length: u8,
    pub starts_block: bool,
}

/// The shared file. It outlives a QEMU that is killed.
///
/// A block has a slot for each instruction, and each CPU a counter for each slot. A counter says how
/// much more often its instruction has begun than the one before it in the block. So a block that runs
/// adds to its first counter alone, and one that is cut short takes away from one other.
#[derive(Clone, Copy)]
pub struct Table<'a>(pub &'a [AtomicU64]);

impl<'a> Table<'a> {
    pub fn bytes(cpus: usize) -> usize {
        8 * (HEADER_WORDS + (2 + 4 * cpus) * SLOTS)
    }

    pub fn phase(self) -> Phase {
        [Phase::Before, Phase::Within, Phase::After][self.0[0].load(Acquire) as usize]
    }

    pub fn set_phase(self, phase: Phase) {
        self.0[0].store(phase as u64, Release);
    }

    /// The mean number of instructions between two samples.
    pub fn interval(self) -> &'a AtomicU64 {
        &self.0[1]
    }

    /// How many slots are in use. It is raised after they are filled.
    pub fn used(self) -> &'a AtomicU64 {
        &self.0[2]
    }

    /// Not 0 once a block has found no room.
    pub fn overflow(self) -> &'a AtomicU64 {
        &self.0[3]
    }

    /// Not 0 if the guest has worked since it came to rest: it ran new code, or for long without a nap.
    pub fn has_worked(self) -> &'a AtomicU64 {
        &self.0[4]
    }

    /// How often a CPU has gone to sleep: in all, and until the guest came to rest.
    pub fn naps(self) -> [&'a AtomicU64; 2] {
        [&self.0[5], &self.0[6]]
    }

    /// Not 0 if QEMU has read its standard input: before some of the guest's work, and before it exited.
    pub fn input(self) -> [&'a AtomicU64; 2] {
        [&self.0[7], &self.0[8]]
    }

    pub fn slot(self, index: usize) -> Slot {
        let [address, rest] = [0, 1].map(|at| self.0[HEADER_WORDS + 2 * index + at].load(Relaxed));
        Slot {
            address,
            owner: rest as u32,
            length: (rest >> 32) as u8,
            starts_block: rest >> 40 != 0,
        }
    }

    pub fn set_slot(self, index: usize, slot: Slot) {
        let Slot { address, owner, length, starts_block } = slot;
        let rest = u64::from(owner) | u64::from(length) << 32 | u64::from(starts_block) << 40;
        self.0[HEADER_WORDS + 2 * index].store(address, Relaxed);
        self.0[HEADER_WORDS + 2 * index + 1].store(rest, Relaxed);
    }

    /// It changes whenever a CPU runs.
    pub fn sum(self, cpus: usize) -> u64 {
        let used = self.used().load(Acquire) as usize;
        let counters = (0..cpus).flat_map(|cpu| &self.counters(cpu, Counters::Running)[..used]);
        counters.zip(1_u64..).fold(0, |sum, (counter, place)| {
            sum.wrapping_add(counter.load(Relaxed).wrapping_mul(place.wrapping_mul(place)))
        })
    }

    pub fn counters(self, cpu: usize, which: Counters) -> &'a [AtomicU64] {
        &self.0[HEADER_WORDS + (2 + 4 * cpu + which as usize) * SLOTS..][..SLOTS]
    }
}

/// The recorder's first message.
#[derive(Default)]
pub struct Setup {
    pub cpus: u64,
    /// Otherwise the plugin only keeps the window.
    pub counts: bool,
    /// Whether a write to a disk's controller is to be followed by a stop.
    pub awaits_disks: bool,
    /// Their physical addresses. QEMU gives the plugin the names of those alone that fill a page.
    pub disk_registers: Vec<Range<u64>>,
    /// These are those of the architecture's `Opcodes`.
    pub prefixes: Vec<u8>,
    pub repeat_prefixes: Vec<u8>,
    pub harmless: Vec<Pattern>,
    pub naps: Vec<Pattern>,
    pub repeatable: Vec<Pattern>,
}

/// A mask and a value for an instruction's first four bytes, and one more number.
pub type Pattern = [u32; 3];

/// From the plugin. A CPU that asks for a stop waits until it comes.
#[derive(Clone, Copy)]
pub struct Request {
    pub ticket: u64,
    pub question: Question,
}

#[derive(Clone, Copy)]
pub enum Question {
    /// Whose code is this, which a CPU is about to run? If the stop has missed it, `cpu` asks again
    /// as it runs the block.
    Owner { address: u64, cpu: Option<u64> },
    /// The instruction at `address` stands for `weight`. The stop comes after its block, at `end`.
    Sample { cpu: u64, weight: u64, owner: u32, address: u64, last: u64, end: u64 },
    /// Every stop completes the disks' requests.
    Disk,
    /// The phase has changed. It needs no stop.
    Window,
}

/// From the recorder. All but the ticket is about an owner.
#[derive(Clone, Default)]
pub struct Answer {
    pub ticket: u64,
    /// 0 if it cannot tell.
    pub owner: u32,
    /// Other blocks that start here have the same owner, if what lies here is still the same.
    pub range: Range<u64>,
    /// Whether only the bytes around such a block need to be the same, and how many may differ.
    pub is_local: bool,
    pub tolerance: u64,
    /// The addresses in the range at which the window starts, and stops.
    pub edges: [Vec<u64>; 2],
}

/// Calls `act` with a path of `socket`. On Linux it is short enough for an address, wherever that is.
pub fn with_short_path<T>(
    socket: &Path,
    act: impl FnOnce(PathBuf) -> io::Result<T>,
) -> io::Result<T> {
    #[cfg(target_os = "linux")]
    if let Some(name) = socket.file_name() {
        use std::os::fd::AsRawFd;
        let folder = std::fs::File::open(socket.with_file_name("."))?;
        return act(Path::new(&format!("/proc/self/fd/{}", folder.as_raw_fd())).join(name));
    }
    act(socket.into())
}

/// What can be sent, as words.
pub trait Message: Sized {
    fn write(&self, words: &mut Vec<u64>);

    fn read(words: &mut Words) -> Self;

    fn send(&self, mut socket: impl Write) -> io::Result<()> {
        let mut words = vec![0];
        self.write(&mut words);
        words[0] = words.len() as u64;
        socket.write_all(&Vec::from_iter(words.into_iter().flat_map(u64::to_ne_bytes)))
    }
}

pub struct Words(std::vec::IntoIter<u64>);

impl Words {
    fn one(&mut self) -> u64 {
        self.0.next().unwrap_or(0)
    }

    fn list<T>(&mut self, item: fn(&mut Self) -> T) -> Vec<T> {
        (0..self.one()).map(|_| item(self)).collect()
    }
}

/// The bytes that have come, until they make a message.
#[derive(Default)]
pub struct Inbox(Vec<u8>);

impl Inbox {
    /// `None` if a `socket` that does not block has none yet. Fails once the other side has gone.
    pub fn next<M: Message>(&mut self, mut socket: impl Read) -> io::Result<Option<M>> {
        loop {
            let mut words = self.0.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
            if let Some(length) = words.next().filter(|&length| words.len() as u64 + 1 >= length) {
                let words = Vec::from_iter(words.take(length as usize - 1));
                self.0.drain(..8 * length as usize);
                return Ok(Some(M::read(&mut Words(words.into_iter()))));
            }
            let mut buffer = [0; 512];
            match socket.read(&mut buffer) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(length) => self.0.extend_from_slice(&buffer[..length]),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(None),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}

impl Message for Setup {
    fn write(&self, words: &mut Vec<u64>) {
        words.extend([self.cpus, self.counts.into(), self.awaits_disks.into()]);
        words.push(self.disk_registers.len() as u64);
        words.extend(self.disk_registers.iter().flat_map(|range| [range.start, range.end]));
        for bytes in [&self.prefixes, &self.repeat_prefixes] {
            words.push(bytes.len() as u64);
            words.extend(bytes.iter().copied().map(u64::from));
        }
        for patterns in [&self.harmless, &self.naps, &self.repeatable] {
            words.push(patterns.len() as u64);
            words.extend(patterns.as_flattened().iter().copied().map(u64::from));
        }
    }

    fn read(words: &mut Words) -> Self {
        let [cpus, counts, awaits_disks] = [(); 3].map(|()| words.one());
        let disk_registers = words.list(|words| words.one()..words.one());
        let [prefixes, repeat_prefixes] = [(); 2].map(|()| words.list(|words| words.one() as u8));
        let [harmless, naps, repeatable] =
            [(); 3].map(|()| words.list(|words| [(); 3].map(|()| words.one() as u32)));
        let (counts, awaits_disks) = (counts != 0, awaits_disks != 0);
        Self {
            cpus,
            counts,
            awaits_disks,
            disk_registers,
            prefixes,
            repeat_prefixes,
            harmless,
            naps,
            repeatable,
        }
    }
}

impl Message for Request {
    fn write(&self, words: &mut Vec<u64>) {
        words.push(self.ticket);
        match self.question {
            Question::Owner { address, cpu } => words.extend([0, address, cpu.unwrap_or(u64::MAX)]),
            Question::Sample { cpu, weight, owner, address, last, end } => {
                words.extend([1, address, cpu, weight, owner.into(), last, end]);
            }
            Question::Disk => words.push(2),
            Question::Window => words.push(3),
        }
    }

    fn read(words: &mut Words) -> Self {
        let [ticket, kind, address, cpu, weight, owner, last, end] = [(); 8].map(|()| words.one());
        let question = match kind {
            0 => Question::Owner { address, cpu: (cpu != u64::MAX).then_some(cpu) },
            1 => Question::Sample { cpu, weight, owner: owner as u32, address, last, end },
            2 => Question::Disk,
            _ => Question::Window,
        };
        Self { ticket, question }
    }
}

impl Message for Answer {
    fn write(&self, words: &mut Vec<u64>) {
        let Self { ticket, owner, ref range, is_local, tolerance, ref edges } = *self;
        words.extend([ticket, owner.into(), range.start, range.end, is_local.into(), tolerance]);
        for addresses in edges {
            words.push(addresses.len() as u64);
            words.extend(addresses);
        }
    }

    fn read(words: &mut Words) -> Self {
        let [ticket, owner, start, end, is_local, tolerance] = [(); 6].map(|()| words.one());
        let edges = [(); 2].map(|()| words.list(Words::one));
        Self {
            ticket,
            owner: owner as u32,
            range: start..end,
            is_local: is_local != 0,
            tolerance,
            edges,
        }
    }
}
