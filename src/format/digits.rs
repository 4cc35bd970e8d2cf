//! Numbers and bytes as digits of a 64-character alphabet.

pub(super) const ALPHABET: &[u8; 64] =
    b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

/// A digit of a number holds five bits, and this one to say that more follow.
const MORE: u8 = 32;

/// Something that digits are written to.
pub(crate) trait Digits {
    /// Appends the low six bits of `digit`.
    fn push(&mut self, digit: u8);
}

impl dyn Digits + '_ {
    #[inline(never)]
    pub(crate) fn number(&mut self, mut value: u64) {
        while value >= u64::from(MORE) {
            self.push(value as u8 | MORE);
            value >>= 5;
        }
        self.push(value as u8);
    }

    /// Appends `value - reference`, in few digits if they are close either way.
    pub(crate) fn difference(&mut self, value: u64, reference: u64) {
        self.number(zigzag(value, reference));
    }

    #[inline(never)]
    pub(crate) fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        let (mut pending, mut bits) = (0_u32, 0);
        for &byte in bytes {
            pending |= u32::from(byte) << bits;
            bits += 8;
            while bits >= 6 {
                self.push(pending as u8);
                pending >>= 6;
                bits -= 6;
            }
        }
        if bits > 0 {
            self.push(pending as u8);
        }
    }
}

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
                    return Ok(value);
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
