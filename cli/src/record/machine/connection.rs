//! Packets of GDB's remote protocol, over a socket.
//!
//! QEMU takes the start of a request for the acknowledgement of its last packet, and serves all
//! requests that arrive together before it does anything else. So they are sent in batches.

use std::io::{ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::AsFd;
use socket2::Socket;

/// QEMU's packets have at most 4,096 bytes.
const LONGEST_PACKET: usize = 1 << 16;
/// How often a long wait asks whether it should go on.
pub const WAIT_STEP: Duration = Duration::from_millis(100);

/// Why the machine could not be asked.
#[derive(Debug)]
pub enum Fault {
    /// The emulator has exited.
    Ended,
    /// The machine went on before the stop had read it. Only that sample is lost.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    CutShort,
    Failed(anyhow::Error),
}

impl Fault {
    pub fn nonsense(what: &str, text: &[u8]) -> Self {
        let start = text[..text.len().min(40)].escape_ascii();
        Self::Failed(anyhow!(
            "the debugger stub sent \"{start}\" for {what}; check that it is that of a \
             qemu-system-*, version 7.2 or later, or of a debug probe"
        ))
    }
}

impl From<anyhow::Error> for Fault {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

impl From<std::io::Error> for Fault {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset | ErrorKind::ConnectionAborted => {
                Self::Ended
            }
            _ => Self::Failed(anyhow!(error).context("cannot talk to the debugger stub")),
        }
    }
}

pub struct Connection {
    socket: Socket,
    received: Vec<u8>,
}

/// Adds `request` to a batch.
pub fn frame(batch: &mut Vec<u8>, request: &str) {
    let mut sum = [0; 2];
    hex::encode_to_slice([checksum(request.as_bytes())], &mut sum).expect("it has two digits");
    [b"$", request.as_bytes(), b"#", &sum].iter().for_each(|part| batch.extend_from_slice(part));
}

/// Adds a packet that is one request to a machine that stands, and another to one that runs.
///
/// The first byte stops a machine that runs, and is used up by that. QEMU then skips to the second `$`.
/// For one that stands, all is one packet, and QEMU reads its request up to the zero. Two bytes after
/// that give both the same checksum.
pub fn frame_either(batch: &mut Vec<u8>, if_standing: &str, if_running: &str) {
    let lacking = checksum(if_standing.as_bytes()).wrapping_add(b'$').wrapping_neg();
    // The protocol's own characters are all below 0x80.
    let pad = if lacking < 0x80 { [0x80, lacking + 0x80] } else { [0, lacking] };
    [b"$", if_standing.as_bytes(), b"\0", &pad].iter().for_each(|of| batch.extend_from_slice(of));
    frame(batch, if_running);
}

/// Waits until a read would not, for at most `patience`. A signal ends the wait.
pub fn is_readable(source: &impl AsFd, patience: Duration) -> bool {
    let patience = Timespec::try_from(patience).ok();
    poll(&mut [PollFd::new(source, PollFlags::IN)], patience.as_ref()).is_ok_and(|ready| ready > 0)
}

pub fn checksum(body: &[u8]) -> u8 {
    body.iter().fold(0, |sum, &byte| sum.wrapping_add(byte))
}

impl Connection {
    pub fn new(socket: Socket) -> std::io::Result<Self> {
        socket.set_write_timeout(Some(Duration::from_secs(5)))?;
        Ok(Self { socket, received: Vec::new() })
    }

    pub fn send(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        // Windows leaves a socket in no defined state when one of its calls has timed out.
        Ok(self
            .socket
            .write_all(bytes)
            .inspect_err(|_| _ = self.socket.shutdown(Shutdown::Write))?)
    }

    /// The next packet, or `None` if none has come when `gives_up`, which is told the time waited.
    pub fn receive(
        &mut self,
        gives_up: &dyn Fn(Duration) -> bool,
    ) -> Result<Option<Vec<u8>>, Fault> {
        // Counted in steps, so that the time for which we were suspended is not held against it.
        let (mut waited, mut is_over) = (Duration::ZERO, false);
        loop {
            if let Some(packet) = self.take_packet()? {
                return Ok(Some(packet));
            }
            if is_over {
                return Ok(None);
            }
            // The answer may come while this decides, so one more read follows.
            is_over = gives_up(waited);
            let started = Instant::now();
            self.read(WAIT_STEP)?;
            waited += started.elapsed().min(WAIT_STEP);
        }
    }

    /// The next packet, if it is there already.
    pub fn try_receive(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        if let Some(packet) = self.take_packet()? {
            return Ok(Some(packet));
        }
        self.read(Duration::ZERO)?;
        self.take_packet()
    }

    /// Whether any of a packet has come.
    #[cfg(target_os = "linux")]
    pub fn has_news(&mut self) -> Result<bool, Fault> {
        self.read(Duration::ZERO)?;
        Ok(self.received.contains(&b'$'))
    }

    fn read(&mut self, patience: Duration) -> Result<(), Fault> {
        if !is_readable(&self.socket, patience) {
            return Ok(());
        }
        let mut buffer = [0; 8192];
        match self.socket.read(&mut buffer)? {
            0 => return Err(Fault::Ended),
            length => self.received.extend_from_slice(&buffer[..length]),
        }
        Ok(())
    }

    fn take_packet(&mut self) -> Result<Option<Vec<u8>>, Fault> {
        let acknowledgements = self.received.iter().take_while(|&&byte| byte == b'+').count();
        self.received.drain(..acknowledgements);
        let text = &self.received[..];
        let end = memchr::memchr(b'#', text).filter(|end| end + 3 <= text.len());
        let is_too_long = end.unwrap_or(text.len()) > LONGEST_PACKET;
        if text.first().is_some_and(|&first| first != b'$') || is_too_long {
            return Err(Fault::nonsense("a packet", text));
        }
        let Some(end) = end else { return Ok(None) };
        let packet = text[1..end].to_vec();
        if hex::decode(&text[end + 1..end + 3]) != Ok(vec![checksum(&packet)]) {
            return Err(Fault::nonsense("a packet with a checksum", text));
        }
        self.received.drain(..end + 3);
        Ok(Some(packet))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_for_either_state_is_sound_from_both_of_its_starts() {
        // These have every checksum.
        for standing in (1..=256).map(|length| "a".repeat(length)) {
            let mut packet = Vec::new();
            frame_either(&mut packet, &standing, "c");
            let body = packet.strip_suffix(b"#63").unwrap().strip_prefix(b"$").unwrap();
            let padding =
                body.strip_prefix(standing.as_bytes()).unwrap().strip_suffix(b"$c").unwrap();
            assert_eq!((checksum(body), padding[0]), (0x63, 0));
            assert!(padding.iter().all(|byte| !b"$#}*+-\x03".contains(byte)));
        }
    }
}
