//! What must be done even if this process is killed.
//!
//! A guard is this command, started under another name and in a process group of its own. It reads
//! its order from a pipe, and carries it out when the pipe closes. Dropping it calls that off.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use socket2::Socket;

use super::{native, process};

pub const NAME: &str = "record-guard";
/// The duties. The order is a process id, a path, or what to send. A zero shows that it is whole.
const END: &str = "end";
const REMOVE: &str = "remove";
const SEND: &str = "send";

pub struct Guard(Child);

impl Guard {
    /// Ends the process that `command` starts, and its descendants.
    pub fn of_command(command: &mut Command) -> Result<Self> {
        let guard = Self::start(END, Stdio::null())?;
        let pipe = guard.0.stdin.as_ref().map_or(-1, AsRawFd::as_raw_fd);
        // SAFETY: the hook allocates nothing and only makes system calls, which is allowed between
        // `fork` and `exec`. It gives the order itself, so that the command never runs unguarded.
        unsafe {
            command.pre_exec(move || {
                let mut order = io::Cursor::new([0; 16]);
                write!(order, "{}\0", std::process::id())?;
                libc::write(pipe, order.get_ref().as_ptr().cast(), order.position() as usize);
                Ok(())
            })
        };
        Ok(guard)
    }

    /// Removes `folder`, and all that is in it.
    pub fn of_folder(folder: &Path) -> Result<Self> {
        let folder = std::path::absolute(folder)?;
        Self::start(REMOVE, Stdio::null())?.with_order(folder.as_os_str().as_bytes())
    }

    /// Sends `bytes` to `socket`, which stays connected until the guard is dropped.
    pub fn of_socket(socket: &Socket, bytes: &[u8]) -> Result<Self> {
        Self::start(SEND, OwnedFd::from(socket.try_clone()?).into())?.with_order(bytes)
    }

    fn start(duty: &str, output: Stdio) -> Result<Self> {
        let mut command = Command::new(native::own_executable()?);
        command.arg0(NAME).arg(duty).env_clear().current_dir("/").process_group(0);
        let started = command.stdin(Stdio::piped()).stdout(output).stderr(Stdio::null()).spawn();
        started.map(Self).context("cannot start the process that cleans up after a kill")
    }

    fn with_order(self, order: &[u8]) -> Result<Self> {
        self.0.stdin.as_ref().context("it has no pipe")?.write_all(&[order, b"\0"].concat())?;
        Ok(self)
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

/// The guard's own side.
pub fn serve(duty: &OsStr) -> Result<()> {
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;
    let Some(order) = input.strip_suffix(b"\0") else { return Ok(()) };
    match duty.to_str() {
        Some(END) => process::end_family(str::from_utf8(order)?.parse()?, || {}),
        // A process may add a dump in the moment before it finds the recording closed.
        Some(REMOVE) => _ = (0..3).find(|_| fs::remove_dir_all(OsStr::from_bytes(order)).is_ok()),
        _ => {
            let mut socket = Socket::from(io::stdout().as_fd().try_clone_to_owned()?);
            socket.set_nonblocking(false)?;
            socket.write_all(order)?;
            // Closing with answers unread could make the other end drop what was sent.
            socket.set_read_timeout(Some(Duration::from_secs(1)))?;
            io::copy(&mut socket, &mut io::sink())?;
        }
    }
    Ok(())
}
