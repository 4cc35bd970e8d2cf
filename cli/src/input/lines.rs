//! Bytes to lines of printable ASCII, which is all that a dump is made of.
//!
//! Dropping every other byte removes line noise and byte-order marks, and reads UTF-16 of either
//! order, even where it was appended to a file in another encoding.

use anyhow::{Result, bail};

/// Printable characters in one line.
pub const LONGEST_LINE: usize = 64 << 20;

const ESCAPE: u8 = 0x1b;
const BLANK: [u8; 1024] = [0; 1024];

#[derive(Default)]
pub struct Lines {
    /// The start of a line whose end has not arrived. It may still hold escape sequences.
    partial: Vec<u8>,
    has_escapes: bool,
    /// A long run of zeros was seen: this is memory, where a stretch without line ends is no fault.
    is_memory: bool,
}

impl Lines {
    /// Calls `each` with every line that `bytes` completes, unless it is empty.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for block in bytes.chunks(BLANK.len()) {
            if block == BLANK {
                self.is_memory = true;
                self.end_line(&mut each)?;
                continue;
            }
            let mut start = 0;
            for end in memchr::memchr2_iter(b'\n', b'\r', block) {
                self.append(&block[start..end])?;
                self.end_line(&mut each)?;
                start = end + 1;
            }
            self.append(&block[start..])?;
        }
        Ok(())
    }

    /// Passes on the line so far, as at the end of the input.
    pub fn end_line(&mut self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if std::mem::take(&mut self.has_escapes) {
            self.partial = without_escapes(&self.partial);
        }
        if !self.partial.is_empty() {
            each(&self.partial)?;
        }
        self.partial.clear();
        Ok(())
    }

    pub fn is_memory(&self) -> bool {
        self.is_memory
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let is_printable = |byte: u8| byte.wrapping_sub(b' ') < 95;
        // Not `all`: without an early exit the compiler checks many bytes at a time.
        if bytes.iter().fold(true, |clean, &byte| clean & is_printable(byte)) {
            self.partial.extend_from_slice(bytes);
        } else {
            for &byte in bytes {
                self.has_escapes |= byte == ESCAPE;
                match byte {
                    b'\t' => self.partial.push(b' '),
                    _ if byte == ESCAPE || is_printable(byte) => self.partial.push(byte),
                    _ => {}
                }
            }
        }
        if self.partial.len() > LONGEST_LINE {
            if !self.is_memory {
                bail!(
                    "a line is longer than the limit of {} MiB, so this is no log: check the \
                     file, or cut that line out",
                    LONGEST_LINE >> 20
                );
            }
            self.partial.clear();
        }
        Ok(())
    }
}

/// Removes colour and cursor codes. A stray escape byte takes nothing else with it.
fn without_escapes(line: &[u8]) -> Vec<u8> {
    let mut pieces = line.split(|&byte| byte == ESCAPE);
    let mut plain = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        plain.extend_from_slice(match piece {
            [b'(', b'B', text @ ..] => text,
            [b'[', rest @ ..] => {
                let parameters = rest.iter().take_while(|byte| (b'0'..=b'?').contains(byte));
                match &rest[parameters.count()..] {
                    [last, text @ ..] if last.is_ascii_alphabetic() => text,
                    text => text,
                }
            }
            text => text,
        });
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(bytes: &[u8], piece: usize) -> Result<Vec<String>> {
        let (mut lines, mut found) = (Lines::default(), Vec::new());
        let mut keep = |line: &[u8]| {
            found.push(String::from_utf8(line.to_vec())?);
            Ok(())
        };
        bytes.chunks(piece).try_for_each(|chunk| lines.feed(chunk, &mut keep))?;
        lines.end_line(&mut keep)?;
        Ok(found)
    }

    #[test]
    fn lines_come_out_clean_however_the_bytes_arrive() {
        let bytes = b"\xef\xbb\xbfa\r\n\x1b[1;32mb\x1b(B\x1b[m\n\rc\0\xffd\r\x1b[@tp\n\x1b@t\tp";
        for piece in 1..bytes.len() {
            assert_eq!(split(bytes, piece).unwrap(), ["a", "b", "cd", "@tp", "@t p"]);
        }
    }

    #[test]
    fn an_endless_line_is_refused_unless_it_is_in_memory() {
        let mut lines = Lines { partial: vec![b'k'; LONGEST_LINE], ..Lines::default() };
        assert!(lines.feed(b"k", |_| Ok(())).unwrap_err().to_string().contains("64 MiB"));
        lines.is_memory = true;
        assert!(lines.feed(b"k", |_| Ok(())).is_ok());
    }
}
