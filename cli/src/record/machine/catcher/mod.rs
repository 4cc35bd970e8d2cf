//! Catching each QEMU that a command starts, to give it a stub.
//!
//! ```text
//! by name: a script at the front of PATH ───┐
//! by its path: the preloaded library ───────┴─▶ stand_in ─▶ QEMU, in the same process
//!                                                  └─ socket ─▶ Catcher, and then the stub
//! ```

mod scripts;
pub mod stand_in;
mod sudo;

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use socket2::Socket;

use super::{CommandLine, Launch};
use crate::record::system::process;

/// Has the path of the stand-in, which is a link to this command. The sockets lie beside it.
const VARIABLE: &str = "TICKPROF_QEMU";
/// Their names. The second is for the monitor of a QEMU that has been accepted on the first.
const STUB: &str = "socket";
const EVENTS: &str = "events";
/// For a stand-in to say what it was asked to run.
const PATIENCE: Duration = Duration::from_secs(5);
/// A machine's line shows in a wrapper such as `timeout`, and in its stand-in, before that connects.
const TIME_TO_CONNECT: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// A pause lasts this many times as long as looking through the processes took.
const PAUSE_PER_LOOK: u32 = 100;

pub struct Catcher {
    listener: UnixListener,
    events: UnixListener,
    stand_in: PathBuf,
    /// Those behind `sudo`, which may still ask for a password.
    awaited: Vec<(UnixListener, CommandLine, PathBuf)>,
    has_found_qemu: bool,
    has_caught: bool,
    has_seen: bool,
    has_told: bool,
    next_look: Instant,
    /// The command's processes, and the system's newest when they were listed.
    family: (Vec<u32>, Option<u32>),
}

impl Catcher {
    /// Prepares `command`. `folder` is one that only this user can enter.
    pub fn set(command: &mut Command, folder: &Path) -> Result<Option<Self>> {
        let stand_in = std::path::absolute(folder)?.join(stand_in::NAME);
        let (listener, events) = std::os::unix::fs::symlink(env::current_exe()?, &stand_in)
            .and_then(|()| Ok((listen(&stand_in, STUB)?, listen(&stand_in, EVENTS)?)))
            .context("cannot listen for QEMU in the temporary folder; check TMPDIR")?;
        command.env(VARIABLE, &stand_in);
        let (path, scripts) = (env::var_os("PATH").unwrap_or_default(), scripts::install(folder)?);
        if let Some(scripts) = &scripts {
            command.env("PATH", [scripts.as_os_str(), &path].join(OsStr::new(":")));
        }
        let (has_found_qemu, next_look) = (scripts.is_some(), Instant::now() + SHORTEST_PAUSE);
        Ok(Some(Self {
            listener,
            events,
            stand_in,
            awaited: Vec::new(),
            has_found_qemu,
            has_caught: false,
            has_seen: false,
            has_told: false,
            next_look,
            family: (Vec::new(), None),
        }))
    }

    /// Whether any is on the `PATH`.
    pub fn has_found_qemu(&self) -> bool {
        self.has_found_qemu
    }

    /// One of these can be read when a QEMU is about to start.
    pub fn sockets(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.awaited.iter().map(|awaited| &awaited.0).chain([&self.listener]).map(AsFd::as_fd)
    }

    /// A QEMU that is about to start, if there is one. Unless it `is_wanted`, it runs without us.
    pub fn next(&mut self, is_wanted: bool) -> Option<Launch> {
        let connected = |(at, (listener, ..)): (usize, &(UnixListener, _, _))| {
            Some((at, listener.accept().ok()?.0))
        };
        if let Some((at, stream)) = self.awaited.iter().enumerate().find_map(connected) {
            let (_, line, folder) = self.awaited.remove(at);
            stream.set_nonblocking(false).ok()?;
            return Some(Launch { socket: stream.into(), events: None, line, folder });
        }
        let (stream, _) = self.listener.accept().ok()?;
        self.has_caught = true;
        is_wanted.then(|| self.receive(stream).ok())??
    }

