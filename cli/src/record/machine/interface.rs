//! What recording needs of a machine: that it can be stopped and read.

use std::time::Duration;

use tickprof::format::{Emulator, SourceKind};
use tickprof_unwind::arch::{Cpu, CpuModel};

use super::connection::Fault;

pub trait Machine {
    fn model(&self) -> &'static CpuModel;

    fn cpus(&self) -> usize;

    fn source(&self) -> SourceKind {
        SourceKind::Emulator
    }

    /// Whether it has run for long enough since its last stop. If not, a tick is passed over.
    fn is_due(&self) -> bool {
        true
    }

    /// Stops the machine, shows its CPUs to `look`, and resumes it. One that is not shown is halted as
    /// it was last shown. With `None` there is no sample: somebody else has paused the machine.
    fn stop(&mut self, look: &mut Look<'_>) -> Result<Option<Stop>, Fault>;

    /// Has the next stop show every CPU, since one that was halted may run.
    fn forget_halts(&mut self) {}

    /// Fails if the machine has ended. It does not stop it.
    fn check(&mut self) -> Result<(), Fault>;

    /// For a machine that has ended: whether it is known that its guest, and not its user, has ended it.
    fn was_ended_by_guest(&mut self) -> bool;

    /// What only the machine knows of its biases: its version and settings, and its wait for a core.
    fn describe(&self) -> Emulator<'_>;
}

/// It is given a CPU's number, its state and its memory. The first stop shows all, in order.
pub type Look<'a> = dyn FnMut(usize, Cpu, &mut dyn AddressSpace) + 'a;

/// What a stop has found beside the CPUs' state.
#[derive(Default)]
pub struct Stop {
    /// For how long the machine stood still. One that sleeps need not be stopped at all.
    pub length: Duration,
    /// For how long before it the machine was not [due](Machine::is_due).
    pub rest: Duration,
    /// For how long each CPU has had a core of the host since the stop before, if that can be known.
    pub ran: Option<Vec<Duration>>,
    /// How many the guest has made so far, if this stop has asked.
    pub disk_requests: Option<u64>,
    pub wakes: Wakes,
}

/// Whether a CPU has run since the sample before, at which all were halted.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Wakes {
    #[default]
    Unknown,
    None,
    Some,
}

/// Memory as it was at one stop. Reading it never touches a device.
pub trait AddressSpace {
    /// Fills `bytes`, which lie within one page.
    fn read(&mut self, address: u64, bytes: &mut [u8], content: Content) -> Result<(), Unread>;

    /// Where the code at `address` lies in the machine's memory.
    fn physical(&mut self, address: u64) -> Option<u64> {
        Some(address)
    }

    /// Whether reading code may take a further stop.
    fn is_slow(&self) -> bool {
        false
    }

    /// Reads through these page tables from now on, and says whether they are other ones.
    fn use_tables(&mut self, _registers: [u64; 4]) -> bool {
        false
    }

    /// A number that tells the program whose stack is at `sp` from all others that run now.
    fn identity(&mut self, _sp: u64) -> Option<u64> {
        None
    }

    /// Whether `address` lies in ROM or flash.
    fn is_read_only(&mut self, _address: u64) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Content {
    /// It stays as it is, so it can be read a moment after the stop.
    Code,
    Stack,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unread {
    /// There is no RAM or ROM at the address.
    Absent,
    /// The stop has not read it.
    Missed,
}
