//! One stop of the machine: each CPU's registers, code and stack.
//!
//! Where the last samples tell what the next will read, the stop, the reads and the resume go in
//! one batch. The machine then does not wait for us, and QEMU, which drops the keys that are pressed
//! while a machine stands still, never sees it do so.

use anyhow::anyhow;
use tickprof::format::Architecture;

use super::connection::Fault;
use super::cpu::{Abi, Cpu, Privilege};
use super::locate::{CodeMatch, Locator};
use super::memory::{GuestMemory, Prefetch, Snapshot};
use super::ram::MemoryMap;
use super::registers::RegisterLayout;
use super::stub::{AfterStop, Stub};
use super::unwind::{Stack, Unwinder};

/// After so many right forecasts in a row, the machine is resumed without waiting for the next one
/// to be checked. So at most one sample in this many has to be taken again.
const TRUSTED_STREAK: u32 = 64;
const MOST_CPUS: usize = 1024;

/// What one CPU was doing.
pub struct Observation {
    pub cpu: Cpu,
    pub code: CodeMatch,
    /// Its code is unknown, and lies in ROM or flash.
    pub is_in_rom: bool,
    pub stack: Stack,
}

struct Thread {
    /// What the stub calls the CPU.
    id: String,
    /// What the monitor does.
    index: u64,
    prefetch: Prefetch,
}

pub struct Guest {
    pub stub: Stub,
    pub locator: Locator,
    layout: RegisterLayout,
    map: MemoryMap,
    threads: Vec<Thread>,
    unwinder: Unwinder,
}

/// What a stop read before anything was known of it.
struct Stop {
    cpus: Vec<(Cpu, Snapshot)>,
    /// The answers to the caller's own requests.
    answers: Vec<Vec<u8>>,
}

/// An observation for each CPU, and the answers to the caller's own requests.
pub type Sampled = (Vec<Observation>, Vec<Vec<u8>>);

impl Guest {
    /// The machine is held.
    pub fn new(mut stub: Stub, locator: Locator) -> Result<Self, Fault> {
        let layout = RegisterLayout::read(&mut stub)?;
        let is_pc = matches!(layout.architecture, Architecture::X86_64 | Architecture::I386);
        let regions = stub.ask_monitor("info mtree -f")?;
        let map = MemoryMap::parse(&regions, is_pc)
            .ok_or_else(|| Fault::nonsense("the machine's RAM", regions.as_bytes()))?;
        let threads = list_threads(&mut stub)?;
        // An earlier debugger may have left another chosen.
        stub.ask_one(&format!("Hg{}", threads[0].id))?;
        Ok(Self { stub, locator, layout, map, threads, unwinder: Unwinder::default() })
    }

    /// The widest that its CPUs can run.
    pub fn architecture(&self) -> Architecture {
        self.layout.architecture
    }

    pub fn cpus(&self) -> usize {
        self.threads.len()
    }

    /// Stops the machine, samples every CPU, makes `requests` too, and resumes it. `None` says that
    /// somebody else has paused it.
    pub fn sample(&mut self, requests: &[String]) -> Result<Option<Sampled>, Fault> {
        let is_steady = self.threads.iter().all(|of| of.prefetch.streak >= TRUSTED_STREAK);
        let then = if is_steady { AfterStop::Resume } else { AfterStop::Hold };
        let Some(Stop { cpus, answers }) = self.stop(requests, then)? else { return Ok(None) };
        let (mut observations, mut again) = (Vec::new(), None);
        for (index, (cpu, snapshot)) in cpus.into_iter().enumerate() {
            observations.push(match self.observe(index, &cpu, snapshot) {
                Err(Fault::Resumed) => {
                    if again.is_none() {
                        again = self.stop(&[], AfterStop::Hold)?;
                    }
                    let later = again.as_mut().map(|stop| &mut stop.cpus[index]);
                    let Some((later, snapshot)) = later else { return Ok(None) };
                    self.observe_again(index, cpu, later, std::mem::take(snapshot))?
                }
                observation => observation?,
            });
        }
        self.stub.resume()?;
        Ok(Some((observations, answers)))
    }

