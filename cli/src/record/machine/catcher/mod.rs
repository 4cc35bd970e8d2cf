//! Catching each QEMU that a command starts, to give it a stub.
//!
//! ```text
//! by name: a script at the front of PATH ───┐
//! by its path: the preloaded library ───────┴─▶ stand_in ─▶ QEMU, in the same process
//!                                                  └─ socket ─▶ Catcher, and then the stub
//! ```

mod scripts;
pub mod stand_in;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, iter};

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
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
/// A pause lasts this many times as long as looking through the processes took.
const PAUSE_PER_LOOK: u32 = 100;

pub struct Catcher {
    listener: UnixListener,
    events: UnixListener,
    has_found_qemu: bool,
    has_caught: bool,
    has_seen: bool,
    next_look: Instant,
}

impl Catcher {
    /// Prepares `command`. `folder` is one that only this user can enter.
    pub fn set(command: &mut Command, folder: &Path) -> Result<Option<Self>> {
        let stand_in = std::path::absolute(folder)?.join(stand_in::NAME);
        let listen = |name| {
            let listener = with_socket(&stand_in, name, UnixListener::bind)?;
            listener.set_nonblocking(true).map(|()| listener)
        };
        let (listener, events) = std::os::unix::fs::symlink(env::current_exe()?, &stand_in)
            .and_then(|()| Ok((listen(STUB)?, listen(EVENTS)?)))
            .context("cannot listen for QEMU in the temporary folder; check TMPDIR")?;
        command.env(VARIABLE, stand_in);
        let (path, scripts) = (env::var_os("PATH").unwrap_or_default(), scripts::install(folder)?);
        if let Some(scripts) = &scripts {
            command.env("PATH", [scripts.as_os_str(), &path].join(OsStr::new(":")));
        }
        let (has_found_qemu, next_look) = (scripts.is_some(), Instant::now() + SHORTEST_PAUSE);
        Ok(Some(Self {
            listener,
            events,
            has_found_qemu,
            has_caught: false,
            has_seen: false,
            next_look,
        }))
    }

    /// Whether any is on the `PATH`.
    pub fn has_found_qemu(&self) -> bool {
        self.has_found_qemu
    }

    /// A QEMU that is about to start, if there is one. Unless it `is_wanted`, it runs without us.
    pub fn next(&mut self, is_wanted: bool) -> Option<Launch> {
        let (stream, _) = self.listener.accept().ok()?;
        self.has_caught = true;
        is_wanted.then(|| receive(stream, &self.events).ok())?
    }

    /// Now and then, looks for a machine among the descendants of `command`.
    pub fn look_for_missed(&mut self, command: u32) {
        let started = Instant::now();
        if !self.has_caught && !self.has_seen && started >= self.next_look {
            let lines = process::family(command).into_iter().map(process::arguments);
            self.has_seen = lines.flat_map(|it| CommandLine::of(&it)).any(|it| it.has_machine());
            self.next_look = started + SHORTEST_PAUSE.max(started.elapsed() * PAUSE_PER_LOOK);
        }
    }

    /// Whether a machine ran and none was caught, as behind `sudo`.
    pub fn has_missed_qemu(&self) -> bool {
        self.has_seen && !self.has_caught
    }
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

/// The stand-in's side. It sends its folder and its words, and gets one byte if it is wanted. It then
/// connects for the monitor, and sends that byte back. Returns the sockets of the stub and the monitor.
fn announce(stand_in: &Path, words: &[OsString]) -> io::Result<[Socket; 2]> {
    let folder = env::current_dir()?.into_os_string();
    let message = Vec::from_iter(iter::once(&folder).chain(words).map(|word| word.as_bytes()));
    let (message, mut stream) =
        (message.join(&0), with_socket(stand_in, STUB, UnixStream::connect)?);
    stream.write_all(&[&(message.len() as u32).to_le_bytes(), &message[..]].concat())?;
    stream.read_exact(&mut [0])?;
    let monitor = with_socket(stand_in, EVENTS, UnixStream::connect)?;
    stream.write_all(b"+")?;
    Ok([stream.into(), monitor.into()])
}

fn receive(mut stream: UnixStream, events: &UnixListener) -> Result<Launch> {
    stream.set_nonblocking(false)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let (mut length, mut message) = ([0; 4], Vec::new());
    stream.read_exact(&mut length)?;
    (&stream).take(u32::from_le_bytes(length).into()).read_to_end(&mut message)?;
    let mut words = message.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).to_owned());
    let folder = words.next().unwrap_or_default().into();
    let line = CommandLine::of_qemu(words.collect()).context("it has no name")?;
    stream.write_all(b"+")?;
    stream.read_exact(&mut [0])?;
    Ok(Launch { socket: stream.into(), events: events.accept()?.0.into(), line, folder })
}
