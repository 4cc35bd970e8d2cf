//! The frame around records: marker, dump id, sequence number and checksum.

use core::fmt;
use core::hint::black_box;

use super::digits::{ALPHABET, Digits, two_digits, write_number};
use crate::footprint::{IS_MICROCONTROLLER, not_unrolled};
use crate::word::Word;

/// The usual limit on a line, with its line end. Only a single record that is longer exceeds it.
pub(crate) const LINE_BYTES: usize = if IS_MICROCONTROLLER { 304 } else { 400 };

const OPENING: &[u8] = b"@tp1.";
const ID_DIGITS: u32 = 4;
const CHECKSUM_DIGITS: u32 = 5;
const CLOSING_BYTES: usize = 1 + CHECKSUM_DIGITS as usize + 1;
/// Ends a line in place of the checksum, to say that it is to be ignored and is no damage.
const WITHDRAWN: u8 = b'!';

/// Holds a line and what is written between two pieces of a record, or a line of counts.
const BUFFER_BYTES: usize = if IS_MICROCONTROLLER { 336 } else { 512 };

/// CRC-32 as in zlib, four bits at a time and not unrolled, to keep it small.
#[inline(never)]
fn checksum(so_far: u32, text: &[u8]) -> u32 {
    const fn shift(crc: u32) -> u32 {
        (crc >> 1) ^ (0xedb8_8320 * (crc & 1))
    }
    const TABLE: [u32; 16] = {
        let (mut table, mut index) = ([0; 16], 0);
        while index < table.len() {
            table[index] = shift(shift(shift(shift(index as u32))));
            index += 1;
        }
        table
    };
    let step = |crc: u32| (crc >> 4) ^ TABLE[crc as usize & 15];
    !text.iter().fold(!so_far, |crc, &byte| step(step(black_box(crc) ^ u32::from(byte))))
}

/// What became of a record that was offered to a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Appended {
    Yes,
    NoRoom,
    /// Its source changed while it was being read.
    Stale,
}

/// Where lines go. A `dyn fmt::Write` would bring all of `core::fmt` into the image.
pub(crate) trait Output {
    fn write(&mut self, text: &str) -> fmt::Result;
}

impl<W: fmt::Write + ?Sized> Output for &mut W {
    fn write(&mut self, text: &str) -> fmt::Result {
        self.write_str(text)
    }
}

/// The line that is being built.
pub(crate) struct LineBuffer {
    text: heapless::Vec<u8, BUFFER_BYTES>,
    /// How much of the text has been accepted, and how much may be.
    accepted: usize,
    limit: usize,
    /// Bytes of this line that have been handed over already, and their checksum.
    sent: usize,
    checksum: u32,
    has_records: bool,
    may_exceed: bool,
    failed: bool,
}

impl LineBuffer {
    pub(crate) const fn new() -> Self {
        Self {
            text: heapless::Vec::new(),
            accepted: 0,
            limit: 0,
            sent: 0,
            checksum: 0,
            has_records: false,
            may_exceed: false,
            failed: false,
        }
    }

    /// What does not fit is far past the limit, so its record will not be accepted.
    #[inline(never)]
    fn put(&mut self, character: u8) {
        let _ = self.text.push(character);
    }

    /// The same without a call, except where flash is scarcer than stack.
    #[inline(always)]
    fn put_in_leaf(&mut self, character: u8) {
        if IS_MICROCONTROLLER { self.put(character) } else { _ = self.text.push(character) }
    }

    #[inline(never)]
    fn fixed(&mut self, mut value: u32, digits: u32) {
        for _ in not_unrolled(digits as usize) {
            self.put_in_leaf(character(value as u8));
            value >>= 6;
        }
    }

    /// Without `core::fmt`, which would double the size of a C library.
    #[inline(never)]
    fn decimal(&mut self, mut value: usize) {
        // Four bits for each digit, the first one lowest, and then a bit that marks their end.
        let mut digits = 1_u64;
        loop {
            (digits, value) = (digits << 4 | (value % 10) as u64, value / 10);
            if value == 0 {
                break;
            }
        }
        while black_box(digits) > 1 {
            self.put(b'0' + (digits as u8 & 15));
            digits >>= 4;
        }
    }
}

#[inline]
fn character(digit: u8) -> u8 {
    ALPHABET[usize::from(digit & 63)]
}

/// Builds lines, and hands each to the output in one piece so that other output cannot split it.
pub(crate) struct LineWriter<'a> {
    pub(crate) out: &'a mut dyn Output,
    pub(crate) buffer: &'a mut LineBuffer,
}

