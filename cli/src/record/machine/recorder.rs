//! What happens at each tick of a machine's recording, and at its end.

use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tickprof::format::Emulator;
use tickprof_unwind::Arch;
use tickprof_unwind::arch::{Cpu, CpuModel, Privilege};

use super::census::Census;
use super::connection::Fault;
use super::dump::{CpuSample, Dump};
use super::guest::{Guest, Observation};
use super::interface::{AddressSpace, Machine};
use super::locate::Locator;
use super::modes::{Mode, Modes, Start};
use super::standstill::Standstill;
use super::times::{Moment, Times};
use crate::model::architecture;
use crate::symbols::Executable;

/// If no kernel has turned up after so many samples, those before were not of its boot loader.
const LONGEST_BOOT: usize = 100_000;
/// With no binary to tell, code that has stayed in machine mode for so long is a kernel.
const LONGEST_FIRMWARE: Duration = Duration::from_secs(3);

pub struct Recorder<M> {
    pub machine: M,
    pub guest: Guest,
    pub dump: Dump,
    pub standstill: Standstill,
    /// What each CPU was last seen to do.
    cpus: Vec<Rc<Observation>>,
    times: Times,
    modes: Modes,
    census: Census,
    /// Stops, each with its time, that wait to learn whether they were before the kernel.
    boot: Vec<(Duration, Vec<CpuSample>)>,
    /// The first and the latest count since the boot. Loading the kernel is not its wait for a disk.
    disk_requests: Option<(u64, u64)>,
    pub has_used_disks: bool,
    /// For how long each CPU has run before those stops since the last sample that were none.
    ran_between: Vec<Duration>,
    /// Whether a CPU has been in its widest mode.
    has_been_wide: bool,
}

impl<M: Machine> Recorder<M> {
    pub fn new(
        machine: M,
        files: Vec<Executable>,
        start: &Start,
        path: &Path,
        rate: u32,
    ) -> Result<Self> {
        check_architectures(machine.model(), &files)?;
        let dump = Dump::create(path, machine.source(), machine.cpus(), rate)?;
        dump.remote.set_architecture(architecture::in_dump(machine.model().arch));
        Ok(Self {
            machine,
            dump,
            standstill: Standstill::default(),
            cpus: Vec::new(),
            times: Times::at_rate(rate),
            modes: Modes::new(start, &files),
            census: Census::default(),
            guest: Guest::new(Locator::new(files)),
            boot: Vec::new(),
            disk_requests: None,
            has_used_disks: false,
            ran_between: Vec::new(),
            has_been_wide: false,
        })
    }

