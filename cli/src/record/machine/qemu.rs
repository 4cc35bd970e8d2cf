//! QEMU as a [`Machine`], through its debugger stub and the monitor behind that.

use std::time::{Duration, Instant};

use anyhow::anyhow;
use tickprof::format::{Architecture, Emulator};

use super::connection::{Fault, frame_either};
#[cfg(target_os = "linux")]
use super::direct::Direct;
use super::forecast::{Forecast, Snapshot};
use super::host::{self, CpuThreads, PromptWakeups};
use super::interface::{AddressSpace, Look, Machine, Stop};
use super::paging::Paged;
use super::ram::MemoryMap;
use super::registers::RegisterLayout;
use super::stub::Stub;
use crate::Set;

const MOST_CPUS: usize = 1024;
/// QEMU reads 4,096 bytes at a time. What the requests for registers leave of those is for memory.
const ROOM_FOR_REGISTERS: usize = 2048;
const DISK_PERIOD: Duration = Duration::from_millis(250);

/// As many CPUs as one write has room to ask about.
struct Group {
    cpus: usize,
    requests: Vec<String>,
    forecast: Forecast,
}

pub struct Qemu {
    /// Dropping it lets QEMU go on, so it comes before the stub.
    #[cfg(target_os = "linux")]
    direct: Option<Direct>,
    pub stub: Stub,
    layout: RegisterLayout,
    map: MemoryMap,
    groups: Vec<Group>,
    threads: Option<CpuThreads>,
    _prompt: PromptWakeups,
    settings: Emulator<'static>,
    /// When to count the disks' requests next. They cannot be counted once QEMU has exited.
    disks_due: Option<Instant>,
}

impl Qemu {
    pub fn new(mut stub: Stub) -> Result<Self, Fault> {
        let features = stub.ask_one("qSupported")?;
        if memchr::memmem::find(&features, b"qXfer:features:read+").is_none() {
            return Err(Fault::nonsense("its features", &features));
        }
        // Addresses are checked against the machine's RAM, so it is those that must be read.
        let mode = stub.ask_one("Qqemu.PhyMemMode:0")?;
        if mode != b"OK" {
            return Err(Fault::nonsense("reading physical memory", &mode));
        }
        let layout = RegisterLayout::read(&mut stub)?;
        let is_pc = matches!(layout.architecture, Architecture::X86_64 | Architecture::I386);
        let regions = stub.ask_monitor("info mtree -f")?;
        let map = MemoryMap::parse(&regions, is_pc)
            .ok_or_else(|| Fault::nonsense("the machine's RAM", regions.as_bytes()))?;
        let cpus = list_cpus(&mut stub)?;
        let listing = stub.ask_monitor("info cpus")?;
        let threads = numbers(&listing, "thread_id=").take(cpus.len());
        let threads = Vec::from_iter(threads.map(|id| id as u32));
        let local = threads.first().copied().filter(|&id| host::is_qemu(id));
        let mut version = stub.ask_monitor("info version")?;
        version.truncate(version.find(|c| !matches!(c, '0'..='9' | '.')).unwrap_or(version.len()));
        let settings = Emulator {
            version: version.into_bytes().into(),
            // The two clocks' drift is given only under `-icount`.
            icount: stub.ask_monitor("info jit")?.contains("Host - Guest clock").into(),
            cpus_take_turns: (Set::from_iter(&threads).len() < threads.len()).into(),
            ..Emulator::default()
        };
        Ok(Self {
            #[cfg(target_os = "linux")]
            direct: local.map_or(Ok(None), |thread| Direct::open(&mut stub, &map, thread))?,
            disks_due: (!stub.ask_monitor("info blockstats")?.trim().is_empty()).then(Instant::now),
            groups: group(&cpus, &layout),
            threads: CpuThreads::open(&threads).filter(|_| threads.len() == cpus.len()),
            _prompt: PromptWakeups::new(local),
            stub,
            layout,
            map,
            settings,
        })
    }

    /// Returns for how long the machine stood still, unless it is paused.
    fn stop_group(&mut self, index: usize, look: &mut Look<'_>) -> Result<Option<Duration>, Fault> {
        let Group { cpus, requests, forecast } = &mut self.groups[index];
        let mut show = |answers: &[Vec<u8>], physical: &mut dyn AddressSpace| {
            for answers in answers.chunks(answers.len() / *cpus) {
                if answers[0] != b"OK" {
                    return Err(Fault::Failed(anyhow!("a CPU has been removed from the machine")));
                }
                let (cpu, paging) = self.layout.decode(&answers[1..])?;
                look(cpu, &mut Paged::new(paging, &self.map, physical));
            }
            Ok(())
        };
        let started = Instant::now();

        // After a failure it is not put back, so QEMU goes on.
        #[cfg(target_os = "linux")]
        if let Some(mut direct) = self.direct.take() {
            let _stop = super::suspension::stop();
            let answers = direct.stop(&mut self.stub, requests)?;
            if let Some(answers) = &answers {
                show(answers, &mut direct)?;
                direct.release()?;
            }
            self.direct = Some(direct);
            return Ok(answers.map(|_| started.elapsed()));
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
        let text = self.stub.ask_monitor("info blockstats")?;
        let requests = numbers(&text, " rd_operations=").chain(numbers(&text, " wr_operations="));
        Ok(Some(requests.fold(0, u64::saturating_add)))
    }
}

impl Machine for Qemu {
    fn architecture(&self) -> Architecture {
        self.layout.architecture
    }

    fn cpus(&self) -> usize {
        self.groups.iter().map(|group| group.cpus).sum()
    }

    fn stop(&mut self, look: &mut Look<'_>) -> Result<Option<Stop>, Fault> {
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

    fn describe(&self) -> Emulator<'_> {
        let starved = self.threads.as_ref().map_or(Duration::ZERO, CpuThreads::starved);
        Emulator { starved_micros: starved.as_micros() as u64, ..self.settings.clone() }
    }
}

/// What the stub calls each CPU. Never empty.
fn list_cpus(stub: &mut Stub) -> Result<Vec<String>, Fault> {
    let mut cpus = Vec::new();
    loop {
        let answer = stub.ask_one(if cpus.is_empty() { "qfThreadInfo" } else { "qsThreadInfo" })?;
        match &answer[..] {
            b"l" if !cpus.is_empty() => return Ok(cpus),
            [b'm', ids @ ..] if cpus.len() < MOST_CPUS => {
                cpus.extend(String::from_utf8_lossy(ids).split(',').map(String::from));
            }
            _ => return Err(Fault::nonsense("a list of CPUs", &answer)),
        }
    }
}

fn group(cpus: &[String], layout: &RegisterLayout) -> Vec<Group> {
    let requests = |cpu: &String| [format!("Hg{cpu}")].into_iter().chain(layout.requests(cpu));
    let mut longest = Vec::new();
    cpus.last().into_iter().flat_map(requests).for_each(|of| frame_either(&mut longest, &of, "c"));
    let group = |cpus: &[String]| Group {
        cpus: cpus.len(),
        requests: cpus.iter().flat_map(requests).collect(),
        forecast: Forecast::default(),
    };
    cpus.chunks((ROOM_FOR_REGISTERS / longest.len()).max(1)).map(group).collect()
}

/// The numbers that follow `key` in `text`.
fn numbers<'a>(text: &'a str, key: &'a str) -> impl Iterator<Item = u64> + 'a {
    text.split(key).skip(1).filter_map(|rest| rest.split_whitespace().next()?.parse().ok())
}
