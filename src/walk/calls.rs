//! Whether an address follows a call, from the few bytes before it.

use core::ops::Range;

use crate::format::{Architecture, MAX_CODE_BYTES};

/// Code that can be read.
#[derive(Clone, Copy, Debug)]
pub(crate) struct CodeRange {
    /// A multiple of four.
    pub(super) start: usize,
    /// The first address that has room for a call before it, and how many there are from there on.
    pub(super) first: usize,
    pub(super) len: usize,
    /// What is added to an address to read it, where the code is another machine's.
    #[cfg(feature = "decode")]
    pub(super) bias: usize,
}

impl CodeRange {
    /// # Safety
    /// All of `range` can be read, without side effects.
    #[inline(always)]
    pub(crate) const unsafe fn new(range: Range<usize>, architecture: Architecture) -> Self {
        let longest_call = match architecture {
            Architecture::X86_64 | Architecture::I386 => 7,
            // The Thumb bit is set in a return address.
            _ => 5,
        };
        // Rust may not read at address zero, and a Cortex-M has vectors there.
        let first = if range.start == 0 { 64 } else { range.start.saturating_add(longest_call) };
        let len = range.end.saturating_add(1).saturating_sub(first);
        let most = MAX_CODE_BYTES - 64;
        Self {
            start: range.start & !3,
            first,
            len: if len < most { len } else { most },
            #[cfg(feature = "decode")]
            bias: 0,
        }
    }

    #[inline(always)]
    pub(super) fn holds(&self, address: usize) -> bool {
        address.wrapping_sub(self.first) < self.len
    }

    /// # Safety
    /// The value lies in the range, and is aligned.
    #[inline(always)]
    unsafe fn read<T>(&self, address: usize) -> T {
        #[cfg(feature = "decode")]
        let address = address.wrapping_add(self.bias);
        // SAFETY: it is in the range that the constructor was promised.
        unsafe { core::ptr::with_exposed_provenance::<T>(address).read_volatile() }
    }

    /// Bytes that only look like a call pass too. The command decodes the whole function.
    #[inline(always)]
    pub(super) fn follows_call(&self, address: usize, architecture: Architecture) -> bool {
        if !self.holds(address) {
            return false;
        }
        // SAFETY: `holds` leaves room for the longest call before `address`.
        let byte = |back: usize| unsafe { self.read::<u8>(address.wrapping_sub(back)) };
        // SAFETY: likewise, and the address is rounded down.
        let half = |back: usize| unsafe { self.read::<u16>((address & !1).wrapping_sub(back)) };
        // SAFETY: likewise, and only an aligned address is read.
        let word = || address.is_multiple_of(4).then(|| unsafe { self.read::<u32>(address - 4) });
        let is_thumb_call = || {
            let last = half(2);
            (last >> 14 == 3 && half(4) >> 11 == 0x1e) || last & 0xff83 == 0x4780
        };
        match architecture {
            Architecture::X86_64 | Architecture::I386 => {
                let is_indirect = |length| byte(length) == 0xff && byte(length - 1) & 0x38 == 0x10;
                byte(5) == 0xe8 || (2..8).any(is_indirect)
            }
            // `bl`, and `blr` with or without a signature.
            Architecture::Aarch64 => {
                word().is_some_and(|it| it >> 26 == 0x25 || it & 0xfeff_f000 == 0xd63f_0000)
            }
            // `jal` and `jalr` that link; `c.jalr`; `c.jal`.
            Architecture::Riscv64 | Architecture::Riscv32 => {
                let (long, short) = (half(4), half(2));
                address.is_multiple_of(2)
                    && ((long & 0x77 == 0x67 && long & 0xf80 != 0)
                        || short & 0xf07f == 0x9002
                        || (architecture.word_bytes() == 4 && short & 0xe003 == 0x2001))
            }
            Architecture::CortexM => address & 1 == 1 && is_thumb_call(),
            Architecture::Arm if address & 1 == 1 => is_thumb_call(),
            // `bl`, and `blx` to an address or to a register.
            Architecture::Arm => word().is_some_and(|it| {
                it >> 24 & 15 == 11 || it >> 25 == 0x7d || it & 0x0fff_fff0 == 0x012f_ff30
            }),
            // `bl`, and `jirl` that links.
            Architecture::LoongArch64 => {
                word().is_some_and(|it| it >> 26 == 0x15 || it & 0xfc00_001f == 0x4c00_0001)
            }
            Architecture::Other => false,
        }
    }
}