    /// `None` for a QEMU that will connect by itself.
    fn receive(&mut self, mut stream: UnixStream) -> Result<Option<Launch>> {
        stream.set_nonblocking(false)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        let (mut length, mut message) = ([0; 4], Vec::new());
        stream.read_exact(&mut length)?;
        (&stream).take(u32::from_le_bytes(length).into()).read_to_end(&mut message)?;
        let mut words = message.split(|&byte| byte == 0).map(|of| OsStr::from_bytes(of).to_owned());
        let (socket, folder) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
        let (words, folder) = (Vec::from_iter(words), PathBuf::from(folder));
        let line = CommandLine::of(&words).or_else(|| CommandLine::of_qemu(words));
        let line = line.context("it has no name")?;
        if !socket.is_empty() {
            self.awaited.push((listen(&self.stand_in, &socket.to_string_lossy())?, line, folder));
            stream.write_all(b"+")?;
            return Ok(None);
        }
        stream.write_all(b"+")?;
        stream.read_exact(&mut [0])?;
        let events = Some(self.events.accept()?.0.into());
        Ok(Some(Launch { socket: stream.into(), events, line, folder }))
    }

    /// Now and then, looks for a machine among the descendants of `command`. True once, if it finds one.
    pub fn look_for_missed(&mut self, command: u32) -> bool {
        let started = Instant::now();
        if self.has_caught || self.has_told || started < self.next_look {
            return false;
        }
        if self.has_seen {
            self.has_told = true;
        } else {
            let newest: Option<u32> = process::newest();
            if newest.is_none() || newest != self.family.1 {
                self.family = (process::family(command), newest);
            }
            self.has_seen = has_machine(&self.family.0);
            let pause = SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_LOOK);
            self.next_look = started + if self.has_seen { TIME_TO_CONNECT } else { pause };
        }
        self.has_told
    }

    /// Whether a machine ran and none was caught, as in a `sudo make`. A command that is still
    /// `running` gets a last look, since a busy host makes the others rare.
    pub fn has_missed_qemu(&self, running: Option<u32>) -> bool {
        !self.has_caught
            && (self.has_seen || running.is_some_and(|id| has_machine(&process::family(id))))
    }
}

fn has_machine(processes: &[u32]) -> bool {
    let lines = processes.iter().copied().map(process::arguments);
    lines.flat_map(|it| CommandLine::of(&it)).any(|it| it.has_machine())
}

/// Calls `act` with a path of the socket. On Linux it is short enough for an address, wherever that is.
fn with_socket<T>(stand_in: &Path, name: &str, act: fn(PathBuf) -> io::Result<T>) -> io::Result<T> {
    let socket = stand_in.with_file_name(name);
    if !cfg!(target_os = "linux") {
        return act(socket);
    }
    let folder = File::open(socket.with_file_name("."))?;
    act(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()).into())
}

fn listen(stand_in: &Path, name: &str) -> io::Result<UnixListener> {
    let listener = with_socket(stand_in, name, UnixListener::bind)?;
    listener.set_nonblocking(true).map(|()| listener)
}

/// The stand-in's side. It sends the name of the `socket` that QEMU will connect to, if any, its folder
/// and QEMU's `words`, and gets one byte if it is wanted.
fn tell(stand_in: &Path, socket: &str, words: &[OsString]) -> io::Result<UnixStream> {
    let head = [socket.into(), env::current_dir()?.into_os_string()];
    let message = Vec::from_iter(head.iter().chain(words).map(|word| word.as_bytes()));
    let (message, mut stream) =
        (message.join(&0), with_socket(stand_in, STUB, UnixStream::connect)?);
    stream.write_all(&[&(message.len() as u32).to_le_bytes(), &message[..]].concat())?;
    stream.read_exact(&mut [0])?;
    Ok(stream)
}

/// For a QEMU that inherits its sockets: those of the stub and of the monitor. A byte says that the
/// second has been connected.
fn announce(stand_in: &Path, words: &[OsString]) -> io::Result<[Socket; 2]> {
    let mut stream = tell(stand_in, "", words)?;
    let monitor = with_socket(stand_in, EVENTS, UnixStream::connect)?;
    stream.write_all(b"+")?;
    Ok([stream.into(), monitor.into()])
}
