//! Stopping a machine, asking about it and resuming it.
//!
//! Every stop has its resume: dropping a [`Stub`] leaves the machine running, unless somebody else
//! has paused it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::connection::{Connection, Fault, frame};

const PATIENCE: Duration = Duration::from_secs(5);
/// `info mtree` of a large machine has some tens of kilobytes.
const LONGEST_OUTPUT: usize = 4 << 20;
/// Of the stops that resume by themselves, one in this many is timed.
const TIMED_EVERY: u32 = 16;
const LONGEST_NAP: Duration = Duration::from_micros(400);
const INTERRUPT: u8 = 3;
const MONITOR: &str = "qRcmd,";

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    /// Stopped by us.
    Held,
    /// Stopped from QEMU's monitor, or by the guest's own shutdown.
    Paused,
}

/// What follows the requests of a stop.
#[derive(Clone, Copy, PartialEq)]
pub enum AfterStop {
    Hold,
    /// In the same batch, so that QEMU does nothing else while the machine stands still.
    Resume,
}

pub struct Stub {
    connection: Connection,
    state: State,
    /// How long the last stop that was timed took, and how many have been slept through since.
    usual_stop: Duration,
    naps: u32,
    held_since: Option<Instant>,
    /// For how long our stops have kept the machine still, since this was last taken.
    pub stood_still: Duration,
}

/// The request that runs `command` in QEMU's monitor. Its answer is what that prints.
pub fn monitor(command: &str) -> String {
    format!("{MONITOR}{}", hex::encode(command))
}

impl Stub {
    /// Waits for the first answer, unless `gives_up`. QEMU stops the machine when it is connected to.
    pub fn open(
        connection: Connection,
        gives_up: &dyn Fn(Duration) -> bool,
    ) -> Result<Self, Fault> {
        let (usual_stop, naps, held_since, stood_still) = Default::default();
        let mut stub =
            Self { connection, state: State::Held, usual_stop, naps, held_since, stood_still };
        let request = ["qSupported".to_owned()];
        stub.send(&[INTERRUPT], &request, AfterStop::Hold)?;
        let (answers, _) = stub.answers(&request, gives_up)?;
        if memchr::memmem::find(&answers[0], b"qXfer:features:read+").is_none() {
            return Err(Fault::nonsense("its features", &answers[0]));
        }
        // Addresses are checked against the machine's RAM, so it is those that must be read.
        match &stub.ask_one("Qqemu.PhyMemMode:1")?[..] {
            b"OK" => Ok(stub),
            other => Err(Fault::nonsense("reading physical memory", other)),
        }
    }

    /// Stops the machine and asks. `None` says that somebody else has paused it.
    pub fn stop(
        &mut self,
        requests: &[String],
        then: AfterStop,
    ) -> Result<Option<Vec<Vec<u8>>>, Fault> {
        self.check()?;
        // Only a stop tells that a paused machine has been started again.
        let then = if self.state == State::Paused { AfterStop::Hold } else { then };
        let started = Instant::now();
        self.send(&[INTERRUPT], requests, then)?;
        self.state = if then == AfterStop::Hold { State::Held } else { State::Running };
        // Waking us for each answer would make the stop a fifth longer.
        let is_napping = then == AfterStop::Resume && !self.naps.is_multiple_of(TIMED_EVERY);
        self.naps = self.naps.wrapping_add(u32::from(then == AfterStop::Resume));
        if is_napping {
            sleep(self.usual_stop.min(LONGEST_NAP));
        }
        let (answers, has_stopped) = self.answers(requests, &is_too_long)?;
        if then == AfterStop::Resume && !is_napping {
            self.usual_stop = started.elapsed();
        }
        match then {
            AfterStop::Resume => self.stood_still += self.usual_stop,
            AfterStop::Hold => self.held_since = Some(started),
        }
        if !has_stopped && then == AfterStop::Hold {
            self.note_pause()?;
        }
        Ok(has_stopped.then_some(answers))
    }

    /// Asks more of a machine that is held.
    pub fn ask(&mut self, requests: &[String]) -> Result<Vec<Vec<u8>>, Fault> {
        if self.state != State::Held {
            return Err(Fault::Resumed);
        }
        self.send(&[], requests, AfterStop::Hold)?;
        Ok(self.answers(requests, &is_too_long)?.0)
    }

    pub fn ask_one(&mut self, request: &str) -> Result<Vec<u8>, Fault> {
        Ok(self.ask(&[request.to_owned()])?.remove(0))
    }

