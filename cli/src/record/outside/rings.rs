//! The memory that the kernel writes records into, and reading those in the order of their times.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, mem};

use perf_event::data::endian::Native;
use perf_event::data::parse::ParseConfig;
use perf_event::events::Software;
use perf_event::{Counter, Sampler};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};

use super::Settings;
use super::events::stamped;
use super::record::{self, Stamp};
use super::tracker::Tracker;

/// The most that Linux copies of a stack. A sample takes that room, however little it needs.
const LARGEST_STACK: usize = 65_528;
const LARGEST_RING: usize = 8 << 20;
const SMALLEST_RING: usize = 32 << 10;
/// On many CPUs the rings shrink to stay within this, but only to `ENOUGH` each.
const BUDGET: usize = 48 << 20;
const ENOUGH: usize = 2 << 20;
/// A ring holds at least so many samples, and those of this many milliseconds.
const LEAST_SAMPLES: usize = 16;
const LEAST_MILLIS: usize = 8;
/// Enough for any news but that of a very long path, whose loss the kernel tells of later.
const LARGE_NEWS: usize = 512;
const RECORD_HEADER: usize = 8;

/// Each has a ring on each CPU, so that a flood of stacks costs no news of a process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// Forks, exits, names, mappings and switches.
    News,
    Ticks,
    /// The stack with which a thread leaves its CPU.
    Waits,
}

pub struct Ring {
    pub purpose: Purpose,
    pub cpu: usize,
    /// An event of our own that never fires, so the ring outlasts the threads that write to it.
    owner: Sampler,
    layout: ParseConfig<Native>,
    fill: Fill,
}

/// How full a ring was when each record came. The kernel tells of a loss only with the next record
/// that fits, which is too late for the samples meanwhile, and at the end is never.
#[derive(Default)]
struct Fill {
    bytes: usize,
    /// What has been read in this pass, and in the one before.
    read: usize,
    read_before: usize,
    /// When that ended. Until then its records may have been in the ring too.
    emptied: u64,
    is_full: bool,
}

impl Fill {
    /// Returns whether that has changed `is_full`, for a ring whose records are up to `largest`.
    fn add(&mut self, time: u64, length: usize, largest: usize) -> bool {
        self.read += length;
        let held: usize = self.read + if time < self.emptied { self.read_before } else { 0 };
        let is_full: bool = held + largest >= self.bytes;
        mem::replace(&mut self.is_full, is_full) != is_full
    }

    fn end_pass(&mut self, now: u64) {
        (self.read_before, self.emptied) = (mem::take(&mut self.read), now);
    }
}

impl Ring {
    fn map(purpose: Purpose, cpu: usize, bytes: usize) -> io::Result<Self> {
        let mut event = stamped(Software::DUMMY);
        let owner = event.one_cpu(cpu).wakeup_watermark(bytes / 4).build()?.sampled(bytes)?;
        let fill: Fill = Fill { bytes, ..Fill::default() };
        Ok(Self { purpose, cpu, layout: owner.config().clone(), owner, fill })
    }

