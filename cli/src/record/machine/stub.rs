//! Asking QEMU's debugger stub, so that nobody who uses the machine can notice.
//!
//! While a machine stands still, QEMU drops the keys that are pressed and takes a `stop` in its monitor
//! for done. But it serves one write to the end before it looks at anything else. So a stop, its
//! requests and its resume are one write, and if we die the machine runs.
//!
//! The user may pause the machine just before QEMU reads that write, which must then leave it paused.
//! Each packet is therefore [one of two](frame_either), by whether the machine stands or runs:
//!
//! | packet | it ran | it had been paused |
//! | --- | --- | --- |
//! | the first | stops it | resumes it |
//! | each request | is answered | stops and resumes it |
//! | the last | resumes it | stops it, and says so |
//!
//! In the second case no instruction runs, since the CPUs need a lock that QEMU holds meanwhile.

use std::rc::Rc;
use std::time::Duration;

use anyhow::anyhow;

use super::connection::{Connection, Fault, frame, frame_either};

/// How long an answer may take, and how long while QEMU works or waits for a core of the host.
const PATIENCE: Duration = Duration::from_secs(5);
const PATIENCE_IF_BUSY: Duration = Duration::from_secs(60);
/// `info mtree` of a large machine has some tens of kilobytes.
const LONGEST_OUTPUT: usize = 4 << 20;
/// More than a write has requests, and than a user can pause and continue while we ask.
const MOST_STOPS: usize = 1024;
const MONITOR: &str = "qRcmd,";
const ATTACH: &str = "vAttach;";
const RESUME: &str = "c";
const DETACH: &str = "D;1";
/// A request that says that the machine stands, and how its answer starts, as no other does.
const STANDS: (&str, &[u8]) = ("qC", b"QC");

/// What the machine did when we last heard of it.
#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    /// It waits for us to start it.
    Held,
    /// Stopped from QEMU's monitor, or by the guest's own shutdown.
    Paused,
    /// The guest waits for the result of a semihosting call.
    Calling,
    /// QEMU has exited in its ordinary way, with the status 0.
    Exited,
}

/// Dropping it leaves the machine running, unless somebody else has paused it.
pub struct Stub {
    connection: Connection,
    state: State,
    /// The answer to the last stop's [`Hold`] has not been read.
    is_owed: bool,
    /// The requests that detach the processes beside the first.
    detaches: Vec<String>,
    /// Whether a QEMU that is silent is worth waiting for.
    pub is_busy: Rc<dyn Fn() -> bool>,
}

/// The last request of a stop, which keeps QEMU waiting. It prints nothing.
pub struct Hold<'a> {
    pub request: &'a str,
    /// Sleeps until QEMU has got to it. Waking for each answer on the way would cost more than they do.
    pub await_start: &'a dyn Fn(),
}