impl LineWriter<'_> {
    /// Opens a line of at most `max_bytes`. With `may_exceed`, its first record always fits.
    #[inline]
    pub(crate) fn begin(&mut self, id: u32, sequence: u64, max_bytes: usize, may_exceed: bool) {
        let line = &mut *self.buffer;
        line.text.clear();
        (line.accepted, line.sent, line.checksum) = (0, 0, 0);
        (line.has_records, line.may_exceed, line.failed) = (false, may_exceed, false);
        line.limit = max_bytes.min(LINE_BYTES).saturating_sub(CLOSING_BYTES);
        // Byte by byte, since a copy would bring `memcpy` into some images.
        black_box(OPENING).iter().for_each(|&character| line.put(character));
        line.fixed(id, ID_DIGITS);
        self.number(sequence);
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        !self.buffer.has_records
    }

    /// Shorter to call than [`Digits::number`], where words have 32 bits.
    #[inline(never)]
    pub(crate) fn count(&mut self, count: usize) {
        self.number(count as u64);
    }

    #[inline(always)]
    pub(crate) fn word(&mut self, word: &Word) {
        self.count(word.get());
    }

    /// Writes a record that is known to be short in one pass, and its length afterwards.
    #[inline]
    pub(crate) fn short_record(&mut self, kind: u8, fields: impl FnOnce(&mut Self)) {
        let start = self.begin_short_record(kind);
        fields(self);
        self.end_short_record(start);
    }

    #[inline(never)]
    fn begin_short_record(&mut self, kind: u8) -> usize {
        self.buffer.fixed(kind.into(), 3);
        self.buffer.text.len()
    }

    #[inline(never)]
    fn end_short_record(&mut self, start: usize) {
        let length = two_digits(self.buffer.text.len().wrapping_sub(start));
        if let Some([.., low, high]) = self.buffer.text.get_mut(..start) {
            (*low, *high) = (character(length[0]), character(length[1]));
        }
    }

    /// Keeps all that was written since the last call, or none of it: if it is no longer `good`,
    /// or does not fit. After that, the line must be ended.
    #[inline(never)]
    pub(crate) fn accept(&mut self, good: bool) -> Appended {
        let line = &mut *self.buffer;
        if !good {
            return Appended::Stale;
        }
        if line.text.len() > line.limit && !line.may_exceed {
            return Appended::NoRoom;
        }
        (line.accepted, line.has_records, line.may_exceed) = (line.text.len(), true, false);
        Appended::Yes
    }

    /// Closes the line, and returns how many bytes it took. An empty line is not written.
    #[inline]
    pub(crate) fn end(&mut self) -> Result<usize, fmt::Error> {
        let line = &mut *self.buffer;
        line.text.truncate(line.accepted.min(BUFFER_BYTES - CLOSING_BYTES));
        if line.has_records {
            let checksum = checksum(line.checksum, &line.text);
            line.put(b'.');
            line.fixed(checksum, CHECKSUM_DIGITS);
        } else if line.sent > 0 {
            line.put(WITHDRAWN);
        } else {
            return Ok(0);
        }
        line.put(b'\n');
        self.send();
        if self.buffer.failed { Err(fmt::Error) } else { Ok(self.buffer.sent) }
    }

    /// Writes a line for people, which is no part of the dump. Returns how many bytes it took.
    #[inline]
    pub(crate) fn write_advice(&mut self, samples: usize) -> usize {
        const ADVICE: &[u8] = b"tickprof: # samples; run: tickprof report LOG --elf KERNEL\n";
        self.buffer.sent = 0;
        for &character in black_box(ADVICE) {
            match character {
                b'#' => self.buffer.decimal(samples),
                _ => self.buffer.put(character),
            }
        }
        self.send();
        self.buffer.sent
    }

    #[inline(never)]
    fn send(&mut self) {
        let line = &mut *self.buffer;
        line.sent = line.sent.wrapping_add(line.text.len());
        // SAFETY: nothing but ASCII is ever put in the text.
        let text = unsafe { core::str::from_utf8_unchecked(&line.text) };
        line.failed = line.failed || self.out.write(text).is_err();
        line.text.clear();
    }
}

impl Digits for LineWriter<'_> {
    #[inline]
    fn push(&mut self, digit: u8) {
        self.buffer.put(character(digit));
    }

    /// Calls nothing, since it is the deepest frame of a dump.
    #[inline(never)]
    fn number(&mut self, value: u64) {
        write_number(value, |digit| self.buffer.put_in_leaf(character(digit)));
    }

    #[inline(never)]
    fn between_pieces(&mut self) {
        let line = &mut *self.buffer;
        if line.text.len() >= LINE_BYTES && line.may_exceed {
            (line.checksum, line.limit) = (checksum(line.checksum, &line.text), 0);
            self.send();
        }
    }
}

#[cfg(feature = "decode")]
pub use decoding::{Damage, Line, Lines, MARKER, lines};

#[cfg(feature = "decode")]
mod decoding {
    use alloc::string::String;
    use core::ops::Range;

    use super::*;
    use crate::format::VERSION;
    use crate::format::digits::{Input, leading_digits, value_of};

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

    impl Line<'_> {
        /// The same line of a dump with another id, with its line feed.
        pub fn with_id(&self, id: u32) -> String {
            let (mut text, mut buffer) = (String::new(), LineBuffer::new());
            let mut line = LineWriter { out: &mut &mut text, buffer: &mut buffer };
            line.begin(id, self.sequence, LINE_BYTES, true);
            for digit in self.body.0.iter().filter_map(|&character| value_of(character)) {
                line.between_pieces();
                line.push(digit);
            }
            line.accept(true);
            line.end().expect("a string accepts all text");
            text
        }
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
            let rest = &self.text[self.at..];
            let mut body = Input(&rest[..leading_digits(rest)]);
            self.at += body.0.len();
            let actual = crc32fast::hash(&self.text[start..self.at]) % (1 << (6 * CHECKSUM_DIGITS));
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
