//! GDB's remote protocol as every stub speaks it: one request at a time, and each packet acknowledged.

use std::io::{Read, Write};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use socket2::Socket;

use crate::record::machine::connection::{Fault, WAIT_STEP, checksum, frame, is_readable};

const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_PACKET: usize = 1 << 17;
/// How often one packet is sent again, and how many that are no answer may come before one.
const MOST_REPEATS: usize = 8;
const MOST_PASSED: usize = 4096;
const INTERRUPT: u8 = 3;
pub const RESUME: &str = "c";

enum Heard {
    Ack,
    Packet(Vec<u8>),
}

pub struct Link {
    socket: Socket,
    received: Vec<u8>,
    /// The last request, for a stub that asks for it again.
    sent: Vec<u8>,
    repeats: usize,
    /// Whether we keep the target standing. A stub halts it when it is connected to.
    is_held: bool,
}

impl Link {
    pub fn new(socket: Socket) -> Result<Self, Fault> {
        socket.set_write_timeout(Some(PATIENCE))?;
        let mut link =
            Self { socket, received: Vec::new(), sent: Vec::new(), repeats: 0, is_held: true };
        // OpenOCD waits for this before it does anything.
        link.socket.write_all(b"+")?;
        Ok(link)
    }

    /// An empty answer says that the stub does not know the request.
    pub fn ask(&mut self, request: &str) -> Result<Vec<u8>, Fault> {
        self.send(request)?;
        self.wait_for(|heard| match heard {
            Heard::Packet(packet) if !is_stop(&packet) => Some(packet),
            _ => None,
        })
    }

    pub fn halt(&mut self) -> Result<(), Fault> {
        self.is_held = true;
        self.socket.write_all(&[INTERRUPT])?;
        self.wait_for(|heard| {
            matches!(heard, Heard::Packet(packet) if is_stop(&packet)).then_some(())
        })
    }

    pub fn resume(&mut self) -> Result<(), Fault> {
        self.send(RESUME)?;
        self.wait_for(|heard| matches!(heard, Heard::Ack).then_some(()))?;
        self.is_held = false;
        Ok(())
    }

    /// Leaves the target standing, for another connection to the same stub.
    pub fn hand_over(mut self) {
        self.is_held = false;
    }

    /// Takes in what the stub has said unasked. A target that halts by itself has ended.
    pub fn check(&mut self) -> Result<(), Fault> {
        self.read(Duration::ZERO)?;
        while let Some(heard) = self.take()? {
            match heard {
                Heard::Ack => {}
                Heard::Packet(packet) if is_stop(&packet) => return Err(Fault::Ended),
                Heard::Packet(packet) => return Err(Fault::nonsense("no request", &packet)),
            }
        }
        Ok(())
    }

    fn send(&mut self, request: &str) -> Result<(), Fault> {
        self.sent.clear();
        self.repeats = 0;
        frame(&mut self.sent, request);
        Ok(self.socket.write_all(&self.sent)?)
    }

    fn wait_for<T>(&mut self, accept: impl Fn(Heard) -> Option<T>) -> Result<T, Fault> {
        // Counted in steps, so that the time for which we were suspended is not held against it.
        let (mut waited, mut passed) = (Duration::ZERO, 0);
        while waited < PATIENCE && passed < MOST_PASSED {
            match self.take()?.map(&accept) {
                Some(Some(answer)) => return Ok(answer),
                Some(None) => passed += 1,
                None => {
                    let started = Instant::now();
                    self.read(WAIT_STEP)?;
                    waited += started.elapsed().min(WAIT_STEP);
                }
            }
        }
        Err(Fault::Failed(anyhow!(
            "the debugger stub does not answer; check that it still runs, and that no other \
             debugger is attached to it"
        )))
    }

    fn read(&mut self, patience: Duration) -> Result<(), Fault> {
        let mut buffer = [0; 8192];
        match is_readable(&self.socket, patience)
            .then(|| self.socket.read(&mut buffer))
            .transpose()?
        {
            Some(0) => return Err(Fault::Ended),
            length => self.received.extend_from_slice(&buffer[..length.unwrap_or(0)]),
        }
        Ok(())
    }

    /// The next thing that has come whole, past the stub's log and its notifications.
    fn take(&mut self) -> Result<Option<Heard>, Fault> {
        loop {
            let text = &self.received[..];
            let end = memchr::memchr(b'#', text).filter(|end| end + 3 <= text.len());
            let length = match (text.first(), end) {
                _ if self.repeats > MOST_REPEATS => {
                    return Err(Fault::nonsense("a packet with a checksum", text));
                }
                (Some(b'+' | b'-'), _) => 1,
                (Some(b'$' | b'%'), Some(end)) => end + 3,
                (None | Some(b'$' | b'%'), _) if text.len() < LONGEST_PACKET => return Ok(None),
                _ => return Err(Fault::nonsense("a packet", text)),
            };
            let again = match &Vec::from_iter(self.received.drain(..length))[..] {
                b"+" => return Ok(Some(Heard::Ack)),
                b"-" => &self.sent[..],
                [b'$', body @ .., b'#', high, low]
                    if hex::decode([*high, *low]) == Ok(vec![checksum(body)]) =>
                {
                    self.socket.write_all(b"+")?;
                    match expanded(body).ok_or_else(|| Fault::nonsense("a packet", body))? {
                        packet if packet.starts_with(b"O") && packet != b"OK" => continue,
                        packet if matches!(packet[..], [b'W' | b'X', _, _, ..]) => {
                            return Err(Fault::Ended);
                        }
                        packet => return Ok(Some(Heard::Packet(packet))),
                    }
                }
                [b'$', ..] => b"-",
                _ => continue,
            };
            self.repeats += 1;
            self.socket.write_all(again)?;
        }
    }
}

impl Drop for Link {
    /// Neither OpenOCD nor probe-rs resumes a target at a detach, so it is left running without one.
    fn drop(&mut self) {
        if self.is_held && self.send(RESUME).is_ok() {
            // Closing with its acknowledgement unread could make the stub drop the request.
            _ = self.read(WAIT_STEP);
        }
    }
}

fn is_stop(packet: &[u8]) -> bool {
    matches!(packet, [b'T' | b'S', high, low, ..] if hex::decode([*high, *low]).is_ok())
}

/// A `*` repeats the byte before it, as often as the byte after it is above 29.
fn expanded(body: &[u8]) -> Option<Vec<u8>> {
    let (mut packet, mut bytes) = (Vec::with_capacity(body.len()), body.iter().copied());
    while let Some(byte) = bytes.next() {
        match byte {
            b'*' => {
                let repeats = usize::from(bytes.next()?.checked_sub(29)?);
                packet.resize(packet.len() + repeats, *packet.last()?);
            }
            _ => packet.push(byte),
        }
    }
    Some(packet)
}
