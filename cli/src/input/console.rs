//! Passes a log through as it arrives, without its dump lines.

use std::io::{self, Write};

/// How a dump line starts; `0` stands for any digit.
const MARKER: &[u8] = b"@tp0.";

#[derive(Default)]
pub struct Console {
    /// What may turn out to be the start of a marker.
    held: Vec<u8>,
    state: State,
    /// Whether text has been passed since the last line end.
    line_is_open: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Passing,
    InDumpLine,
    /// Just after the first byte of a dump line's end, which was this.
    Ending(u8),
}

impl Console {
    /// Writes and flushes all of `bytes` that is known not to be a dump, a prompt included.
    pub fn feed(&mut self, bytes: &[u8], out: &mut dyn Write) -> io::Result<()> {
        let mut passed = Vec::new();
        for &byte in bytes {
            let is_line_end = matches!(byte, b'\r' | b'\n');
            match self.state {
                State::InDumpLine if !is_line_end => {}
                State::InDumpLine if !self.line_is_open => self.state = State::Ending(byte),
                State::Ending(first) if is_line_end && byte != first => self.state = State::Passing,
                _ => self.pass(byte, &mut passed),
            }
        }
        out.write_all(&passed)?;
        out.flush()
    }

    pub fn finish(self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.held)
    }

    fn pass(&mut self, byte: u8, passed: &mut Vec<u8>) {
        let fits = |at: usize| MARKER[at] == if byte.is_ascii_digit() { b'0' } else { byte };
        self.state = State::Passing;
        if !fits(self.held.len()) {
            self.line_is_open |= !self.held.is_empty();
            passed.append(&mut self.held);
        }
        if !fits(self.held.len()) {
            self.line_is_open = !matches!(byte, b'\r' | b'\n');
            return passed.push(byte);
        }
        self.held.push(byte);
        if self.held.len() == MARKER.len() {
            self.held.clear();
            self.state = State::InDumpLine;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_dump_lines_are_held_back_however_the_bytes_arrive() {
        let log = b"boot\r\n@tp1.abc.12\r\n@tp1.d.3\n\nme@tpx @@tp1.e\r\n$ @t";
        for size in 1..log.len() {
            let (mut console, mut out) = (Console::default(), Vec::new());
            log.chunks(size).for_each(|chunk| console.feed(chunk, &mut out).unwrap());
            assert!(out.ends_with(b"$ "));
            console.finish(&mut out).unwrap();
            assert_eq!(String::from_utf8(out).unwrap(), "boot\r\n\nme@tpx @\r\n$ @t");
        }
    }
}
