//! QEMU as a [`Machine`], through its debugger stub and the monitor behind that.

use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use tickprof::format::Emulator;
use tickprof_unwind::arch::CpuModel;
use tickprof_unwind::arch::arm::CORTEX_M;

use super::clusters::{self, StubCpu};
use super::connection::Fault;
#[cfg(target_os = "linux")]
use super::direct::Direct;
use super::events::Events;
use super::forecast::{Forecast, Snapshot};
use super::hidden::{self, Hidden};
use super::host::{self, CpuThreads, PromptWakeups};
use super::interface::{AddressSpace, Look, Machine, Stop, Wakes};
use super::paging::Paged;
use super::parking::Parking;
use super::ram::MemoryMap;
use super::registers::printed;
use super::stub::{Stub, monitor};
use super::waits::follows_wait;
use crate::Set;
use crate::record::system::Signals;

/// QEMU reads 4,096 bytes at a time. Past these, there is room for one more CPU and for the memory.
const ROOM_FOR_REGISTERS: usize = 1792;
/// What framing adds to a request.
const FRAMING: usize = 9;
const DISK_PERIOD: Duration = Duration::from_millis(250);

/// A machine that sleeps is stopped after so many samples all the same, to see that QEMU still answers.
const LONGEST_SLEEP: u32 = 9;

/// Where a PC's vectors are is asked so often. Only the monitor tells, and slowly.
const VECTOR_PERIOD: Duration = Duration::from_millis(100);

