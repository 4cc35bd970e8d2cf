//! QEMU as a [`Machine`], through its debugger stub and the monitor behind that.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use tickprof::format::Emulator;
use tickprof_unwind::arch::{Cpu, CpuModel};

use super::clusters::{self, StubCpu};
use super::connection::{Fault, frame_either};
#[cfg(target_os = "linux")]
use super::direct::Direct;
use super::events::Events;
use super::forecast::{Forecast, Snapshot};
use super::host::{self, CpuThreads, PromptWakeups};
use super::interface::{AddressSpace, Content, Look, Machine, Stop};
use super::paging::Paged;
use super::ram::{MemoryMap, PAGE};
use super::stub::Stub;
use crate::Set;
use crate::record::system::Signals;

/// QEMU reads 4,096 bytes at a time. Past these, there is room for one more CPU and for the memory.
const ROOM_FOR_REGISTERS: usize = 1792;
const DISK_PERIOD: Duration = Duration::from_millis(250);

/// As many CPUs as one write has room to ask about.
#[derive(Default)]
struct Group {
    cpus: Vec<StubCpu>,
    requests: Vec<String>,
    forecast: Forecast,
}

pub struct Qemu {
    /// Dropping it lets QEMU go on, so it comes before the stub.
    #[cfg(target_os = "linux")]
    direct: Option<Direct>,
    pub stub: Stub,
    pub events: Option<Events>,
    /// How many CPUs have another architecture than the first, and are not sampled.
    pub cpus_left_out: usize,
    /// With KVM or HVF, a CPU that waits is called halted only on a PC.
    hides_waits: bool,
    map: MemoryMap,
    groups: Vec<Group>,
    threads: Option<CpuThreads>,
    _prompt: PromptWakeups,
    settings: Emulator<'static>,
    /// When to count the disks' requests next. They cannot be counted once QEMU has exited.
    disks_due: Option<Instant>,
}

impl Qemu {
    pub fn new(mut stub: Stub, signals: Signals) -> Result<Self, Fault> {
        let features = stub.ask_one("qSupported")?;
        if memchr::memmem::find(&features, b"qXfer:features:read+").is_none() {
            return Err(Fault::nonsense("its features", &features));
        }
        // Addresses are checked against the machine's RAM, so it is those that must be read.
        let mode = stub.ask_one("Qqemu.PhyMemMode:0")?;
        if mode != b"OK" {
            return Err(Fault::nonsense("reading physical memory", &mode));
        }
        let listing = stub.ask_monitor("info cpus")?;
        let all_threads = Vec::from_iter(numbers(&listing, "thread_id="));
        let cpus = clusters::list(&mut stub, listing.lines().count())?;
        let regions = stub.ask_monitor("info mtree -f")?;
        let map = MemoryMap::parse(&regions, cpus[0].layout.model.is_pc)
            .ok_or_else(|| Fault::nonsense("the machine's RAM", regions.as_bytes()))?;
        let threads =
            Vec::from_iter(cpus.iter().flat_map(|cpu| Some(*all_threads.get(cpu.index)? as u32)));
        let local = threads.first().copied().filter(|&id| host::is_qemu(id));
        stub.is_busy =
            Rc::new(move || !signals.asked_to_stop() && local.is_some_and(host::is_busy));
        let mut version = stub.ask_monitor("info version")?;
        version.truncate(version.find(|c| !matches!(c, '0'..='9' | '.')).unwrap_or(version.len()));
        let translator = stub.ask_monitor("info jit")?;
        let settings = Emulator {
            version: version.into_bytes().into(),
            // The two clocks' drift is given only under `-icount`.
            icount: translator.contains("Host - Guest clock").into(),
            cpus_take_turns: (Set::from_iter(&threads).len() < threads.len()).into(),
            ..Emulator::default()
        };
        Ok(Self {
            #[cfg(target_os = "linux")]
            direct: local.map_or(Ok(None), |thread| Direct::open(&mut stub, &map, thread))?,
            disks_due: (!stub.ask_monitor("info blockstats")?.trim().is_empty()).then(Instant::now),
            cpus_left_out: listing.lines().count().saturating_sub(cpus.len()),
            threads: CpuThreads::open(&threads).filter(|_| threads.len() == cpus.len()),
            _prompt: PromptWakeups::new(local),
            hides_waits: !translator.contains("Translation buffer") && !cpus[0].layout.model.is_pc,
            groups: group(cpus),
            stub,
            events: None,
            map,
            settings,
        })
    }

