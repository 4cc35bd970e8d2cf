//! Getting a socket to QEMU's debugger stub.

use std::io::{self, ErrorKind, IsTerminal};
use std::net::TcpStream;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use socket2::{Domain, SockAddr, Socket, Type};

use super::{CommandLine, Launch};
use crate::record::Options;
use crate::record::child::Child;

/// How long a stub is waited for, where nobody is at a terminal to give up.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
enum Address<'a> {
    Tcp(&'a str, u16),
    Unix(&'a Path),
}

impl<'a> Address<'a> {
    /// As GDB takes it, or as QEMU's `-gdb` does.
    fn parse(text: &'a str) -> Result<Self> {
        let without_options = |rest: &'a str| rest.split(',').next().unwrap_or(rest);
        if let Some(path) = text.strip_prefix("unix:") {
            return Ok(Self::Unix(Path::new(without_options(path))));
        }
        let tcp = text.strip_prefix("tcp:").map_or(text, without_options);
        let (host, port) = tcp.rsplit_once(':').unwrap_or(("", tcp));
        match port.parse() {
            Ok(port) if host.is_empty() => Ok(Self::Tcp("localhost", port)),
            Ok(port) if !host.contains('/') => Ok(Self::Tcp(host.trim_matches(['[', ']']), port)),
            _ if text.contains('/') || (!text.contains(':') && !text.is_empty()) => {
                Ok(Self::Unix(Path::new(text)))
            }
            _ => bail!("--gdb takes HOST:PORT, a port or the path of a socket, and not `{text}`"),
        }
    }

    fn connect(&self) -> io::Result<Socket> {
        match *self {
            Self::Tcp(host, port) => {
                let stream = TcpStream::connect((host, port))?;
                stream.set_nodelay(true)?;
                Ok(stream.into())
            }
            Self::Unix(path) => {
                let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
                socket.connect(&SockAddr::unix(path)?)?;
                Ok(socket)
            }
        }
    }
}

/// Waits for a stub that is not there yet, since its QEMU may still have a kernel to build.
pub fn connect(text: &str, options: &Options<'_>) -> Result<Socket> {
    let (address, started, mut has_waited) = (Address::parse(text)?, Instant::now(), false);
    let may_come = |error: &io::Error| {
        matches!(error.kind(), ErrorKind::ConnectionRefused | ErrorKind::NotFound)
            && (started.elapsed() < PATIENCE || io::stderr().is_terminal())
            && !options.signals.asked_to_stop()
    };
    let advice = "start QEMU with -s for port 1234, or with -gdb";
    loop {
        match address.connect() {
            Err(error) if may_come(&error) => {}
            end => return end.with_context(|| format!("no debugger stub is at {text}; {advice}")),
        }
        if !std::mem::replace(&mut has_waited, true) {
            options.progress.note(&format!("waiting for a debugger stub at {text}; {advice}"));
        }
        sleep(Duration::from_millis(20));
    }
}

/// Starts QEMU on sockets that have no name, so that nobody else can reach them.
#[cfg(unix)]
pub fn spawn(line: CommandLine, options: &Options<'_>) -> Result<(Child, Launch)> {
    let mut qemu = std::process::Command::new(&line.start()[0]);
    qemu.args(&line.start()[1..]);
    let line = super::counting::equip::equip(line, qemu, options.folder)?;
    let pair = || Socket::pair(Domain::UNIX, Type::STREAM, None);
    let ((socket, stub), (events, monitor)) = (pair()?, pair()?);
    let program = || std::process::Command::new(&line.start()[0]);
    let child = Child::spawn(&mut command(&line, &program, stub, monitor), options.signals)?;
    Ok((child, Launch { socket, events: Some(events), line, folder: Default::default() }))
}

/// Runs `line` with a `stub`, and a `monitor` if it can have one. `program` gives its first word.
#[cfg(unix)]
pub fn command(
    line: &CommandLine,
    program: &dyn Fn() -> std::process::Command,
    stub: Socket,
    monitor: Socket,
) -> std::process::Command {
    use std::os::fd::{AsRawFd, OwnedFd};
    use std::os::unix::process::CommandExt;

    use rustix::io::{FdFlags, fcntl_setfd};
    let (start, words, mut command) =
        (line.start(), line.with_stub(&format!("fd={}", stub.as_raw_fd())), program());
    let mut inherited = vec![OwnedFd::from(stub)];
    command.args(&start[1..]);
    if let Some((file, path)) = super::events::configure(program().args(&start[1..]), &monitor) {
        command.args(["-readconfig", &path]);
        inherited.extend([monitor.into(), file.into()]);
    }
    let inherit =
        move || Ok(inherited.iter().try_for_each(|of| fcntl_setfd(of, FdFlags::empty()))?);
    // SAFETY: the hook only makes system calls, which is allowed between `fork` and `exec`. No other
    // child may inherit the sockets, or they would stay open when QEMU has gone.
    unsafe { command.args(&words[start.len()..]).pre_exec(inherit) };
    command
}

#[cfg(not(unix))]
pub fn spawn(_: CommandLine, _: &Options<'_>) -> Result<(Child, Launch)> {
    bail!(
        "on this system QEMU cannot be given a private socket; start it yourself with -S -gdb \
         tcp:127.0.0.1:1234, and attach with `tickprof record --gdb 1234 --elf KERNEL`"
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_taken_as_gdb_and_qemu_write_it() {
        for text in ["1234", ":1234", "localhost:1234", "tcp::1234", "tcp:localhost:1234,server=on"]
        {
            assert_eq!(Address::parse(text).unwrap(), Address::Tcp("localhost", 1234));
        }
        assert_eq!(Address::parse("[::1]:9").unwrap(), Address::Tcp("::1", 9));
        for text in ["unix:a/b:1,server=on", "a/b:1"] {
            assert_eq!(Address::parse(text).unwrap(), Address::Unix(Path::new("a/b:1")));
        }
        for text in ["", "localhost:", "localhost:70000"] {
            assert!(Address::parse(text).is_err(), "{text}");
        }
    }
}
