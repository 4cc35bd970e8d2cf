//! The frame around records: marker, dump id, sequence number and checksum.

use core::fmt;

use super::digits::{ALPHABET, Digits};

/// The usual limit on a line, with its line end. Only a single record that is longer exceeds it.
pub(crate) const LINE_BYTES: usize = 400;

const OPENING: &[u8] = b"@tp1.";
const ID_DIGITS: u32 = 4;
const CHECKSUM_DIGITS: u32 = 5;
const CLOSING_BYTES: usize = 1 + CHECKSUM_DIGITS as usize + 1;
/// Ends a line in place of the checksum, to say that it is to be ignored and is no damage.
const WITHDRAWN: u8 = b'!';

pub(crate) type LineBuffer = heapless::Vec<u8, LINE_BYTES>;

/// CRC-32 as in zlib, four bits at a time to keep the table small.
fn checksum(so_far: u32, text: &[u8]) -> u32 {
    const TABLE: [u32; 16] = {
        let mut table = [0; 16];
        let mut step = 0;
        while step < 64 {
            let (nibble, first) = (step / 4, step % 4 == 0);
            let crc = if first { nibble as u32 } else { table[nibble] };
            table[nibble] = (crc >> 1) ^ (0xedb8_8320 * (crc & 1));
            step += 1;
        }
        table
    };
    let step = |crc: u32| (crc >> 4) ^ TABLE[crc as usize & 15];
    !text.iter().fold(!so_far, |crc, &byte| step(step(crc ^ u32::from(byte))))
}

/// What became of a record that was offered to a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Appended {
    Yes,
    NoRoom,
    /// Its source changed while it was being read.
    Stale,
}

/// Builds lines, and hands each to the writer in one piece so that other output cannot split it.
pub(crate) struct LineWriter<'a> {
    out: &'a mut dyn fmt::Write,
    text: &'a mut LineBuffer,
    limit: usize,
    /// Bytes of this line that have been handed over already, and their checksum.
    sent: usize,
    checksum: u32,
    records: usize,
    unlimited: bool,
    overflowed: bool,
    failed: bool,
}

impl<'a> LineWriter<'a> {
    pub(crate) fn new(out: &'a mut dyn fmt::Write, text: &'a mut LineBuffer) -> Self {
        Self {
            out,
            text,
            limit: 0,
            sent: 0,
            checksum: 0,
            records: 0,
            unlimited: false,
            overflowed: false,
            failed: false,
        }
    }

    /// Opens a line of at most `max_bytes`. With `may_exceed`, its first record always fits.
    pub(crate) fn begin(&mut self, id: u32, sequence: u64, max_bytes: usize, may_exceed: bool) {
        self.text.clear();
        (self.sent, self.checksum, self.records, self.failed) = (0, 0, 0, false);
        self.limit = max_bytes.min(LINE_BYTES).saturating_sub(CLOSING_BYTES);
        OPENING.iter().for_each(|&character| self.put(character));
        self.fixed(id, ID_DIGITS);
        self.unlimited = true;
        (self as &mut dyn Digits).number(sequence);
        self.unlimited = may_exceed;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.records == 0
    }

    /// Adds what `write` writes, whole or not at all. `write` returns whether that is still good.
    #[inline]
    pub(crate) fn append(&mut self, write: impl FnOnce(&mut dyn Digits) -> bool) -> Appended {
        let before = self.text.len();
        self.overflowed = false;
        let good = write(self);
        self.unlimited = false;
        if good && !self.overflowed {
            self.records += 1;
            if self.sent > 0 {
                self.limit = 0;
            }
            return Appended::Yes;
        }
        self.text.truncate(before);
        if good { Appended::NoRoom } else { Appended::Stale }
    }

    /// Closes the line, and returns how many bytes it took. An empty line is not written.
    pub(crate) fn end(&mut self) -> Result<usize, fmt::Error> {
        if !self.is_empty() {
            let checksum = checksum(self.checksum, self.text);
            self.put(b'.');
            self.fixed(checksum, CHECKSUM_DIGITS);
        } else if self.sent > 0 {
            self.text.clear();
            self.put(WITHDRAWN);
        } else {
            return Ok(0);
        }
        self.put(b'\n');
        self.send();
        if self.failed { Err(fmt::Error) } else { Ok(self.sent) }
    }

    #[inline(never)]
    fn put(&mut self, character: u8) {
        // `push` leaves room for the closing, so this cannot fail.
        let _ = self.text.push(character);
    }

