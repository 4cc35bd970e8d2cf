//! Numbers and bytes as digits of a 64-character alphabet.

pub(super) static ALPHABET: [u8; 64] =
    *b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// A digit of a number holds five bits, and this one to say that more follow.
const MORE: u8 = 32;

/// Something that digits are written to.
pub(crate) trait Digits {
    /// Appends the low six bits of `digit`.
    fn push(&mut self, digit: u8);

    /// Called all along a record that can be of any length, so that a buffer can be emptied.
    fn between_pieces(&mut self) {}

    #[inline(never)]
    fn number(&mut self, value: u64) {
        write_number(value, |digit| self.push(digit));
    }
}

#[inline]
pub(super) fn write_number(mut value: u64, mut push: impl FnMut(u8)) {
    loop {
        // Or the compiler writes all thirteen rounds out.
        let rest = core::hint::black_box(value >> 5);
        push((value as u8 % MORE) | if rest == 0 { 0 } else { MORE });
        if rest == 0 {
            return;
        }
        value = rest;
    }
}

/// A number below 1024 in exactly two digits, for a length that is filled in afterwards.
pub(super) fn two_digits(value: usize) -> [u8; 2] {
    [(value as u8 % MORE) | MORE, (value >> 5) as u8 % MORE]
}

/// Writes `len` bytes, which `byte` gives by index.
#[inline]
pub(crate) fn write_bytes(
    len: usize,
    byte: impl Fn(usize) -> u8,
    out: &mut (impl Digits + ?Sized),
) {
    out.number(len as u64);
    let (mut next, mut pending, mut bits) = (0, 0_u32, 0_i32);
    while bits > 0 || next < len {
        if bits < 6 && next < len {
            pending |= u32::from(byte(next)).wrapping_shl(bits as u32);
            (next, bits) = (next + 1, bits + 8);
        }
        out.between_pieces();
        out.push(pending as u8);
        (pending, bits) = (pending >> 6, bits - 6);
    }
}

/// `value - reference`, as a number that is small if they are close either way.
#[inline]
pub(super) fn zigzag(value: u64, reference: u64) -> u64 {
    let difference = value.wrapping_sub(reference) as i64;
    ((difference << 1) ^ (difference >> 63)) as u64
}

/// Counts digits instead of keeping them.
pub(crate) struct Length(usize);

impl Length {
    pub(crate) fn of(write: &dyn Fn(&mut dyn Digits)) -> usize {
        let mut length = Self(0);
        write(&mut length);
        length.0
    }
}

impl Digits for Length {
    fn push(&mut self, _: u8) {
        self.0 = self.0.saturating_add(1);
    }
}

#[cfg(feature = "decode")]
pub use decoding::Malformed;
#[cfg(feature = "decode")]
pub(super) use decoding::{Input, NumberRun, leading_digits, unzigzag, value_of};

#[cfg(feature = "decode")]
mod decoding {
    use alloc::vec::Vec;

    use super::{ALPHABET, MORE};

    /// The checksum of a line is right, but its records break the format.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Malformed;

    const NO_DIGIT: u8 = u8::MAX;
    static VALUES: [u8; 256] = {
        let mut values = [NO_DIGIT; 256];
        let mut digit = 0;
        while digit < ALPHABET.len() {
            values[ALPHABET[digit] as usize] = digit as u8;
            digit += 1;
        }
        values
    };

    #[inline]
    pub(crate) fn value_of(character: u8) -> Option<u8> {
        Some(VALUES[usize::from(character)]).filter(|&value| value != NO_DIGIT)
    }

    /// How many digits `text` starts with.
    pub(crate) fn leading_digits(text: &[u8]) -> usize {
        let is_digit = |c: u8| c.is_ascii_alphanumeric() | (c == b'-') | (c == b'_');
        // Not `all`: without an early exit the compiler checks many bytes at a time.
        let are_digits = |block: &&[u8; 16]| block.iter().fold(true, |all, &c| all & is_digit(c));
        let whole = 16 * text.as_chunks().0.iter().take_while(are_digits).count();
        whole + text[whole..].iter().take_while(|&&c| is_digit(c)).count()
    }

    /// Reads a number from the values of its digits.
    #[inline]
    fn read_number(mut next: impl FnMut() -> Result<u8, Malformed>) -> Result<u64, Malformed> {
        let mut value = 0;
        for place in 0..u64::BITS.div_ceil(5) {
            let (digit, shift) = (next()?, 5 * place);
            value |= u64::from(digit & !MORE) << shift;
            if digit & MORE == 0 {
                let fits = value >> shift == u64::from(digit);
                return if fits { Ok(value) } else { Err(Malformed) };
            }
        }
        Err(Malformed)
    }