    pub fn take_output_of(&mut self, event: &Counter) -> io::Result<()> {
        const SET_OUTPUT: u32 = 0x2405;
        self.layout = event.config().clone();
        // SAFETY: both descriptors are open, and the request takes a plain number.
        match unsafe { libc::ioctl(event.as_raw_fd(), SET_OUTPUT as _, self.owner.as_raw_fd()) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// That of the next record, which stays in the ring.
    fn peek(&mut self) -> Option<Stamp> {
        let record = mem::ManuallyDrop::new(self.owner.next_record()?);
        Some(Stamp::of(record.ty(), record.data(), self.cpu))
    }
}

/// Ends a [`Rings::wait`] from another thread.
#[derive(Clone)]
pub struct Bell(Arc<OwnedFd>);

impl Bell {
    pub fn ring(&self) {
        let _ = rustix::io::write(&self.0, &1_u64.to_ne_bytes());
    }
}

pub struct Rings {
    rings: Vec<Ring>,
    bell: Bell,
    /// How much of a stack is copied.
    pub stack_bytes: usize,
}

impl Rings {
    /// As large as this user may lock.
    pub fn map(settings: Settings) -> io::Result<Self> {
        let cpus = online_cpus(&fs::read_to_string("/sys/devices/system/cpu/online")?);
        let purposes = [Purpose::News, Purpose::Ticks, Purpose::Waits];
        let purposes = &purposes[..2 + usize::from(settings.is_wall_clock)];
        let share = BUDGET / cpus.len().max(1) / (purposes.len() - 1);
        let mut bytes: usize = 1 << share.clamp(ENOUGH, LARGEST_RING).ilog2();
        let rings = loop {
            let map = |cpu: usize, &purpose: &Purpose| {
                Ring::map(purpose, cpu, if purpose == Purpose::News { bytes / 8 } else { bytes })
            };
            let all = cpus.iter().flat_map(|&cpu| purposes.iter().map(move |of| map(cpu, of)));
            match all.collect() {
                Ok(rings) => break rings,
                Err(error) if error.raw_os_error() == Some(libc::EMFILE) => return Err(error),
                Err(_) if bytes > SMALLEST_RING => bytes /= 2,
                Err(error) => {
                    let fix = "no memory can be locked for them; raise `ulimit -l`";
                    return Err(io::Error::other(format!("{fix} ({error})")));
                }
            }
        };
        let bell = Bell(Arc::new(eventfd(0, EventfdFlags::CLOEXEC)?));
        Ok(Self { rings, bell, stack_bytes: stack_bytes(bytes, settings.rate) })
    }

    pub fn all(&mut self) -> &mut [Ring] {
        &mut self.rings
    }

    pub fn bell(&self) -> Bell {
        self.bell.clone()
    }

    /// Until a ring is a quarter full, or the bell has been rung.
    pub fn wait(&self, longest: Duration) {
        let descriptors = self.rings.iter().map(|ring| ring.owner.as_raw_fd());
        // SAFETY: they stay open while `self` is borrowed.
        let borrow = |descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) };
        let all = descriptors.chain([self.bell.0.as_raw_fd()]).map(borrow);
        let mut all = Vec::from_iter(all.map(|of| PollFd::from_borrowed_fd(of, PollFlags::IN)));
        let _ = poll(&mut all, Timespec::try_from(longest).ok().as_ref());
    }

    /// `time` was read before this call, so whatever caused a record of before then is there too.
    pub fn read_until(&mut self, time: u64, tracker: &mut Tracker) {
        let next = |index: usize, ring: &mut Ring| {
            ring.peek().filter(|stamp| stamp.time < time).map(|stamp| Reverse((stamp, index)))
        };
        let firsts = self.rings.iter_mut().enumerate().filter_map(|(at, ring)| next(at, ring));
        let mut heads = BinaryHeap::from_iter(firsts);
        while let Some(Reverse((stamp, index))) = heads.pop() {
            let Ring { purpose, owner, layout, fill, .. } = &mut self.rings[index];
            if let Some(raw) = owner.next_record() {
                record::pass_on(&raw, stamp, (*purpose, layout, self.stack_bytes), tracker);
                let largest: usize = match purpose {
                    Purpose::News => LARGE_NEWS,
                    _ => self.stack_bytes + record::REST_OF_RECORD,
                };
                if fill.add(stamp.time, RECORD_HEADER + raw.len(), largest) {
                    tracker.set_full(stamp.cpu, *purpose, fill.is_full);
                }
            }
            heads.extend(next(index, &mut self.rings[index]));
        }
        let now: u64 = super::now();
        self.rings.iter_mut().for_each(|ring| ring.fill.end_pass(now));
    }
}

fn stack_bytes(ring_bytes: usize, rate: u32) -> usize {
    let samples = LEAST_SAMPLES.max(rate as usize * LEAST_MILLIS / 1000);
    (ring_bytes / samples).min(LARGEST_STACK) / 8 * 8
}

/// Of a list such as `0-3,8`.
fn online_cpus(list: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(range).flatten().collect()
}

#[test]
fn the_copy_of_a_stack_shrinks_with_its_ring_and_at_high_rates() {
    let sizes = [(8 << 20, 1000), (8 << 20, 10_000), (256 << 10, 1000), (256 << 10, 10_000)];
    assert_eq!(sizes.map(|(ring, rate)| stack_bytes(ring, rate)), [65_528, 65_528, 16_384, 3272]);
}

#[test]
fn a_ring_is_full_with_what_it_held_while_it_was_being_read() {
    let mut fill = Fill { bytes: 100, ..Fill::default() };
    let mut pass = |times: &[u64], end| {
        let full = times.iter().map(|&time| (fill.add(time, 30, 30), fill.is_full).1);
        (Vec::from_iter(full), fill.end_pass(end)).0
    };
    assert_eq!(pass(&[1, 2], 10), [false, false]);
    assert_eq!(pass(&[11, 12, 13], 20), [false, false, true]);
    assert_eq!(pass(&[21, 22], 30), [false, false]);
    assert_eq!(pass(&[29], 40), [true]);
}

#[test]
fn cpus_that_are_offline_get_no_ring() {
    assert_eq!(online_cpus("0-2,5,7-8\n"), [0, 1, 2, 5, 7, 8]);
}
