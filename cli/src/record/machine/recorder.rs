//! What happens at each tick of a machine's recording, and at its end.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tickprof::format::{Architecture, Emulator};

use super::biases::Biases;
use super::connection::Fault;
use super::cpu::architecture_of;
use super::dump::Dump;
use super::guest::{Guest, Observation};
use super::modes::{Mode, Modes, Start};

/// If no kernel has turned up after so many samples, those before were not of its boot loader.
const LONGEST_BOOT: usize = 100_000;

pub struct Recorder {
    pub guest: Guest,
    pub dump: Dump,
    pub biases: Biases,
    modes: Modes,
    /// Stops, each with its time, that wait to learn whether they were before the kernel.
    boot: Vec<(u64, Vec<(Observation, Mode)>)>,
    /// The widest mode that a CPU has been in.
    has_been_64_bit: bool,
}

impl Recorder {
    /// The machine is held.
    pub fn new(mut guest: Guest, start: &Start, path: &Path, rate: u32) -> Result<Self, Fault> {
        check_architectures(&guest)?;
        let recorder = Self {
            biases: Biases::new(&mut guest.stub)?,
            dump: Dump::create(path, guest.cpus(), rate)?,
            modes: Modes::new(start, &guest.locator.files),
            boot: Vec::new(),
            has_been_64_bit: false,
            guest,
        };
        recorder.dump.remote.set_architecture(recorder.guest.architecture());
        Ok(recorder)
    }

    /// Samples every CPU, and returns for how long the machine stood still, unless it is paused.
    pub fn sample(&mut self, time: u64) -> Result<Option<Duration>, Fault> {
        let requests = self.biases.requests(self.modes.is_booting());
        let Some((cpus, answers)) = self.guest.sample(&requests)? else { return Ok(None) };
        let length = std::mem::take(&mut self.guest.stub.stood_still);
        let busy = cpus.iter().filter(|seen| !seen.cpu.is_halted).count();
        self.biases.add_stop(length, busy, &answers);

        if self.modes.notice_reset(&cpus[0]) {
            self.guest.locator.forget_kernel();
        }
        let classify = |seen: Observation| {
            self.has_been_64_bit |= seen.cpu.architecture == Architecture::X86_64;
            let mode = self.modes.classify(&seen, &self.guest.locator.files);
            (seen, mode)
        };
        let cpus = cpus.into_iter().map(classify).collect();
        self.boot.push((time, cpus));
        if !self.modes.is_booting() || self.boot.len() * self.guest.cpus() > LONGEST_BOOT {
            self.store()?;
        }
        Ok(Some(length))
    }

    fn store(&mut self) -> Result<()> {
        let had_loader = self.modes.has_run_kernel() || self.modes.resets > 0;
        for (time, mut cpus) in self.boot.drain(..) {
            for (_, mode) in cpus.iter_mut().filter(|(_, mode)| *mode == Mode::Boot) {
                *mode = if had_loader { Mode::Firmware } else { Mode::Kernel };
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
        let is_narrow = match self.modes.kernel().filter(|_| self.modes.has_run_kernel()) {
            Some(kernel) => architecture_of(files[kernel].architecture()) == Architecture::I386,
            None => {
                !files.iter().any(|of| architecture_of(of.architecture()) == Architecture::X86_64)
            }
        };
        if self.guest.architecture() == Architecture::X86_64 && is_narrow && !self.has_been_64_bit {
            self.dump.remote.set_architecture(Architecture::I386);
        }
        let wrong = self.modes.wrong_file(files).map(|file| files[file].path());
        self.dump.finish(Emulator {
            resets: self.modes.resets,
            wrong_binary: wrong.unwrap_or(Path::new("")).as_os_str().as_encoded_bytes().into(),
            ..self.biases.record(length)
        })?;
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

fn check_architectures(guest: &Guest) -> Result<()> {
    let machine = guest.architecture();
    for file in guest.locator.files.iter().filter(|file| file.is_named) {
        let found = architecture_of(file.architecture());
        if found != machine && (machine, found) != (Architecture::X86_64, Architecture::I386) {
            let name =
                |architecture: &dyn std::fmt::Debug| format!("{architecture:?}").to_lowercase();
            bail!(
                "wrong architecture: {} is for {}, but the machine is {}; give the binary that it runs",
                file.path().display(),
                file.architecture().map_or("none".to_owned(), |found| name(&found)),
                name(&machine)
            );
        }
    }
    Ok(())
}