    pub fn ask_monitor(&mut self, command: &str) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&self.ask_one(&monitor(command))?).into_owned())
    }

    pub fn resume(&mut self) -> Result<(), Fault> {
        if self.state == State::Held {
            self.stood_still += self.held_since.take().map_or(Duration::ZERO, |at| at.elapsed());
            self.send(&[], &[], AfterStop::Resume)?;
            self.state = State::Running;
        }
        Ok(())
    }

    /// Leaves the machine for somebody else to start.
    pub fn note_pause(&mut self) -> Result<(), Fault> {
        self.state = State::Paused;
        // Until its last packet is acknowledged, QEMU ignores an interrupt.
        self.connection.send(b"+")
    }

    /// Takes in what QEMU has said unasked.
    pub fn check(&mut self) -> Result<(), Fault> {
        while let Some(packet) = self.connection.try_receive()? {
            if !self.is_stop(&packet)? {
                return Err(Fault::nonsense("no request", &packet));
            }
            self.note_pause()?;
        }
        Ok(())
    }

    /// Has QEMU exit, as its monitor's `quit` does.
    pub fn quit(mut self) {
        // If this fails, the caller ends it by a signal.
        let _ = self.send(&[INTERRUPT], &[monitor("quit")], AfterStop::Hold);
        let gives_up = |waited| waited > Duration::from_secs(1);
        for _ in 0..8 {
            let Ok(Some(_)) = self.connection.receive(&gives_up) else { break };
        }
    }

    fn send(&mut self, lead: &[u8], requests: &[String], then: AfterStop) -> Result<(), Fault> {
        let mut batch = lead.to_vec();
        requests.iter().for_each(|request| frame(&mut batch, request));
        if then == AfterStop::Resume {
            frame(&mut batch, "c");
        }
        self.connection.send(&batch)
    }

    /// Also says whether the machine was reported to have stopped, and for no reason but a pause.
    fn answers(
        &mut self,
        requests: &[String],
        gives_up: &dyn Fn(Duration) -> bool,
    ) -> Result<(Vec<Vec<u8>>, bool), Fault> {
        let (mut answers, mut output, mut stops) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(request) = requests.get(answers.len()) {
            let packet = self.connection.receive(gives_up)?.ok_or_else(|| {
                anyhow!(
                    "the debugger stub does not answer; check that QEMU still runs, and that no \
                     other debugger is attached to it"
                )
            })?;
            let is_monitor = request.starts_with(MONITOR);
            match &packet[..] {
                _ if self.is_stop(&packet)? && stops.len() < 4 => stops.push(packet),
                b"OK" if is_monitor => answers.push(std::mem::take(&mut output)),
                [b'O', text @ ..] if is_monitor && output.len() < LONGEST_OUTPUT => {
                    let text = hex::decode(text).ok().filter(|text| !text.is_empty());
                    output.extend(text.ok_or_else(|| Fault::nonsense("text", &packet))?);
                }
                _ if is_monitor => return Err(Fault::nonsense("its monitor's answer", &packet)),
                _ => answers.push(packet),
            }
        }
        let is_pause = |stop: &Vec<u8>| stop[1..].starts_with(b"02");
        Ok((answers, !stops.is_empty() && stops.iter().all(is_pause)))
    }

    /// Fails for the packets that end a recording.
    fn is_stop(&mut self, packet: &[u8]) -> Result<bool, Fault> {
        match packet {
            [b'T' | b'S', first, second, ..] => Ok(hex::decode([*first, *second]).is_ok()),
            [b'W' | b'X', _, _] | [b'W' | b'X', _, _, b';', ..] => Err(Fault::Ended),
            [b'F', b'a'..=b'z', ..] => {
                // The guest waits for the call's result, and runs on once it has one.
                self.send(&[], &["F-1,5".to_owned()], AfterStop::Hold)?;
                self.state = State::Running;
                Err(Fault::Failed(anyhow!(
                    "QEMU hands the guest's semihosting calls to its debugger; start it with \
                     -semihosting-config target=native"
                )))
            }
            _ => Ok(false),
        }
    }
}

fn is_too_long(waited: Duration) -> bool {
    waited >= PATIENCE
}

impl Drop for Stub {
    fn drop(&mut self) {
        // These are sent even to a stub that is silent, since it may come back to life. If it has
        // gone, there is nothing to resume.
        let _ = self.check();
        let mut requests = vec!["Qqemu.PhyMemMode:0".to_owned()];
        if self.state == State::Paused {
            let gives_up = |waited| waited > Duration::from_secs(1);
            let sent = self.send(&[INTERRUPT], &requests, AfterStop::Hold);
            let Ok((_, true)) = sent.and_then(|()| self.answers(&requests, &gives_up)) else {
                return;
            };
        }
        requests.push("D;1".to_owned());
        // The `+` lets the interrupt be seen, and does no more than stop the machine otherwise.
        if self.send(&[b'+', INTERRUPT], &requests, AfterStop::Hold).is_ok() {
            // Closing with answers unread could make QEMU drop the requests.
            let _ = self.answers(&requests, &|waited| waited > Duration::from_secs(1));
        }
    }
}
