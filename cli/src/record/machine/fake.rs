//! A machine that does what a test has told it to.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use tickprof::format::Emulator;
use tickprof_unwind::Frame;
use tickprof_unwind::arch::{Cpu, CpuModel, Privilege};

use super::connection::Fault;
use super::interface::{AddressSpace, Content, Look, Machine, Stop, Unread};

/// Words by their addresses. All others are zero.
#[derive(Default)]
pub struct Ram {
    words: BTreeMap<u64, u64>,
    pub missed: Range<u64>,
}

impl Ram {
    pub fn of(words: &[(u64, u64)]) -> Self {
        Self { words: words.iter().copied().collect(), missed: 0..0 }
    }
}

impl AddressSpace for Ram {
    fn read(&mut self, address: u64, bytes: &mut [u8], _: Content) -> Result<(), Unread> {
        for (at, byte) in (address..).zip(bytes) {
            *byte = self.words.get(&(at & !7)).map_or(0, |word| (word >> (at % 8 * 8)) as u8);
        }
        if self.missed.contains(&address) { Err(Unread::Missed) } else { Ok(()) }
    }
}

/// One that runs a kernel.
pub fn cpu(frame: Frame) -> Cpu {
    let (pc, frame, privilege) = (frame.place.pc(), Some(frame), Privilege::Kernel);
    Cpu {
        pc,
        frame,
        privilege,
        is_halted: false,
        is_masked: false,
        is_above_kernel: false,
        x86: None,
        system: None,
    }
}

/// It has two CPUs, and ends after its last stop.
#[derive(Default)]
pub struct Scripted {
    pub ram: Ram,
    /// `None` finds it paused.
    pub stops: VecDeque<Option<([Cpu; 2], Stop)>>,
}

impl Machine for Scripted {
    fn model(&self) -> &'static CpuModel {
        tickprof_unwind::arch::aarch64::AARCH64_CPU
    }

    fn cpus(&self) -> usize {
        2
    }

    fn stop(&mut self, look: &mut Look<'_>) -> Result<Option<Stop>, Fault> {
        let Some((cpus, stop)) = self.stops.pop_front().ok_or(Fault::Ended)? else {
            return Ok(None);
        };
        cpus.into_iter().enumerate().for_each(|(index, cpu)| look(index, cpu, &mut self.ram));
        Ok(Some(stop))
    }

    fn check(&mut self) -> Result<(), Fault> {
        if self.stops.is_empty() { Err(Fault::Ended) } else { Ok(()) }
    }

    fn was_ended_by_guest(&mut self) -> bool {
        true
    }

    fn describe(&self) -> Emulator<'_> {
        Emulator::default()
    }
}