    /// Samples every CPU, and returns for how long the machine stood still, unless it is paused.
    /// `is_wanted` is asked afterwards, since the machine runs on while it is being stopped.
    pub fn sample(
        &mut self,
        clock: &mut dyn FnMut() -> Moment,
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Option<Duration>, Fault> {
        let stop = self.machine.stop(&mut |index, cpu, memory| {
            let seen = Rc::new(self.guest.observe(cpu, memory));
            match self.cpus.get_mut(index) {
                Some(latest) => *latest = seen,
                None => self.cpus.push(seen),
            }
        })?;
        let (now, cpus) = (clock(), self.cpus.clone());
        let Some(mut stop) = stop.filter(|_| is_wanted()) else {
            self.times.skip_to(now);
            return Ok(None);
        };
        if let Some(count) = stop.disk_requests.filter(|_| !self.modes.is_booting()) {
            self.disk_requests.get_or_insert((count, count)).1 = count;
        }
        let between = self.ran_between.drain(..);
        stop.ran.iter_mut().flatten().zip(between).for_each(|(ran, more)| *ran += more);
        let is_halted = Vec::from_iter(cpus.iter().map(|seen| seen.cpu.is_halted));
        let weights = self.times.weigh(now, &stop, &is_halted);

        self.notice_reset(&cpus[0]);
        self.standstill.add(now.time, &cpus, stop.wakes);
        let classify = |(cpu, (seen, weight)): (usize, (Rc<Observation>, u64))| CpuSample {
            cpu,
            mode: self.classify(&seen),
            seen,
            weight,
        };
        let cpus = Vec::from_iter(cpus.into_iter().zip(weights).enumerate().map(classify));
        self.keep(now.time, cpus)?;
        Ok(Some(stop.length))
    }

    /// A stop that is no tick of the timer's. It shows every CPU, and says whether what it has shown holds.
    pub fn stop_for_plugin(
        &mut self,
        look: &mut dyn FnMut(&mut Guest, usize, Cpu, &mut dyn AddressSpace),
    ) -> Result<bool, Fault> {
        self.machine.forget_halts();
        let stop =
            self.machine.stop(&mut |index, cpu, memory| look(&mut self.guest, index, cpu, memory));
        self.machine.forget_halts();
        let stop = match stop {
            Ok(Some(stop)) => stop,
            Ok(None) | Err(Fault::CutShort) => return Ok(false),
            Err(fault) => return Err(fault),
        };
        self.has_used_disks |= stop.disk_requests > Some(0);
        self.ran_between.resize(self.machine.cpus(), Duration::ZERO);
        self.ran_between
            .iter_mut()
            .zip(stop.ran.into_iter().flatten())
            .for_each(|(all, ran)| *all += ran);
        Ok(true)
    }

    /// Has the next sample stand for no time before now.
    pub fn forget_times(&mut self) -> Result<(), Fault> {
        self.stop_for_plugin(&mut |_, _, _, _| {})?;
        self.ran_between.clear();
        Ok(())
    }

    /// Takes what the first CPU was seen to do.
    pub fn notice_reset(&mut self, first: &Observation) {
        if self.modes.notice_reset(first) {
            self.guest.locator.forget_kernel();
            self.standstill = Standstill::default();
        }
    }

    pub fn classify(&mut self, seen: &Observation) -> Mode {
        self.has_been_wide |= seen.cpu.frame.is_some_and(|of| of.arch == self.machine.model().arch);
        let mode = self.modes.classify(seen, &self.guest.locator.files);
        self.census.add(seen, mode, &self.guest.locator.files);
        mode
    }

    pub fn is_booting(&self) -> bool {
        self.modes.is_booting()
    }

    /// What [`Mode::Boot`] has turned out to be.
    pub fn settle(&self, mode: Mode, privilege: Privilege) -> Mode {
        if mode == Mode::Boot { self.modes.settle(privilege) } else { mode }
    }

    /// Stores one stop's samples, or holds them until it is known whose they are.
    pub fn keep(&mut self, time: Duration, cpus: Vec<CpuSample>) -> Result<()> {
        let is_open = time < LONGEST_FIRMWARE && cpus.iter().any(|of| of.mode == Mode::Boot);
        self.boot.push((time, cpus));
        let is_held = is_open || self.modes.is_booting();
        if !is_held || self.boot.len() * self.machine.cpus() > LONGEST_BOOT {
            self.store()?;
        }
        Ok(())
    }

    fn store(&mut self) -> Result<()> {
        for (time, mut cpus) in self.boot.drain(..) {
            for sample in cpus.iter_mut().filter(|sample| sample.mode == Mode::Boot) {
                sample.mode = self.modes.settle(sample.seen.cpu.privilege);
            }
            self.dump.add(time, &cpus, &self.guest.locator.files)?;
        }
        Ok(())
    }

    /// Ends the dump of a run of this `length`. It is whole even if this says that a file was wrong.
    pub fn finish(&mut self, length: Duration) -> Result<()> {
        let stored = self.store();
        let files = &self.guest.locator.files;
        // QEMU's x86_64 runs many a 32-bit kernel.
        let CpuModel { arch, narrower, .. } = *self.machine.model();
        let is_narrow = match self.modes.kernel().filter(|_| self.modes.has_run_kernel()) {
            Some(kernel) => files[kernel].arch() == narrower,
            None => !files.iter().any(|file| !file.is_found && file.arch() == Some(arch)),
        };
        if let Some(narrower) = narrower.filter(|_| is_narrow && !self.has_been_wide) {
            self.dump.remote.set_architecture(architecture::in_dump(narrower));
        }
        let wrong = self.census.wrong_file(self.modes.kernel(), files).map(|of| files[of].path());
        let kernel = self.census.kernel().and_then(|of| std::path::absolute(files[of].path()).ok());
        let emulator = Emulator {
            resets: self.modes.resets,
            disk_requests: self.disk_requests.map_or(0, |(first, last)| last.saturating_sub(first)),
            wrong_binary: wrong.unwrap_or(Path::new("")).as_os_str().as_encoded_bytes().into(),
            kernel: kernel.unwrap_or_default().into_os_string().into_encoded_bytes().into(),
            ..self.times.record(length, self.machine.describe())
        };
        self.dump.finish(emulator, self.times.unsampled)?;
        stored?;
        wrong.map_or(Ok(()), |path| {
            Err(anyhow!(
                "{} is not the code that the samples are in; record again with the build that the \
                 machine boots, for long enough to reach it",
                path.display()
            ))
        })
    }
}

pub fn runs(machine: &CpuModel, code: &Arch) -> bool {
    code == machine.arch || Some(code) == machine.narrower
}

fn check_architectures(machine: &CpuModel, files: &[Executable]) -> Result<()> {
    for file in files.iter().filter(|file| file.is_named) {
        if let Some(architecture) = file.architecture()
            && file.arch().is_none_or(|of| !runs(machine, of))
        {
            bail!(
                "wrong architecture: {} is for {}, but the machine is {}; give the binary that it runs",
                file.path().display(),
                format!("{architecture:?}").to_lowercase(),
                machine.arch.name
            );
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tempfile::NamedTempFile;
    use tickprof::format::{self, Flags, Record, SampleHead};

    use super::super::fake::{self, Ram, Scripted};
    use super::super::interface::Stop;
    use tickprof_unwind::arch::aarch64::AARCH64;
    use tickprof_unwind::{Frame, Place};

    use super::*;

    /// Three frame records, the first at the stack pointer.
    const STACK: [(u64, u64); 5] =
        [(0x8000, 0x8100), (0x8008, 0x1100), (0x8100, 0x8200), (0x8108, 0x1200), (0x8208, 0x1300)];

    /// The first CPU has run for `micros` and is busy, and the second is halted.
    fn stop(micros: u64) -> Option<([Cpu; 2], Stop)> {
        let mut frame = Frame::new(AARCH64, Place::Before(0x1000));
        (0..32).for_each(|register| frame.set(register, Some(0x8000)));
        let cpu = |is_halted| Cpu { is_halted, ..fake::cpu(frame) };
        let ran = Some(vec![Duration::from_micros(micros), Duration::ZERO]);
        Some((
            [cpu(false), cpu(true)],
            Stop { length: Duration::from_micros(100), ran, ..Stop::default() },
        ))
    }

    /// Samples every 4 ms until the machine ends, and returns what the dump then has.
    fn record(machine: Scripted, is_killed: bool) -> Vec<(SampleHead, Vec<u64>)> {
        let (file, mut now) = (NamedTempFile::new().unwrap(), Moment::default());
        let mut recorder =
            Recorder::new(machine, Vec::new(), &Start::default(), file.path(), 250).unwrap();
        let mut clock = || {
            now.time += Duration::from_millis(4);
            now
        };
        while recorder.sample(&mut clock, &|| true).is_ok() {}
        if !is_killed {
            recorder.finish(now.time).unwrap();
        }
        let mut samples = Vec::new();
        for (_, line) in format::lines(&std::fs::read(file.path()).unwrap()) {
            let visit = |record: Record<'_>| {
                if let Record::Sample(sample) = record {
                    samples.push((sample.head, sample.callers.to_vec()));
                }
            };
            line.unwrap().records(visit).unwrap();
        }
        samples.sort_by_key(|(head, _)| (head.time, head.cpu));
        samples
    }

    #[test]
    fn each_cpu_s_sample_weighs_its_own_time_and_a_pause_is_nobody_s() {
        let stops = [stop(3900), None, None, stop(1000)].into();
        let samples = record(Scripted { stops, ..Scripted::default() }, false);
        let seen = samples
            .iter()
            .map(|(head, _)| (head.cpu, head.flags.contains(Flags::IDLE), head.weight));
        assert_eq!(
            Vec::from_iter(seen),
            [(0, false, 3900), (1, true, 3900), (0, false, 1000), (1, true, 3900)]
        );
    }

    #[test]
    fn a_stop_that_turns_out_to_be_past_the_window_is_no_sample() {
        let (file, stops) = (NamedTempFile::new().unwrap(), [stop(1), stop(1)].into());
        let machine = Scripted { stops, ..Scripted::default() };
        let mut recorder =
            Recorder::new(machine, Vec::new(), &Start::default(), file.path(), 250).unwrap();
        let is_kept = [true, false].map(|is_wanted| {
            matches!(recorder.sample(&mut Moment::default, &|| is_wanted), Ok(Some(_)))
        });
        assert_eq!(is_kept, [true, false]);
    }

    #[test]
    fn a_stack_that_the_stop_has_not_read_to_its_end_is_marked_as_cut() {
        let cut = Flags::FRAME_POINTERS | Flags::TRUNCATED;
        for (missed, callers, flags) in [
            (0..0, &[0x1100, 0x1200, 0x1300][..], Flags::FRAME_POINTERS),
            (0x8200..0x9000, &[0x1100, 0x1200], cut),
            (0x8000..0x8100, &[], cut),
        ] {
            let mut ram = Ram::of(&STACK);
            ram.missed = missed;
            let (head, found) = &record(Scripted { ram, stops: [stop(1)].into() }, false)[0];
            let ending = head.flags & (cut | Flags::BROKEN | Flags::LOOSE_END);
            assert_eq!((&found[..], ending), (callers, flags));
        }
    }

    #[test]
    fn a_kill_loses_neither_the_first_stop_nor_more_than_a_tenth_of_a_second() {
        for (stops, kept) in [(1, 1), (25, 1), (26, 26), (60, 51)] {
            let stops = (0..stops).map(|_| stop(1)).collect();
            assert_eq!(record(Scripted { stops, ..Scripted::default() }, true).len(), 2 * kept);
        }
    }
}