    /// Digits that are all of numbers, as those of samples are. It reads eight at a time, since a
    /// branch on each digit would mostly be guessed wrong.
    pub(crate) struct NumberRun<'a> {
        /// Those of the digits that are left, and then `PADDING`.
        values: &'a [u8],
    }

    /// A number that does not end.
    const PADDING: [u8; 8] = [MORE; 8];

    impl<'a> NumberRun<'a> {
        /// `input` is part of a line, so it holds only digits.
        #[inline]
        pub(crate) fn new(input: Input<'_>, values: &'a mut Vec<u8>) -> Self {
            // Unlike a table, this lets the compiler do many at a time.
            let value = |&character: &u8| match character {
                b'a'.. => character - b'a' + 26,
                b'_' => 63,
                b'A'.. => character - b'A',
                b'0'.. => character - b'0' + 52,
                _ => 62,
            };
            values.clear();
            values.extend(input.0.iter().map(value));
            values.extend(PADDING);
            Self { values }
        }

        #[inline]
        pub(crate) fn is_empty(&self) -> bool {
            self.values.len() == PADDING.len()
        }

        #[inline(always)]
        pub(crate) fn number(&mut self) -> Result<u64, Malformed> {
            let word = u64::from_le_bytes(*self.values.first_chunk().ok_or(Malformed)?);
            let ends = !word & u64::from_le_bytes([MORE; 8]);
            if ends == 0 {
                let (number, rest): (u64, &[u8]) = long_number(self.values)?;
                self.values = rest;
                return Ok(number);
            }
            self.values = &self.values[ends.trailing_zeros() as usize / 8 + 1..];
            // Join the five bits of neighbouring bytes, then the tens, then the twenties.
            let fives = word & (ends ^ (ends - 1));
            let tens = (fives & 0x001f_001f_001f_001f) | (fives & 0x1f00_1f00_1f00_1f00) >> 3;
            let twenties = (tens & 0x0000_03ff_0000_03ff) | (tens & 0x03ff_0000_03ff_0000) >> 6;
            Ok((twenties & 0xf_ffff) | (twenties >> 32) << 20)
        }

        #[inline(always)]
        pub(crate) fn difference(&mut self, reference: u64) -> Result<u64, Malformed> {
            Ok(unzigzag(self.number()?, reference))
        }
    }

    /// With the values that follow it.
    fn long_number(mut values: &[u8]) -> Result<(u64, &[u8]), Malformed> {
        let number: u64 = read_number(|| values.split_off_first().copied().ok_or(Malformed))?;
        Ok((number, values))
    }

    #[inline]
    pub(crate) fn unzigzag(code: u64, reference: u64) -> u64 {
        reference.wrapping_add((code >> 1) ^ (code & 1).wrapping_neg())
    }

    /// The characters that are still to be read.
    #[derive(Clone, Copy, Debug)]
    pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

    impl Input<'_> {
        pub(crate) fn is_empty(&self) -> bool {
            self.0.is_empty()
        }

        fn digit(&mut self) -> Result<u8, Malformed> {
            self.0.split_off_first().and_then(|&character| value_of(character)).ok_or(Malformed)
        }

        /// Reads a number that is always `digits` long.
        pub(crate) fn fixed(&mut self, digits: u32) -> Result<u32, Malformed> {
            (0..digits).try_fold(0, |sum, place| Ok(sum | u32::from(self.digit()?) << (6 * place)))
        }

        pub(crate) fn number(&mut self) -> Result<u64, Malformed> {
            read_number(|| self.digit())
        }

        /// Reads how many things follow, each of which takes at least a digit.
        pub(crate) fn count(&mut self) -> Result<usize, Malformed> {
            let count = usize::try_from(self.number()?).map_err(|_| Malformed)?;
            if count <= self.0.len() { Ok(count) } else { Err(Malformed) }
        }

        pub(crate) fn bytes(&mut self) -> Result<Vec<u8>, Malformed> {
            let (mut pending, mut bits) = (0_u32, 0);
            let bytes = (0..self.count()?).map(|_| {
                while bits < 8 {
                    pending |= u32::from(self.digit()?) << bits;
                    bits += 6;
                }
                let byte = pending as u8;
                pending >>= 8;
                bits -= 8;
                Ok(byte)
            });
            bytes.collect()
        }
    }
}
