//! The recorder's side of the plugin: it answers questions, and stops the machine when it is asked to.

use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use memmap2::MmapRaw;
use socket2::{Domain, SockAddr, Socket, Type};
use tickprof_unwind::arch::{Cpu, CpuModel};

use super::super::connection::{Fault, is_readable};
use super::super::dump::CpuSample;
use super::super::guest::{Guest, Observation};
use super::super::interface::{AddressSpace, Machine};
use super::super::memory::GuestMemory;
use super::super::modes::Mode;
use super::super::recorder::Recorder;
use super::owners::{Owners, Page};
use super::protocol::{
    Answer, Inbox, Message, Phase, Question, Request, SLOTS, Setup, TABLE, Table, with_short_path,
};
use super::samples::{Pace, step_back};
use super::window::Window;
use crate::symbols::Placement;

pub struct Plugin<'a> {
    /// Until QEMU translates its first block.
    listener: Option<(Socket, Setup)>,
    socket: Option<Socket>,
    inbox: Inbox,
    map: MmapRaw,
    pub window: Window<'a>,
    pub owners: Owners,
    pace: Pace,
    /// When it last asked for anything.
    pub asked_at: Instant,
    /// How often a disk has been given work, and been made to complete it.
    pub disk_stops: u64,
}

/// A request, and what the stop has found for it.
struct Open {
    request: Request,
    seen: Option<(usize, Observation, Option<Box<Page>>)>,
}

impl<'a> Plugin<'a> {
    /// `path` is that of the socket that QEMU has been told of.
    pub fn listen(path: &Path, setup: Setup, window: Window<'a>) -> Result<Self> {
        let prepare = || {
            let listener = Socket::new(Domain::UNIX, Type::STREAM, None)?;
            with_short_path(path, |path| listener.bind(&SockAddr::unix(path)?))?;
            listener.listen(1)?;
            let table = File::create_new(path.with_extension(TABLE))?;
            table.set_len(Table::bytes(setup.cpus as usize) as u64)?;
            std::io::Result::Ok((listener, MmapRaw::map_raw(&table)?))
        };
        let (listener, map) = prepare().context("cannot prepare for the plugin; check TMPDIR")?;
        let (socket, inbox, owners, pace, disk_stops) = Default::default();
        let (listener, asked_at) = (Some((listener, setup)), Instant::now());
        let plugin =
            Self { listener, socket, inbox, map, window, owners, pace, asked_at, disk_stops };
        plugin.table().set_phase(if window.0[0].is_some() { Phase::Before } else { Phase::Within });
        plugin.table().interval().store(plugin.pace.interval(false), Relaxed);
        Ok(plugin)
    }

    /// It has no disks to wait for.
    pub fn setup(model: &CpuModel, cpus: usize, counts: bool) -> Setup {
        let opcodes = model.opcodes;
        Setup {
            cpus: cpus as u64,
            counts,
            prefixes: opcodes.prefixes.into(),
            repeat_prefixes: opcodes.repeat_prefixes.into(),
            harmless: opcodes.harmless.into(),
            naps: opcodes.naps.into(),
            repeatable: opcodes.repeatable.into(),
            ..Setup::default()
        }
    }

