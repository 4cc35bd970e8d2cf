//! A [`Machine`] behind a plain stub, such as a debug probe's. It has one CPU, and no monitor.

mod link;
mod memory;

use std::cell::RefCell;
use std::time::{Duration, Instant};

use socket2::Socket;
use tickprof::format::{Emulator, SourceKind};
use tickprof_unwind::arch::CpuModel;
use tickprof_unwind::arch::arm::{CORTEX_M, PROCESS_SP};

pub use self::link::Link;
use self::memory::{Halted, Pieces, Regions};
use super::connection::{Fault, frame};
use super::interface::{Look, Machine, Stop};
use super::registers::{RegisterLayout, read_document};
use super::stub::monitor;
use super::waits::follows_wait;
use crate::record::Guard;
use crate::symbols::Executable;

/// The target stands still for at most one part in so many of the time.
const PARTS: u32 = 25;
/// What a stub that does not say surely takes, and the most that is worth asking for.
const PACKET_SIZES: (u64, u64) = (256, 16 << 10);

pub struct Plain {
    link: Link,
    layout: RegisterLayout,
    regions: Regions,
    longest_read: u64,
    flash: Pieces,
    /// More samples in a second would not leave the target its time.
    pub highest_rate: u32,
    resumed_at: Instant,
    /// When the target will have run for long enough to make up for the stops so far.
    due: Instant,
}

/// Whether the stub has QEMU's own requests. Any other answers that it does not know the first.
pub fn is_qemu(link: &mut Link) -> Result<bool, Fault> {
    Ok(link.ask("Qqemu.PhyMemMode:0")? == b"OK" && link.ask(&monitor("info version"))? == b"OK")
}

/// A stop is several writes here, so somebody has to finish it for us.
pub fn resume_if_killed(socket: &Socket) -> anyhow::Result<Guard> {
    let mut batch = b"+".to_vec();
    frame(&mut batch, link::RESUME);
    Guard::of_socket(socket, &batch)
}

impl Plain {
    /// Learns a target that has stood since `halted_at`, and lets it run.
    pub fn new(mut link: Link, halted_at: Instant) -> Result<Self, Fault> {
        let features = String::from_utf8_lossy(&link.ask("qSupported")?).into_owned();
        let has = |feature: &str| features.split(';').find_map(|of| of.strip_prefix(feature));
        if has("qXfer:features:read+").is_none() {
            return Err(Fault::nonsense(
                "its features, with a target description",
                features.as_bytes(),
            ));
        }
        let size = has("PacketSize=").and_then(|digits| u64::from_str_radix(digits, 16).ok());
        let size = size.unwrap_or(0).clamp(PACKET_SIZES.0, PACKET_SIZES.1) - 8;
        let layout = RegisterLayout::read(&mut |request| link.ask(request))?;
        // OpenOCD calls the first part of its map the last, so that must be a large one.
        let map = has("qXfer:memory-map:read+")
            .map(|_| read_document(&mut |request| link.ask(request), "memory-map:read:", size));
        let regions = Regions::of_map(&map.and_then(Result::ok).unwrap_or_default());
        link.resume()?;
        // Only a real stop shows how long the probe takes over one.
        let started = Instant::now();
        link.halt().and_then(|()| link.ask("g")).and_then(|_| link.resume())?;
        let highest_rate = Duration::from_secs(1).div_duration_f64(PARTS * started.elapsed());
        #[cfg(target_os = "linux")]
        super::suspension::put_off_during_stops()?;
        Ok(Self {
            link,
            layout,
            regions,
            longest_read: (size / 2) & !3,
            flash: Pieces::default(),
            highest_rate: (highest_rate as u32).max(1),
            resumed_at: Instant::now(),
            due: halted_at + PARTS * halted_at.elapsed(),
        })
    }

    /// Allows reading what the named `files` load. One that was only found may be for another chip.
    pub fn allow(&mut self, files: &[Executable]) -> anyhow::Result<()> {
        files.iter().filter(|file| file.is_named).for_each(|file| self.regions.add(file));
        anyhow::ensure!(
            self.regions.has_ram(),
            "the debugger stub does not say where the RAM is; add --elf with the binary that runs"
        );
        Ok(())
    }

    /// Shows the CPU of a target that stands, and says whether it sleeps.
    fn show(&mut self, look: &mut Look<'_>) -> Result<bool, Fault> {
        let (general, link) = (self.link.ask("g")?, RefCell::new(Ok(&mut self.link)));
        let ask = |request: &str| {
            let mut link = link.borrow_mut();
            link.as_mut().ok()?.ask(request).map_err(|fault| *link = Err(fault)).ok()
        };
        let cpu = self.layout.decode_asking(&general, &ask);
        let (link, mut cpu) = (link.into_inner()?, cpu?);
        let pointers = cpu.frame.iter().flat_map(|frame| {
            [
                Some(frame.sp()),
                frame.get(PROCESS_SP).ok().filter(|_| frame.arch.name == CORTEX_M.name),
            ]
        });
        let mut memory = Halted {
            link,
            regions: &self.regions,
            stack_pointers: pointers.flatten().collect(),
            longest_read: self.longest_read,
            flash: &mut self.flash,
            ram: Pieces::default(),
            fault: None,
        };
        cpu.is_halted = follows_wait(&cpu, &mut memory);
        let is_asleep = cpu.is_halted;
        look(0, cpu, &mut memory);
        memory.fault.map_or(Ok(is_asleep), Err)
    }
}

impl Machine for Plain {
    fn model(&self) -> &'static CpuModel {
        self.layout.model
    }

    fn cpus(&self) -> usize {
        1
    }

    fn source(&self) -> SourceKind {
        SourceKind::Stub
    }

    fn is_due(&self) -> bool {
        self.due <= Instant::now()
    }

    fn stop(&mut self, look: &mut Look<'_>) -> Result<Option<Stop>, Fault> {
        self.check()?;
        #[cfg(target_os = "linux")]
        let _stop = super::suspension::stop();
        let (ran, started) = (self.resumed_at.elapsed(), Instant::now());
        let rest = self.due.saturating_duration_since(self.resumed_at);
        self.link.halt()?;
        let is_asleep = self.show(look);
        // Whatever went wrong, the target must not wait until the recording has been written.
        let resumed = self.link.resume();
        let ran = if is_asleep? { Duration::ZERO } else { ran };
        resumed?;
        let length = started.elapsed();
        (self.resumed_at, self.due) = (Instant::now(), started + PARTS * length);
        Ok(Some(Stop { length, rest, ran: Some(vec![ran]), ..Stop::default() }))
    }

    fn check(&mut self) -> Result<(), Fault> {
        self.link.check()
    }

    /// A stub does not say whether the target's own code has halted it.
    fn was_ended_by_guest(&mut self) -> bool {
        false
    }

    fn describe(&self) -> Emulator<'_> {
        Emulator::default()
    }
}
