//! Numbers and bytes as digits of a 64-character alphabet.

pub(super) const ALPHABET: &[u8; 64] =
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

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

#[inline(always)]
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
#[inline(always)]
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
#[inline(always)]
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
pub(super) use decoding::{Input, unzigzag, value_of};

#[cfg(feature = "decode")]
mod decoding {
    use alloc::vec::Vec;

    use super::{ALPHABET, MORE};

    /// The checksum of a line is right, but its records break the format.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Malformed;

    const VALUES: [Option<u8>; 256] = {
        let mut values = [None; 256];
        let mut digit = 0;
        while digit < ALPHABET.len() {
            values[ALPHABET[digit] as usize] = Some(digit as u8);
            digit += 1;
        }
        values
    };

    pub(crate) fn value_of(character: u8) -> Option<u8> {
        VALUES[usize::from(character)]
    }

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
            let mut value = 0;
            for shift in (0..u64::BITS).step_by(5) {
                let digit = self.digit()?;
                value |= u64::from(digit & !MORE) << shift;
                if digit & MORE == 0 {
                    let fits = value >> shift == u64::from(digit);
                    return if fits { Ok(value) } else { Err(Malformed) };
                }
            }
            Err(Malformed)
        }

        pub(crate) fn difference(&mut self, reference: u64) -> Result<u64, Malformed> {
            Ok(unzigzag(self.number()?, reference))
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