    fn fixed(&mut self, value: u32, digits: u32) {
        for place in 0..digits {
            self.put(ALPHABET[(value >> (6 * place)) as usize & 63]);
        }
    }

    fn send(&mut self) {
        // SAFETY: `put` is given nothing but ASCII.
        let text = unsafe { core::str::from_utf8_unchecked(self.text) };
        self.failed = self.failed || self.out.write_str(text).is_err();
        self.sent = self.sent.saturating_add(text.len());
        self.text.clear();
    }
}

impl Digits for LineWriter<'_> {
    fn push(&mut self, digit: u8) {
        if self.text.len() >= self.limit {
            if !self.unlimited {
                self.overflowed = true;
                return;
            }
            if self.text.len() >= LINE_BYTES - CLOSING_BYTES {
                self.checksum = checksum(self.checksum, self.text);
                self.send();
            }
        }
        self.put(ALPHABET[usize::from(digit & 63)]);
    }
}

#[cfg(feature = "decode")]
pub use decoding::{Damage, Line, Lines, MARKER, lines};

#[cfg(feature = "decode")]
mod decoding {
    use core::ops::Range;

    use super::{CHECKSUM_DIGITS, ID_DIGITS, WITHDRAWN, checksum};
    use crate::format::VERSION;
    use crate::format::digits::{Input, value_of};

    /// What every line starts with, before its version and a full stop.
    pub const MARKER: &str = "@tp";

    /// A line whose checksum is right.
    #[derive(Clone, Copy, Debug)]
    pub struct Line<'a> {
        pub id: u32,
        pub sequence: u64,
        pub checksum: u32,
        pub(in crate::format) body: Input<'a>,
    }

    /// Why text that starts like a line is none.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub enum Damage {
        /// It was cut, changed, or mixed with other output.
        Broken,
        /// The writer took it back. Nothing was lost that the counts do not show.
        Withdrawn,
        /// It is whole, but of this later version.
        Newer(u32),
    }

    /// Finds the lines anywhere in `text`, each with the range that it occupies.
    pub fn lines(text: &[u8]) -> Lines<'_> {
        Lines { text, at: 0 }
    }

    #[derive(Clone, Debug)]
    pub struct Lines<'a> {
        text: &'a [u8],
        at: usize,
    }

    impl<'a> Lines<'a> {
        fn take_while(&mut self, accept: impl Fn(u8) -> bool, most: usize) -> &'a [u8] {
            let rest = &self.text[self.at..];
            let length = rest.iter().take(most).take_while(|&&byte| accept(byte)).count();
            self.at += length;
            &rest[..length]
        }

        fn take(&mut self, expected: &[u8]) -> bool {
            let found = self.text[self.at..].starts_with(expected);
            self.at += if found { expected.len() } else { 0 };
            found
        }

        fn version(&mut self) -> Option<u32> {
            let digits = self.take_while(|byte| byte.is_ascii_digit(), 3);
            let version = core::str::from_utf8(digits).ok()?.parse().ok()?;
            self.take(b".").then_some(version)
        }

        fn rest_of_line(&mut self, start: usize, version: u32) -> Result<Line<'a>, Damage> {
            let is_digit = |byte| value_of(byte).is_some();
            let mut body = Input(self.take_while(is_digit, usize::MAX));
            let actual = checksum(0, &self.text[start..self.at]) % (1 << (6 * CHECKSUM_DIGITS));
            if self.take(&[WITHDRAWN]) {
                return Err(Damage::Withdrawn);
            }
            if !self.take(b".") {
                return Err(Damage::Broken);
            }
            let stated =
                Input(self.take_while(is_digit, CHECKSUM_DIGITS as usize)).fixed(CHECKSUM_DIGITS);
            if stated != Ok(actual) || version == 0 {
                return Err(Damage::Broken);
            }
            if version > VERSION {
                return Err(Damage::Newer(version));
            }
            let id = body.fixed(ID_DIGITS).map_err(|_| Damage::Broken)?;
            let sequence = body.number().map_err(|_| Damage::Broken)?;
            Ok(Line { id, sequence, checksum: actual, body })
        }
    }

    impl<'a> Iterator for Lines<'a> {
        type Item = (Range<usize>, Result<Line<'a>, Damage>);

        fn next(&mut self) -> Option<Self::Item> {
            loop {
                let start = self.at + self.text[self.at..].iter().position(|&byte| byte == b'@')?;
                self.at = start + 1;
                if self.take(&MARKER.as_bytes()[1..])
                    && let Some(version) = self.version()
                {
                    let line = self.rest_of_line(start, version);
                    return Some((start..self.at, line));
                }
            }
        }
    }
}