    pub fn table(&self) -> Table<'_> {
        // SAFETY: the map is aligned to a page, and both sides use it as atomic words alone.
        Table(unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 8) })
    }

    /// Waits for requests for at most `patience`, and serves them. Samples get the time `now`.
    pub fn serve(
        &mut self,
        recorder: &mut Recorder<impl Machine>,
        patience: Duration,
        now: &mut dyn FnMut() -> Duration,
    ) -> Result<(), Fault> {
        let mut open = Vec::new();
        if self.wait(patience)? && !receive(&mut self.inbox, self.socket.as_ref(), &mut open) {
            self.socket = None;
        }
        if open.is_empty() {
            return recorder.machine.check();
        }
        self.asked_at = Instant::now();
        if open.iter().any(|of| !matches!(of.request.question, Question::Window)) {
            self.stop(recorder, &mut open)?;
        }
        let mut samples = Vec::new();
        for Open { request, seen } in open {
            let answer = self.take(recorder, request.question, seen, &mut samples);
            // If QEMU has gone, the next look at its stub tells how.
            self.socket
                .iter()
                .for_each(|of| _ = Answer { ticket: request.ticket, ..answer.clone() }.send(of));
        }
        check_room(self.table())?;
        Ok(if samples.is_empty() { Ok(()) } else { recorder.keep(now(), samples) }?)
    }

    /// Whether there is something to read.
    fn wait(&mut self, patience: Duration) -> Result<bool, Fault> {
        if let Some((listener, setup)) = self.listener.take_if(|of| is_readable(&of.0, patience)) {
            let (socket, _) = listener.accept()?;
            setup.send(&socket)?;
            socket.set_nonblocking(true)?;
            self.socket = Some(socket);
        } else if self.listener.is_none() && self.socket.is_none() {
            // QEMU is on its way out.
            std::thread::sleep(patience.min(Duration::from_millis(1)));
        }
        Ok(self.socket.as_ref().is_some_and(|socket| is_readable(socket, patience)))
    }

    fn stop(
        &mut self,
        recorder: &mut Recorder<impl Machine>,
        open: &mut Vec<Open>,
    ) -> Result<(), Fault> {
        let (inbox, socket) = (&mut self.inbox, self.socket.as_ref());
        let mut has_looked = false;
        let is_sound = recorder.stop_for_plugin(&mut |guest, index, cpu, memory| {
            // Other CPUs may have asked meanwhile.
            if !std::mem::replace(&mut has_looked, true) {
                receive(inbox, socket, open);
            }
            for Open { request, seen } in open.iter_mut().filter(|of| of.seen.is_none()) {
                *seen = look(guest, request.question, (index, &cpu), memory);
            }
        })?;
        open.iter_mut().filter(|_| !is_sound).for_each(|of| of.seen = None);
        Ok(())
    }

    fn take(
        &mut self,
        recorder: &mut Recorder<impl Machine>,
        question: Question,
        seen: Option<(usize, Observation, Option<Box<Page>>)>,
        samples: &mut Vec<CpuSample>,
    ) -> Answer {
        self.disk_stops += u64::from(matches!(question, Question::Disk));
        let Some((cpu, mut seen, page)) = seen else { return Answer::default() };
        if cpu == 0 {
            recorder.notice_reset(&seen);
        }
        let mode = recorder.classify(&seen);
        let files = &recorder.guest.locator.files;
        let is_nameless = seen.code.placement().is_none()
            && matches!(mode, Mode::Firmware | Mode::Boot)
            && recorder.is_booting();
        let answer = match question {
            Question::Sample { weight, owner, address, last, end, .. } => {
                let owner = self.owners.get(owner);
                if owner.mode == mode {
                    step_back(
                        &mut seen,
                        owner.placement,
                        [address, last, end].map(|at| at.wrapping_sub(owner.base)),
                        files,
                    );
                }
                let is_idle = |of: Placement| {
                    files[of.file].binary().is_in_empty_loop(seen.cpu.pc.wrapping_sub(of.bias))
                };
                seen.cpu.is_halted = seen.code.placement().is_some_and(is_idle);
                self.pace.add(weight, is_nameless);
                samples.push(CpuSample { cpu, seen: Rc::new(seen), mode, weight });
                Answer::default()
            }
            Question::Owner { address, .. } => {
                self.owners.answer((&seen, address, page.as_deref()), mode, files, self.window)
            }
            Question::Disk | Question::Window => Answer::default(),
        };
        self.table().interval().store(self.pace.interval(is_nameless), Relaxed);
        answer
    }
}

/// Adds the requests that have come. False if the plugin has gone.
fn receive(inbox: &mut Inbox, socket: Option<&Socket>, open: &mut Vec<Open>) -> bool {
    loop {
        match socket.map(|socket| inbox.next(socket)) {
            Some(Ok(Some(request))) => open.push(Open { request, seen: None }),
            last => return matches!(last, Some(Ok(None))),
        }
    }
}

/// What a stopped CPU has to say to `question`, if it is the one that has asked.
fn look(
    guest: &mut Guest,
    question: Question,
    (index, cpu): (usize, &Cpu),
    memory: &mut dyn AddressSpace,
) -> Option<(usize, Observation, Option<Box<Page>>)> {
    match question {
        Question::Sample { cpu: asker, .. } if asker == index as u64 => {
            Some((index, guest.observe(cpu.clone(), memory), None))
        }
        Question::Owner { address, cpu: asker } => {
            // QEMU adds the base of an x86 segment, in 32 bits.
            let base = cpu.x86.map(|x86| x86.bases[0]).filter(|&base| base != 0);
            let pc = base.map_or(address, |base| address.wrapping_sub(base) & u64::from(u32::MAX));
            asker.map_or(cpu.pc == pc, |of| of == index as u64).then_some(())?;
            let frame = cpu.frame.filter(|_| cpu.pc == pc);
            let seen = guest.observe(Cpu { pc, frame, ..cpu.clone() }, memory);
            Some((index, seen, GuestMemory::new(memory).code(address).map(Box::new)))
        }
        _ => None,
    }
}

/// A table that has run out of slots has mixed up its counters.
pub(super) fn check_room(table: Table<'_>) -> Result<()> {
    ensure!(
        table.overflow().load(Relaxed) == 0,
        "the guest has run more code than the {SLOTS} instructions that can be counted: record less of it"
    );
    Ok(())
}