/// A CPU's number, and whether a stop reads it or only asks whether it is halted.
type Question = (usize, bool);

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
    cpus: Vec<StubCpu>,
    /// As each CPU was last found.
    is_halted: Vec<bool>,
    parking: Parking,
    hidden: Hidden,
    /// How many samples have needed no stop since the last.
    slept: u32,
    /// The address of a PC's interrupt table, and when to ask for it next.
    interrupt_table: Option<u64>,
    vectors_due: Instant,
    /// Whether a CPU has had interrupts on outside real mode, for which it needs such a table.
    has_unmasked: bool,
    /// One for each write of a sample.
    forecasts: Vec<Forecast>,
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
        let model = cpus[0].layout.model;
        let map = (model.arch.name == CORTEX_M.name).then(|| MemoryMap::of_cpu(&regions)).flatten();
        let map = map
            .or_else(|| MemoryMap::parse(&regions, model.is_pc))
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
            direct: local
                .filter(|_| !map.is_cpus_own)
                .map_or(Ok(None), |thread| Direct::open(&mut stub, &map, thread))?,
            disks_due: (!stub.ask_monitor("info blockstats")?.trim().is_empty()).then(Instant::now),
            cpus_left_out: listing.lines().count().saturating_sub(cpus.len()),
            threads: CpuThreads::open(&threads).filter(|_| threads.len() == cpus.len()),
            _prompt: PromptWakeups::new(local),
            hides_waits: !translator.contains("Translation buffer") && !cpus[0].layout.model.is_pc,
            is_halted: vec![false; cpus.len()],
            parking: Parking::new(cpus.len()),
            hidden: Hidden::default(),
            slept: 0,
            interrupt_table: None,
            vectors_due: Instant::now(),
            has_unmasked: false,
            forecasts: Vec::new(),
            cpus,
            stub,
            events: None,
            map,
            settings,
        })
    }

    pub fn reads_ram_directly(&self) -> bool {
        #[cfg(target_os = "linux")]
        return self.direct.is_some();
        #[cfg(not(target_os = "linux"))]
        false
    }

    /// Asks `questions` in as few writes as have room. Returns for how long the machine stood still,
    /// unless it is paused.
    fn ask(
        &mut self,
        questions: &[Question],
        look: &mut Look<'_>,
    ) -> Result<Option<Duration>, Fault> {
        let (mut length, mut rest, mut write) = (Duration::ZERO, questions, 0);
        while !rest.is_empty() {
            let mut bytes = 0;
            let has_room = |&&question: &&Question| {
                let has_room = bytes <= ROOM_FOR_REGISTERS;
                bytes += requests(&self.cpus, question)
                    .iter()
                    .map(|of| of.len() + FRAMING)
                    .sum::<usize>();
                has_room
            };
            let group;
            (group, rest) = rest.split_at(rest.iter().take_while(has_room).count());
            let Some(stopped) = self.stop_once(write, group, look)? else { return Ok(None) };
            (length, write) = (length + stopped, write + 1);
        }
        Ok(Some(length))
    }

    /// A parked CPU that turns out to run is read by a further stop.
    fn ask_all(
        &mut self,
        questions: &[Question],
        look: &mut Look<'_>,
    ) -> Result<Option<Duration>, Fault> {
        let Some(first) = self.ask(questions, look)? else { return Ok(None) };
        let woken = questions.iter().filter(|&&(cpu, is_read)| !is_read && !self.is_halted[cpu]);
        let woken = Vec::from_iter(woken.map(|&(cpu, _)| (cpu, true)));
        Ok(self.ask(&woken, look)?.map(|further| first + further))
    }

    fn stop_once(
        &mut self,
        write: usize,
        questions: &[Question],
        look: &mut Look<'_>,
    ) -> Result<Option<Duration>, Fault> {
        let asked = questions.iter().flat_map(|&question| requests(&self.cpus, question));
        let asks_vectors = self.model().is_pc && self.vectors_due <= Instant::now();
        let print = self.hidden.request().or(asks_vectors.then(|| monitor("info registers")));
        let asked = Vec::from_iter(asked.cloned().chain(print.clone()));
        let mut show = |mut answers: &[Vec<u8>], physical: &mut dyn AddressSpace| {
            let print = print.as_ref().and(answers.last());
            if asks_vectors {
                self.vectors_due = Instant::now() + VECTOR_PERIOD;
                self.interrupt_table = printed(&answers[asked.len() - 1], "IDT=");
            }
            for &(index, is_read) in questions {
                let own;
                (own, answers) = answers.split_at(requests(&self.cpus, (index, is_read)).len());
                let is_halted = says_halted(&own[0])?;
                self.parking.note(index, is_halted);
                self.is_halted[index] = is_halted;
                match own.get(1) {
                    Some(choice) if choice == b"OK" => {}
                    Some(other) => return Err(Fault::nonsense("the choice of a CPU", other)),
                    None => continue,
                }
                let StubCpu { layout, index: number, .. } = &self.cpus[index];
                let hidden = (&mut self.hidden, print.and_then(|of| hidden::of_cpu(of, *number)));
                let (mut cpu, paging) = layout.decode(&own[2..], is_halted, hidden)?;
                if !self.has_unmasked
                    && !cpu.is_masked
                    && cpu.x86.is_some_and(|of| !of.is_real_mode)
                {
                    (self.has_unmasked, self.vectors_due) = (true, Instant::now());
                }
                if let (Some(system), Some(table)) = (&mut cpu.system, self.interrupt_table) {
                    system.set_vectors(table);
                }
                let memory = &mut Paged::new(paging, &self.map, physical);
                cpu.is_halted |= self.hides_waits && follows_wait(&cpu, memory);
                self.is_halted[index] = cpu.is_halted;
                look(index, cpu, memory);
            }
            Ok(())
        };
        let started = Instant::now();

        // After a failure it is not put back, so QEMU goes on.
        #[cfg(target_os = "linux")]
        if let Some(mut direct) = self.direct.take() {
            let _stop = super::suspension::stop();
            let Some(answers) = direct.stop(&mut self.stub, &asked)? else {
                self.direct = Some(direct);
                return Ok(None);
            };
            show(&answers, &mut direct)?;
            // A signal to QEMU ends its wait, and what was read may then be of a later moment.
            let has_stood = self.stub.is_in_hold()?;
            direct.release()?;
            self.direct = Some(direct);
            return has_stood.then(|| Some(started.elapsed())).ok_or(Fault::CutShort);
        }

        self.forecasts.resize_with(self.forecasts.len().max(write + 1), Forecast::default);
        let forecast = &mut self.forecasts[write];
        forecast.is_virtual = self.map.is_cpus_own;
        let reads = forecast.next();
        let all = [&asked[..], &reads.requests()].concat();
        let Some(answers) = self.stub.stop(&all, None)? else { return Ok(None) };
        let (length, (registers, memory)) = (started.elapsed(), answers.split_at(asked.len()));
        let mut snapshot = Snapshot::new(&mut self.stub, forecast, &reads, memory)?;
        show(registers, &mut snapshot)?;
        snapshot.fault.map_or(Ok(Some(length)), Err)
    }

    /// What the host's threads say of CPUs that were all halted, and whether they are so now.
    fn sleeps_on(&mut self) -> Result<(Wakes, bool), Fault> {
        let is_idle = self.is_halted.iter().all(|&is_halted| is_halted);
        let Some(threads) = self.threads.as_ref().filter(|_| is_idle) else {
            return Ok((Wakes::Unknown, false));
        };
        self.stub.check()?;
        Ok(match self.slept {
            _ if !self.stub.is_running() => (Wakes::Unknown, false),
            // The last stop's resume wakes them too, on a busy host some time later.
            0 => (Wakes::Unknown, threads.are_asleep()),
            1 if threads.have_run() => (Wakes::Unknown, false),
            _ if threads.have_run() => (Wakes::Some, false),
            slept => (Wakes::None, slept < LONGEST_SLEEP),
        })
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
        self.cpus[0].layout.model
    }

    fn cpus(&self) -> usize {
        self.cpus.len()
    }

    fn stop(&mut self, look: &mut Look<'_>) -> Result<Option<Stop>, Fault> {
        self.events.iter_mut().for_each(Events::note_stop);
        let (wakes, is_asleep) = self.sleeps_on()?;
        self.slept = if is_asleep { self.slept + 1 } else { 0 };
        let (mut stop, mut is_read) = (Stop { wakes, ..Stop::default() }, vec![true; self.cpus()]);
        if !is_asleep {
            is_read = self.parking.next();
            let questions = Vec::from_iter(is_read.iter().copied().enumerate());
            let asked = self.ask_all(&questions, look);
            if !matches!(asked, Ok(Some(_))) {
                // What has been shown is of no use later.
                self.forget_halts();
            }
            let Some(length) = asked? else { return Ok(None) };
            (stop.length, stop.disk_requests) = (length, self.count_disk_requests()?);
            is_read.iter_mut().zip(&self.is_halted).for_each(|(read, halted)| *read |= !halted);
        }
        stop.ran = self.threads.as_mut().map(|of| of.take_times(&self.is_halted, &is_read));
        Ok(Some(stop))
    }

    fn forget_halts(&mut self) {
        self.is_halted.fill(false);
        self.parking = Parking::new(self.cpus());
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

fn requests(cpus: &[StubCpu], (cpu, is_read): Question) -> &[String] {
    let all = &cpus[cpu].requests;
    if is_read { all } else { &all[..1] }
}

fn says_halted(answer: &[u8]) -> Result<bool, Fault> {
    match hex::decode(answer) {
        Ok(text) if !text.is_empty() => Ok(memchr::memmem::find(&text, b"halted").is_some()),
        // QEMU does not know it.
        _ if answer == b"E22" => Err(anyhow!("a CPU has been removed from the machine").into()),
        _ => Err(Fault::nonsense("a CPU's registers", answer)),
    }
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
