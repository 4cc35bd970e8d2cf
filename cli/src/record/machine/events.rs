//! Learning who ended a QEMU that we started, from the events of a QMP monitor.
//!
//! To the stub, a guest that switches itself off looks just as Ctrl-A X or a closed window does.

use std::io::{Read, Write};

use socket2::Socket;

/// This many of the latest bytes are kept. All but the last few events are of our own stops.
const KEPT: usize = 4096;
/// The socket has room for the events of several times as many.
const STOPS_PER_READ: u64 = 16;

pub struct Events {
    socket: Socket,
    latest: Vec<u8>,
    stops: u64,
}

impl Events {
    /// `None` if QEMU has not been given the other end of `socket`.
    pub fn new(mut socket: Socket) -> Option<Self> {
        socket.write_all(br#"{"execute":"qmp_capabilities"}"#).ok()?;
        socket.set_nonblocking(true).ok()?;
        Some(Self { socket, latest: Vec::new(), stops: 0 })
    }

    /// Now and then takes in what has come, or QEMU would keep it.
    pub fn note_stop(&mut self) {
        self.stops += 1;
        if self.stops.is_multiple_of(STOPS_PER_READ) {
            self.read();
        }
    }

    fn read(&mut self) {
        self.latest.drain(..self.latest.len().saturating_sub(KEPT));
        // It fails when it would have to wait.
        let _ = self.socket.read_to_end(&mut self.latest);
    }

    /// For a QEMU that has exited. Some devices exit it on the spot, with no event.
    pub fn was_ended_by_guest(&mut self) -> bool {
        self.read();
        let text = String::from_utf8_lossy(&self.latest);
        let first = text.lines().find(|event| event.contains(r#""SHUTDOWN""#));
        first.is_none_or(|event| event.contains(r#""guest": true"#))
    }
}

/// A file for `-readconfig` that gives QEMU a monitor on `socket`, and the file's path. `None` if `qemu`,
/// which runs it with no options, cannot take one. An option for this would take its usual monitor away.
#[cfg(unix)]
pub fn configure(
    qemu: &mut std::process::Command,
    socket: &Socket,
) -> Option<(std::io::PipeReader, String)> {
    use std::os::fd::AsRawFd;
    memchr::memmem::find(&qemu.arg("-help").output().ok()?.stdout, b"\n-mon ")?;
    let ((file, mut writer), socket) = (std::io::pipe().ok()?, socket.as_raw_fd());
    let name = "\"events-for-tickprof\"";
    writeln!(writer, "[chardev {name}]\nbackend = \"socket\"\nfd = \"{socket}\"").ok()?;
    writeln!(writer, "[mon]\nchardev = {name}\nmode = \"control\"").ok()?;
    let path = format!("/dev/fd/{}", file.as_raw_fd());
    std::path::Path::new(&path).exists().then_some((file, path))
}