    /// Returns for how long the machine stood still, unless the stop is no sample.
    fn stop_group(&mut self, index: usize, look: &mut Look<'_>) -> Result<Option<Duration>, Fault> {
        let Group { cpus, requests, forecast } = &mut self.groups[index];
        let mut show = |mut answers: &[Vec<u8>], physical: &mut dyn AddressSpace| {
            for StubCpu { layout, requests, .. } in &*cpus {
                let own;
                (own, answers) = answers.split_at(requests.len());
                match &own[0][..] {
                    b"OK" => {}
                    b"E22" => Err(anyhow!("a CPU has been removed from the machine"))?,
                    other => return Err(Fault::nonsense("the choice of a CPU", other)),
                }
                let (mut cpu, paging) = layout.decode(&own[1..])?;
                let memory = &mut Paged::new(paging, &self.map, physical);
                cpu.is_halted |= self.hides_waits && follows_wait(&cpu, memory);
                look(cpu, memory);
            }
            Ok(())
        };
        let started = Instant::now();

        // After a failure it is not put back, so QEMU goes on.
        #[cfg(target_os = "linux")]
        if let Some(mut direct) = self.direct.take() {
            let _stop = super::suspension::stop();
            let answers = direct.stop(&mut self.stub, requests)?;
            let mut has_stood = false;
            if let Some(answers) = &answers {
                show(answers, &mut direct)?;
                // A signal to QEMU ends its wait, and what was read may then be of a later moment.
                has_stood = self.stub.is_in_hold()?;
                direct.release()?;
            }
            self.direct = Some(direct);
            return Ok(has_stood.then(|| started.elapsed()));
        }

        let reads = forecast.next();
        let all = [&requests[..], &reads.requests()].concat();
        let Some(answers) = self.stub.stop(&all, None)? else { return Ok(None) };
        let (length, (registers, memory)) = (started.elapsed(), answers.split_at(requests.len()));
        let mut snapshot = Snapshot::new(&mut self.stub, forecast, &reads, memory)?;
        show(registers, &mut snapshot)?;
        snapshot.fault.map_or(Ok(Some(length)), Err)
    }

    fn count_disk_requests(&mut self) -> Result<Option<u64>, Fault> {
        let Some(due) = self.disks_due.as_mut().filter(|due| **due <= Instant::now()) else {
            return Ok(None);
        };
        *due = Instant::now() + DISK_PERIOD;
        Ok(Some(disk_requests(&self.stub.ask_monitor("info blockstats")?)))
    }
}

impl Machine for Qemu {
    fn model(&self) -> &'static CpuModel {
        self.groups[0].cpus[0].layout.model
    }

    fn cpus(&self) -> usize {
        self.groups.iter().map(|group| group.cpus.len()).sum()
    }

    fn stop(&mut self, look: &mut Look<'_>) -> Result<Option<Stop>, Fault> {
        self.events.iter_mut().for_each(Events::read);
        let (mut length, mut is_halted) = (Duration::ZERO, Vec::new());
        for index in 0..self.groups.len() {
            let stopped = self.stop_group(index, &mut |cpu, memory| {
                is_halted.push(cpu.is_halted);
                look(cpu, memory);
            });
            let Some(stopped) = stopped? else { return Ok(None) };
            length += stopped;
        }
        let ran = self.threads.as_mut().map(|threads| threads.take_times(&is_halted));
        Ok(Some(Stop { length, ran, disk_requests: self.count_disk_requests()? }))
    }

    fn check(&mut self) -> Result<(), Fault> {
        self.stub.check()
    }

    fn was_ended_by_guest(&mut self) -> bool {
        self.events
            .as_mut()
            .map_or_else(|| !self.stub.may_have_been_quit(), Events::was_ended_by_guest)
    }

    fn describe(&self) -> Emulator<'_> {
        let starved = self.threads.as_ref().map_or(Duration::ZERO, CpuThreads::starved);
        Emulator { starved_micros: starved.as_micros() as u64, ..self.settings.clone() }
    }
}

/// An accelerator leaves a CPU that waits behind the instruction, which has four bytes.
fn follows_wait(cpu: &Cpu, memory: &mut dyn AddressSpace) -> bool {
    let (start, mut bytes) = (cpu.pc.wrapping_sub(4), [0; 4]);
    let is_read = start % PAGE <= PAGE - 4 && memory.read(start, &mut bytes, Content::Code).is_ok();
    is_read && cpu.frame.is_some_and(|frame| frame.arch.is_wait(&bytes))
}

fn group(cpus: Vec<StubCpu>) -> Vec<Group> {
    let (mut groups, mut batch) = (Vec::<Group>::new(), Vec::new());
    for cpu in cpus {
        if groups.is_empty() || batch.len() > ROOM_FOR_REGISTERS {
            groups.push(Group::default());
            batch.clear();
        }
        cpu.requests.iter().for_each(|request| frame_either(&mut batch, request, "c"));
        let group = groups.last_mut().expect("one has been added");
        group.requests.extend_from_slice(&cpu.requests);
        group.cpus.push(cpu);
    }
    groups
}

/// Reads and writes, by `info blockstats`. From QEMU 11.1 on it is a table, with bytes and then these.
fn disk_requests(text: &str) -> u64 {
    let in_row = |line: &str| {
        let row = line.strip_prefix("Read:").or(line.strip_prefix("Write:"))?;
        row.split_whitespace().nth(1)?.parse().ok()
    };
    let listed = numbers(text, " rd_operations=").chain(numbers(text, " wr_operations="));
    listed.chain(text.lines().filter_map(in_row)).fold(0, u64::saturating_add)
}

/// The numbers that follow `key` in `text`.
fn numbers<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = u64> + 'a {
    text.split(key).skip(1).filter_map(|rest| rest.split_whitespace().next()?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn disk_requests_are_counted_in_a_list_and_in_a_table() {
        let list =
            "hd0: rd_bytes=512 wr_bytes=9 rd_operations=3 wr_operations=4 flush_operations=9\r\n";
        let table = "hd0: idle_time_ns=9\r\n  bytes operations total_time_ns merged\r\n\
                     Read: 512 3 9 9\r\nWrite: 512 4 9 9\r\nFlush: 9 9\r\n";
        assert_eq!([list, table].map(|text| disk_requests(&text.repeat(2))), [14, 14]);
    }
}