    fn stop(&mut self, own: &[String], then: AfterStop) -> Result<Option<Stop>, Fault> {
        let (mut requests, mut reads) = (Vec::new(), Vec::new());
        let is_alone = self.threads.len() == 1;
        for thread in &self.threads {
            let snapshot = Snapshot::new(Some(thread.index).filter(|_| !is_alone));
            let batch = snapshot.prefetch(&self.map, &thread.prefetch);
            requests.extend((!is_alone).then(|| format!("Hg{}", thread.id)));
            requests.extend(self.layout.requests(&thread.id));
            requests.extend_from_slice(&batch.requests);
            reads.push((snapshot, batch));
        }
        requests.extend_from_slice(own);
        let Some(answers) = self.stub.stop(&requests, then)? else { return Ok(None) };
        let (mut answers, mut cpus) = (answers.into_iter(), Vec::new());
        for (mut snapshot, batch) in reads {
            if !is_alone && answers.next().is_none_or(|answer| answer != b"OK") {
                return Err(Fault::Failed(anyhow!("a CPU has been removed from the machine")));
            }
            let cpu = self.layout.decode(&mut answers)?;
            snapshot.take_answers(&batch, &mut answers)?;
            cpus.push((cpu, snapshot));
        }
        Ok(Some(Stop { cpus, answers: answers.collect() }))
    }

    fn observe(
        &mut self,
        index: usize,
        cpu: &Cpu,
        mut snapshot: Snapshot,
    ) -> Result<Observation, Fault> {
        let prefetch = &mut self.threads[index].prefetch;
        let (stub, map) = (&mut self.stub, &self.map);
        let mut memory = GuestMemory { stub, map, prefetch, snapshot: &mut snapshot };
        let observation = find_code(&mut self.locator, &mut memory, cpu).and_then(|found| {
            let placement = found.code.placement();
            let stack = self.unwinder.walk(&mut self.locator, &mut memory, cpu, placement)?;
            Ok(Observation { stack, ..found })
        });
        snapshot.finish(map, prefetch);
        if observation.is_err() {
            prefetch.streak = 0;
        }
        observation
    }

    /// For a sample that needed more than had been read. The CPU is now at `later`, which stands in
    /// for it unless that would lose a brief trap or wake-up.
    fn observe_again(
        &mut self,
        index: usize,
        cpu: Cpu,
        later: &Cpu,
        mut snapshot: Snapshot,
    ) -> Result<Observation, Fault> {
        let state = |cpu: &Cpu| (cpu.privilege, cpu.is_halted, cpu.is_masked);
        if state(&cpu) == state(later) {
            return self.observe(index, later, snapshot);
        }
        let prefetch = &mut self.threads[index].prefetch;
        let sp = Abi::of(cpu.architecture).and_then(|abi| cpu.registers[usize::from(abi.sp.0)]);
        sp.into_iter().for_each(|sp| prefetch.expect_stack(sp));
        if cpu.privilege == Privilege::User {
            // Another program may be at its address by now.
            let (code, stack) = (CodeMatch::Unknown, Stack::cut(None));
            return Ok(Observation { cpu, code, is_in_rom: false, stack });
        }
        let (stub, map) = (&mut self.stub, &self.map);
        let mut memory = GuestMemory { stub, map, prefetch, snapshot: &mut snapshot };
        find_code(&mut self.locator, &mut memory, &cpu)
    }
}

/// An observation without callers.
fn find_code(
    locator: &mut Locator,
    memory: &mut GuestMemory<'_>,
    cpu: &Cpu,
) -> Result<Observation, Fault> {
    let is_user = cpu.privilege == Privilege::User;
    let code = locator.locate(memory, cpu.pc, is_user)?;
    let is_in_rom = code.placement().is_none() && !is_user && memory.is_read_only(cpu.pc)?;
    Ok(Observation { cpu: cpu.clone(), code, is_in_rom, stack: Stack::cut(code.placement()) })
}

/// Never empty.
fn list_threads(stub: &mut Stub) -> Result<Vec<Thread>, Fault> {
    let mut threads = Vec::new();
    loop {
        let answer =
            stub.ask_one(if threads.is_empty() { "qfThreadInfo" } else { "qsThreadInfo" })?;
        let nonsense = || Fault::nonsense("a list of CPUs", &answer);
        let ids = match &answer[..] {
            b"l" if !threads.is_empty() => return Ok(threads),
            [b'm', ids @ ..] if threads.len() < MOST_CPUS => String::from_utf8_lossy(ids),
            _ => return Err(nonsense()),
        };
        for id in ids.split(',') {
            // After a debugger that asked for processes, an id is `p1.2` in place of `2`.
            let number = id.rsplit('.').next().and_then(|of| u64::from_str_radix(of, 16).ok());
            let index = number.and_then(|number| number.checked_sub(1)).ok_or_else(nonsense)?;
            threads.push(Thread { id: id.to_owned(), index, prefetch: Prefetch::default() });
        }
    }
}
