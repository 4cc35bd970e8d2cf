//! From the plugin's table to the dump: how often each instruction has run.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use anyhow::Result;
use foldhash::HashMap;
use tickprof::format::{Executed, Flags, Record};

use super::super::interface::Machine;
use super::super::modes::Mode;
use super::super::recorder::Recorder;
use super::owners::Owners;
use super::plugin::check_room;
use super::protocol::{Counters, Phase, Table};
use crate::symbols::Placement;

/// A record of so many instructions fits on a line.
const LONGEST_RECORD: usize = 128;

/// What a record says beside its instructions.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Source {
    cpu: usize,
    placement: Option<Placement>,
    mode: Mode,
    is_at_rest: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Instruction {
    length: u8,
    count: u64,
    calls: u64,
    is_idle: bool,
}

/// The counters within the window, for each CPU and slot.
pub struct Reading {
    all: Vec<Vec<u64>>,
    /// The part of them from before the guest came to rest, if the run has ended after that.
    until_rest: Option<Vec<Vec<u64>>>,
}

impl Reading {
    pub fn take(table: Table<'_>, cpus: usize, has_rested: bool) -> Self {
        let (phase, used) = (table.phase(), table.used().load(Acquire) as usize);
        let since_start = |end: Counters| {
            let of_cpu = |cpu: usize| {
                let [start, end] =
                    [Counters::AtStart, end].map(|of| &table.counters(cpu, of)[..used]);
                let pairs = start.iter().zip(end).filter(|_| phase != Phase::Before);
                pairs
                    .map(|(start, end)| end.load(Relaxed).wrapping_sub(start.load(Relaxed)))
                    .collect()
            };
            Vec::from_iter((0..cpus).map(of_cpu))
        };
        Self {
            all: since_start(if phase == Phase::After {
                Counters::AtStop
            } else {
                Counters::Running
            }),
            until_rest: has_rested.then(|| since_start(Counters::AtRest)),
        }
    }

    /// Visits each instruction that has run with its slot, its count, and whether that was at rest.
    fn for_each(&self, table: Table<'_>, mut visit: impl FnMut(usize, usize, u64, bool)) {
        for (cpu, all) in self.all.iter().enumerate() {
            let (early, mut sums) =
                (self.until_rest.as_ref().map_or(all, |of| &of[cpu]), [0_u64; 2]);
            for (slot, (&all, &early)) in all.iter().zip(early).enumerate() {
                let before = if table.slot(slot).starts_block { [0; 2] } else { sums };
                sums = [
                    before[0].wrapping_add(early),
                    before[1].wrapping_add(all.wrapping_sub(early)),
                ];
                // A block of another CPU's may have been cut short just after the window began.
                let counts =
                    sums.into_iter().zip([false, true]).filter(|of| of.0.cast_signed() > 0);
                counts.for_each(|(count, is_at_rest)| visit(cpu, slot, count, is_at_rest));
            }
        }
    }
}

/// What the dump has so far. A later record of an instruction replaces the earlier.
#[derive(Default)]
pub struct Written(HashMap<Source, BTreeMap<u64, Instruction>>);

impl Written {
    /// Writes what has changed. Whose the code before the kernel was is known only if it `is_last`.
    pub fn update(
        &mut self,
        (reading, table): (&Reading, Table<'_>),
        owners: &Owners,
        recorder: &mut Recorder<impl Machine>,
        is_last: bool,
    ) -> Result<()> {
        check_room(table)?;
        // A source that has nothing left takes back what was written.
        let mut sources: BTreeMap<Source, BTreeMap<u64, Instruction>> =
            self.0.keys().map(|&source| (source, BTreeMap::new())).collect();
        reading.for_each(table, |cpu, slot, count, is_at_rest| {
            let slot = table.slot(slot);
            let owner = owners.get(slot.owner);
            if is_last || (owner.mode != Mode::Boot && slot.owner != 0) {
                let mode = recorder.settle(owner.mode, owner.privilege);
                let source = Source { cpu, placement: owner.placement, mode, is_at_rest };
                // Firmware without a binary has one name, and many instructions.
                let has_names = mode != Mode::Firmware || owner.placement.is_some();
                let address = if has_names { slot.address.wrapping_sub(owner.base) } else { 1 };
                let instruction = sources.entry(source).or_default().entry(address).or_default();
                (instruction.length, instruction.count) = (slot.length, instruction.count + count);
            }
        });
        for (source, mut instructions) in sources {
            let files = &recorder.guest.locator.files;
            if let Some(Placement { file, bias }) = source.placement {
                let binary = files[file].binary();
                let own = instructions.iter().map(|(at, of)| (at.wrapping_sub(bias), of.count));
                let calls = binary.calls(&own.collect());
                for (address, instruction) in &mut instructions {
                    let own = address.wrapping_sub(bias);
                    instruction.calls = calls.get(&own).copied().unwrap_or(0);
                    instruction.is_idle = binary.is_in_empty_loop(own);
                }
            }
            let head = recorder.dump.head_of(source.mode, source.placement, files)?;
            let written = self.0.entry(source).or_default();
            // What was written as work may have turned out to be rest.
            let gone =
                written.iter().map(|(&at, of)| (at, Instruction { count: 0, calls: 0, ..*of }));
            let mut changed = BTreeMap::from_iter(gone);
            changed.extend(&instructions);
            changed.retain(|address, now| written.get(address) != Some(now));
            let follows = |&(at, of): &(u64, Instruction), &(next, then): &(u64, Instruction)| {
                at.wrapping_add(of.length.into()) == next
                    && (then.count, then.calls, then.is_idle) == (of.count, 0, of.is_idle)
            };
            let changed = Vec::from_iter(changed);
            for row in changed.chunk_by(follows).flat_map(|row| row.chunks(LONGEST_RECORD)) {
                let (pc, Instruction { count, calls, is_idle, .. }) = row[0];
                let flags = head.flags | if is_idle { Flags::IDLE } else { Flags::empty() };
                recorder.dump.define_many(&Record::Executed(Executed {
                    cpu: source.cpu as u64,
                    program: head.program,
                    generation: head.generation,
                    flags: flags.bits().into(),
                    at_rest: source.is_at_rest.into(),
                    pc,
                    count,
                    calls,
                    lengths: row.iter().map(|(_, of)| of.length).collect(),
                }))?;
            }
            *written = instructions;
        }
        recorder.dump.drain()
    }
}
