//! x86 code that runs in a segment with a base, or in 16 bits.
//!
//! Its return addresses are offsets, so all addresses stay so. Only reading memory adds the bases.

use tickprof_unwind::arch::Cpu;
use tickprof_unwind::{Arch, Frame};

use super::interface::{AddressSpace, Content, Unread};
use super::ram::PAGE;

pub struct Segmented<'a> {
    linear: &'a mut dyn AddressSpace,
    code: u64,
    stack: u64,
}

impl<'a> Segmented<'a> {
    /// `None` if an offset is an address already.
    pub fn new(cpu: &Cpu, linear: &'a mut dyn AddressSpace) -> Option<Self> {
        let [code, stack] = cpu.x86?.bases;
        (code != 0 || stack != 0).then_some(Self { linear, code, stack })
    }
}

fn sum(base: u64, offset: u64) -> u64 {
    base.wrapping_add(offset) & u64::from(u32::MAX)
}

impl AddressSpace for Segmented<'_> {
    fn read(&mut self, offset: u64, bytes: &mut [u8], content: Content) -> Result<(), Unread> {
        let base = if content == Content::Code { self.code } else { self.stack };
        let address = sum(base, offset);
        let in_page = bytes.len().min((PAGE - address % PAGE) as usize);
        let (first, second) = bytes.split_at_mut(in_page);
        self.linear.read(address, first, content)?;
        if second.is_empty() {
            return Ok(());
        }
        self.linear.read(sum(address, in_page as u64), second, content)
    }

    fn physical(&mut self, offset: u64) -> Option<u64> {
        self.linear.physical(sum(self.code, offset))
    }

    fn is_slow(&self) -> bool {
        self.linear.is_slow()
    }

    fn is_read_only(&mut self, offset: u64) -> bool {
        self.linear.is_read_only(sum(self.code, offset))
    }
}

/// The frame as code of `arch` sees it, whose registers may be narrower.
pub fn narrowed(mut frame: Frame, arch: &'static Arch) -> Frame {
    frame.arch = arch;
    for register in 0..arch.registers {
        frame.set(register, frame.get(register).ok().map(|value| arch.add(value, 0)));
    }
    frame
}