pub type Answers = Vec<Vec<u8>>;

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
        let (state, is_busy) = (State::Held, Rc::new(|| false));
        let mut stub = Self { connection, state, is_owed: false, detaches: Vec::new(), is_busy };
        stub.exchange(&[], None, gives_up)?;
        Ok(stub)
    }

    /// Starts a machine that waits for us.
    pub fn resume(&mut self) -> Result<(), Fault> {
        if self.state == State::Held {
            self.send_either(RESUME, RESUME)?;
            self.state = State::Running;
        }
        Ok(())
    }

    /// As far as QEMU has said.
    pub fn is_running(&self) -> bool {
        self.state == State::Running
    }

    /// Leaves the machine for somebody else to start.
    pub fn note_pause(&mut self) {
        self.state = State::Paused;
    }

    /// Stops the machine, asks and resumes it. `None` says that somebody else has paused it.
    pub fn stop(
        &mut self,
        requests: &[String],
        hold: Option<Hold<'_>>,
    ) -> Result<Option<Answers>, Fault> {
        self.check()?;
        if self.state != State::Running && self.exchange(&[], None, &self.patience())?.is_some() {
            return Ok(None);
        }
        self.exchange(requests, hold, &self.patience())
    }

    /// Asks a machine that runs or stands, and leaves it so.
    pub fn ask(&mut self, requests: &[String]) -> Result<Answers, Fault> {
        let attempt = |_| self.exchange(requests, None, &self.patience()).transpose();
        (0..MOST_STOPS).find_map(attempt).unwrap_or(Err(Fault::nonsense("a request", STANDS.1)))
    }

    pub fn ask_one(&mut self, request: &str) -> Result<Vec<u8>, Fault> {
        Ok(self.ask(&[request.to_owned()])?.remove(0))
    }

    pub fn ask_monitor(&mut self, command: &str) -> Result<String, Fault> {
        Ok(String::from_utf8_lossy(&self.ask_one(&monitor(command))?).into_owned())
    }

    /// Whether there is such a `process`. Only the first is attached from the start.
    pub fn attach(&mut self, process: u32) -> Result<bool, Fault> {
        let requests = ["qSupported:multiprocess+".to_owned(), format!("{ATTACH}{process:x}")];
        let is_attached = self.ask(&requests)?[1].starts_with(b"T");
        self.detaches.extend(is_attached.then(|| format!("D;{process:x}")));
        Ok(is_attached)
    }

    /// Takes in what QEMU has said unasked.
    pub fn check(&mut self) -> Result<(), Fault> {
        self.end_hold()?;
        while let Some(packet) = self.connection.try_receive()? {
            if !self.is_stop(&packet)? {
                return Err(Fault::nonsense("no request", &packet));
            }
            self.note_pause();
        }
        Ok(())
    }

    /// Says whether to give up after a wait of this length.
    pub fn patience(&self) -> impl Fn(Duration) -> bool + use<> {
        let is_busy = Rc::clone(&self.is_busy);
        move |waited| waited >= PATIENCE && (waited >= PATIENCE_IF_BUSY || !is_busy())
    }

    /// For a QEMU that has gone. One that is paused does not say how it exits.
    pub fn may_have_been_quit(&mut self) -> bool {
        // If a write of ours has found it gone, its last words are unread.
        let _ = self.check();
        matches!(self.state, State::Exited | State::Paused)
    }

    /// Has QEMU exit, as its monitor's `quit` does.
    pub fn quit(mut self) {
        // If this fails, the caller ends it by a signal.
        let _ = self.send_either(&monitor("quit"), &monitor("quit"));
        self.drain(|_| false);
    }

    /// `None` if the machine was not in the state that we knew, so that nothing was asked.
    fn exchange(
        &mut self,
        requests: &[String],
        hold: Option<Hold<'_>>,
        gives_up: &dyn Fn(Duration) -> bool,
    ) -> Result<Option<Answers>, Fault> {
        self.end_hold()?;
        let (mut batch, is_running) = (Vec::new(), self.state == State::Running);
        // Unlike `c`, this resume has an answer.
        let resume = monitor("cont");
        match is_running {
            true => frame(&mut batch, RESUME),
            false => frame_either(&mut batch, STANDS.0, &resume),
        }
        let all = requests.iter().map(String::as_str).chain(hold.as_ref().map(|of| of.request));
        all.for_each(|request| frame_either(&mut batch, request, RESUME));
        if is_running {
            frame_either(&mut batch, RESUME, STANDS.0);
        }
        self.connection.send(&batch)?;
        hold.iter().for_each(|hold| (hold.await_start)());

        if !is_running && self.receive(&resume, gives_up)?.is_some() {
            self.state = State::Running;
            return Ok(None);
        }
        let answers = requests.iter().map(|request| self.receive(request, gives_up));
        let answers = answers.collect::<Result<Option<Answers>, Fault>>()?;
        if answers.is_none() {
            self.note_pause();
        }
        self.is_owed = hold.is_some() && answers.is_some();
        Ok(answers)
    }

    /// Whether QEMU still waits in the last stop's hold. It answers that before it resumes.
    #[cfg(target_os = "linux")]
    pub fn is_in_hold(&mut self) -> Result<bool, Fault> {
        Ok(self.is_owed && !self.connection.has_news()?)
    }

    /// Waits until QEMU has finished the last stop's hold.
    pub fn end_hold(&mut self) -> Result<(), Fault> {
        let answer =
            std::mem::take(&mut self.is_owed).then(|| self.receive(MONITOR, &self.patience()));
        match answer.transpose()?.flatten() {
            Some(text) if !text.is_empty() => Err(Fault::nonsense("a write to our pipe", &text)),
            _ => Ok(()),
        }
    }

    /// The answer to `request`, or `None` for the one that says that the machine stands.
    fn receive(
        &mut self,
        request: &str,
        gives_up: &dyn Fn(Duration) -> bool,
    ) -> Result<Option<Vec<u8>>, Fault> {
        let (mut output, mut stops, is_monitor) = (Vec::new(), 0, request.starts_with(MONITOR));
        loop {
            let packet = self.connection.receive(gives_up)?.ok_or_else(|| {
                anyhow!(
                    "the debugger stub does not answer; check that QEMU still runs, and that no \
                     other debugger is attached to it"
                )
            })?;
            match &packet[..] {
                [b'T', b'0', b'5', ..] if request.starts_with(ATTACH) => return Ok(Some(packet)),
                _ if self.is_stop(&packet)? && stops < MOST_STOPS => stops += 1,
                _ if packet.starts_with(STANDS.1) => return Ok(None),
                b"OK" if is_monitor => return Ok(Some(output)),
                [b'O', text @ ..] if is_monitor && output.len() < LONGEST_OUTPUT => {
                    let text = hex::decode(text).ok().filter(|text| !text.is_empty());
                    output.extend(text.ok_or_else(|| Fault::nonsense("text", &packet))?);
                }
                _ if is_monitor => return Err(Fault::nonsense("its monitor's answer", &packet)),
                _ => return Ok(Some(packet)),
            }
        }
    }

    /// Fails for the packets that end a recording.
    fn is_stop(&mut self, packet: &[u8]) -> Result<bool, Fault> {
        match packet {
            // A machine that has shut down cannot be resumed, so it answers as if we had stopped it.
            [b'T' | b'S', first, second, ..] if hex::decode([*first, *second]).is_ok() => {
                if [*first, *second] != *b"02" {
                    self.note_pause();
                }
                Ok(true)
            }
            [b'W', b'0', b'0', ..] => {
                self.state = State::Exited;
                Err(Fault::Ended)
            }
            [b'W' | b'X', _, _] | [b'W' | b'X', _, _, b';', ..] => Err(Fault::Ended),
            [b'F', b'a'..=b'z', ..] => {
                self.state = State::Calling;
                Err(Fault::Failed(anyhow!(
                    "QEMU hands the guest's semihosting calls to its debugger; start it with \
                     -semihosting-config target=native"
                )))
            }
            _ => Ok(false),
        }
    }

    fn send_either(&mut self, if_standing: &str, if_running: &str) -> Result<(), Fault> {
        let mut batch = Vec::new();
        frame_either(&mut batch, if_standing, if_running);
        self.connection.send(&batch)
    }

    /// Reads until QEMU hangs up, is silent, or sends the packet that `is_last`.
    fn drain(&mut self, is_last: fn(&[u8]) -> bool) {
        let gives_up = |waited| waited > Duration::from_secs(1);
        let packets = std::iter::from_fn(|| self.connection.receive(&gives_up).ok().flatten());
        packets.take(MOST_STOPS).any(|packet| is_last(&packet));
    }
}

impl Drop for Stub {
    /// QEMU can crash on a request that follows a detach, so that is the last.
    fn drop(&mut self) {
        let (_, others) = (self.end_hold(), std::mem::take(&mut self.detaches));
        // The last detach resumes the machine. Before the others are done, it would leave it stopped.
        if !others.is_empty() && self.ask(&others).is_err() {
            _ = self.resume();
            return;
        }
        let mut batch = Vec::new();
        match self.state {
            State::Held => frame_either(&mut batch, DETACH, DETACH),
            State::Running | State::Paused => frame_either(&mut batch, STANDS.0, DETACH),
            State::Exited => return,
            State::Calling => {
                // The call fails, which resumes the guest.
                frame_either(&mut batch, "F-1,5", RESUME);
                frame_either(&mut batch, DETACH, DETACH);
            }
        }
        // It is sent even to a stub that is silent, since that may come back to life.
        if self.connection.send(&batch).is_ok() {
            // Closing with answers unread could make QEMU drop the requests.
            self.drain(|packet| packet == b"OK" || packet.starts_with(STANDS.1));
        }
    }
}
