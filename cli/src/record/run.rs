//! One run, from the command's start to its end.
//!
//! The recording is that of the command's processes until it starts a machine, and from then on the
//! machines' alone.

use std::ffi::OsString;
use std::process::{Command, ExitStatus};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::child::Child;
use super::machine::{self, Catcher, CommandLine};
use super::machines::Machines;
use super::program::Programs;
use super::system::process;
use super::{Options, Outcome, Partial};
use crate::model::warning::Warning;

const POLL: Duration = Duration::from_millis(10);
/// Each look costs the host a wakeup, and the command may well be idle.
const LONGEST_POLL: Duration = Duration::from_millis(100);
const REDRAW: Duration = Duration::from_secs(1);

struct Run<'scope, 'env> {
    child: Option<Child>,
    programs: Option<Programs>,
    catcher: Option<Catcher>,
    machines: Machines<'scope, 'env>,
}

/// Records what `words` run. `is_program` has that be the processes, even if they are QEMU.
pub fn command(
    words: &[OsString],
    is_program: bool,
    options: &Options<'_>,
    partial: &mut Partial,
) -> Result<Outcome> {
    #[cfg(unix)]
    machine::prepare_plugin(options)?;
    thread::scope(|scope| {
        let mut run = Run::new(Machines::new(scope, options)?);
        if let Some(line) = CommandLine::of(words).filter(|_| !is_program) {
            ensure!(
                options.clock.is_none(),
                "that --clock is for programs: leave it out to sample an emulator by the host's clock, or \
                 give --clock instructions"
            );
            let (child, launch) = machine::spawn(line, options)?;
            run.child = Some(child);
            run.machines.add(move |dump, options| launch.record(dump, options));
        } else {
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]);
            if !is_program && options.clock.is_none() {
                run.catcher = Catcher::set(&mut command, options.folder)?;
            }
            let may_start_machine = run.catcher.as_ref().is_some_and(Catcher::has_found_qemu);
            let mut programs = Programs::prepare(&mut command, may_start_machine, options)?;
            let child = Child::spawn(&mut command, options.signals)?;
            programs.follow(child.id());
            (run.programs, run.child) = (Some(programs), Some(child));
        }
        Ok(run.finish(options, partial))
    })
}

/// Records a QEMU that somebody else starts, and leaves it running.
pub fn stub(address: &str, options: &Options<'_>, partial: &mut Partial) -> Result<Outcome> {
    thread::scope(|scope| {
        let mut run = Run::new(Machines::new(scope, options)?);
        run.machines.add(move |dump, options| machine::attach(address, dump, options));
        Ok(run.finish(options, partial))
    })
}

/// Records a process that somebody else has started, and leaves it running.
pub fn process(id: u32, options: &Options<'_>, partial: &mut Partial) -> Result<Outcome> {
    thread::scope(|scope| {
        let mut run = Run::new(Machines::new(scope, options)?);
        run.programs = Some(Programs::attach(id, options)?);
        Ok(run.finish(options, partial))
    })
}

impl<'scope, 'env> Run<'scope, 'env> {
    fn new(machines: Machines<'scope, 'env>) -> Self {
        Self { child: None, programs: None, catcher: None, machines }
    }

    fn finish(mut self, options: &Options<'_>, partial: &mut Partial) -> Outcome {
        let waited = self.wait(options, partial);
        let status = waited.as_ref().ok().copied().flatten();
        let running = self.child.as_ref().filter(|_| status.is_none()).map(Child::id);
        let has_missed_qemu = self.catcher.take().is_some_and(|of| of.has_missed_qemu(running));
        // If QEMU has refused to start, the build before it is not what was asked for.
        let has_refused: bool =
            self.machines.were_tried() && status.is_some_and(|of| !of.success());
        let programs: Option<Programs> = self.programs.filter(|_| !has_refused);
        let of_programs = programs.map(|all| all.finish(status, options, partial));
        let ended = self.child.as_mut().map(Child::end).transpose();
        let of_machines = self.machines.finish(partial);
        let mut outcome = match of_programs {
            Some(outcome) => {
                Outcome { failure: of_machines.failure.or(outcome.failure), ..outcome }
            }
            None => of_machines,
        };
        outcome.warnings.extend(has_missed_qemu.then_some(Warning::MissedMachine));
        // A QEMU that is killed has no time to say so.
        outcome.is_interrupted |= status.is_some_and(|status| status.code().is_none());
        Outcome { status, failure: waited.err().or(outcome.failure).or(ended.err()), ..outcome }
    }

    /// Until the command and its machines have ended, or else it is for us to end them.
    fn wait(&mut self, options: &Options<'_>, partial: &mut Partial) -> Result<Option<ExitStatus>> {
        let (started, mut drawn) = (Instant::now(), Instant::now());
        loop {
            let status = self.child.as_mut().map(Child::status).transpose()?.flatten();
            self.catch(options);
            let are_running = self.machines.are_running();
            if self.machines.have_just_begun() {
                self.programs = None;
                partial.start_over_for_machines();
            }
            let dumps = self.programs.as_mut().map(|programs| &mut programs.dumps);
            let samples = dumps.or(self.machines.dumps()).map_or(0, |dumps| dumps.follow(partial));
            if drawn.elapsed() >= REDRAW {
                options.progress.draw(samples);
                drawn = Instant::now();
            }

            let begun = self.machines.begun();
            let is_time_up =
                options.duration.is_some_and(|limit| begun.unwrap_or(started).elapsed() >= limit);
            // A program may go on after Ctrl-C. The recording of a machine does not.
            let is_asked = options.signals.must_end_command()
                || ((begun.is_some() || self.child.is_none()) && options.signals.asked_to_stop());
            let first = self.programs.as_ref().map(Programs::first);
            let has_ended =
                status.is_some() || (self.child.is_none() && !first.is_some_and(process::is_alive));
            if self.machines.have_failed() || (!are_running && self.machines.were_stopped()) {
                return Ok(None);
            } else if !are_running && (has_ended || is_time_up || is_asked) {
                return Ok(status);
            }
            let used: Duration = begun.unwrap_or(started).elapsed();
            let left = options.duration.map(|limit| limit.saturating_sub(used));
            let awaited: Option<u32> = match are_running {
                true => begun.and(self.child.as_ref().map(Child::id)),
                false => first,
            };
            match awaited.filter(|_| status.is_none()) {
                Some(awaited) => {
                    let pause = (started.elapsed() / 10).min(left.unwrap_or(Duration::MAX));
                    let sockets = self.catcher.iter().flat_map(Catcher::sockets);
                    process::wait_for_end(awaited, sockets, pause.clamp(POLL, LONGEST_POLL));
                }
                None => sleep(POLL),
            }
        }
    }

    fn catch(&mut self, options: &Options<'_>) {
        let Some((catcher, child)) = self.catcher.as_mut().zip(self.child.as_ref()) else { return };
        while let Some(launch) = catcher.next(!options.signals.asked_to_stop()) {
            self.machines.add(move |dump, options| launch.record(dump, options));
        }
        if catcher.look_for_missed(child.id()) {
            options.progress.note(&Warning::MissedMachine.to_string());
        }
    }
}
