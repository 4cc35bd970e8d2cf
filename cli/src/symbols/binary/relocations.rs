//! The relocations that matter to names and stacks: those of debug information, and of branches.

use object::{Architecture, Relocation, RelocationFlags, RelocationKind, elf};

/// Some bits of a value: the lowest of them, how many, and where they lie in the field.
type Piece = (u8, u8, u8);

/// What a relocation makes of the bytes at its place.
#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    /// So many bits become the target, or get it added or taken off. With 0 they are a LEB128.
    Set(u8),
    Add(u8),
    Subtract(u8),
    /// So many bits become the distance to the target.
    Distance(u8),
    /// The distance is spread over an instruction of so many bytes.
    Branch(usize, &'static [Piece]),
    /// RISC-V's `auipc` and `jalr`.
    Pair,
    /// A loader changes so many bytes, in a way that no stack depends on.
    Other(usize),
}

impl Field {
    pub fn of(architecture: Architecture, relocation: &Relocation) -> Self {
        let special = match (architecture, relocation.flags()) {
            (Architecture::Aarch64, RelocationFlags::Elf { r_type }) => aarch64(r_type),
            (Architecture::Arm, RelocationFlags::Elf { r_type }) => arm(r_type),
            (Architecture::LoongArch64, RelocationFlags::Elf { r_type }) => loongarch(r_type),
            (Architecture::Riscv32 | Architecture::Riscv64, RelocationFlags::Elf { r_type }) => {
                riscv(r_type)
            }
            _ => None,
        };
        special.unwrap_or(match (relocation.kind(), relocation.size()) {
            (RelocationKind::None, _) => Self::Other(0),
            (_, 0) => Self::Other(4),
            (RelocationKind::Absolute, bits) => Self::Set(bits),
            (RelocationKind::Relative | RelocationKind::PltRelative, bits) => Self::Distance(bits),
            (_, bits) => Self::Other(bits.div_ceil(8).into()),
        })
    }

    pub fn length(self) -> usize {
        match self {
            Self::Set(bits) | Self::Add(bits) | Self::Subtract(bits) | Self::Distance(bits) => {
                bits.div_ceil(8).into()
            }
            Self::Branch(length, _) | Self::Other(length) => length,
            Self::Pair => 8,
        }
    }

    /// Changes the start of `bytes`, which lie at `place`. With `has_addend`, they hold one.
    pub fn apply(self, bytes: &mut [u8], place: u64, target: u64, has_addend: bool) -> Option<()> {
        const PAIR: &[Piece] = &[(0, 12, 52), (12, 20, 12)];
        let (mut length, mut pieces) = (self.length(), Vec::new());
        match self {
            Self::Set(0) | Self::Add(0) | Self::Subtract(0) => {
                length = bytes.iter().take(8).position(|byte| byte & 0x80 == 0)? + 1;
                pieces.extend((0..length as u8).map(|byte| (7 * byte, 7, 8 * byte)));
            }
            Self::Set(bits) | Self::Add(bits) | Self::Subtract(bits) | Self::Distance(bits) => {
                pieces.push((0, bits, 0));
            }
            Self::Branch(_, own) => pieces.extend(own),
            Self::Pair => pieces.extend(PAIR),
            Self::Other(_) => return None,
        }
        let (bytes, mut word) = (bytes.get_mut(..length)?, [0; 8]);
        word.get_mut(..length)?.copy_from_slice(bytes);
        let mut word = u64::from_le_bytes(word);
        let mask = |bits: u8| u64::MAX >> (64 - bits);
        let held: u64 =
            pieces.iter().map(|&(low, bits, at)| (word >> at & mask(bits)) << low).sum();
        // No more bits are stored than are held, so the addend's sign does not matter.
        let sum = target.wrapping_add(if has_addend { held } else { 0 });
        let distance = sum.wrapping_sub(place);
        let value = match self {
            Self::Add(_) => held.wrapping_add(target),
            Self::Subtract(_) => held.wrapping_sub(target),
            Self::Distance(_) | Self::Branch(..) => distance,
            // The lower part is signed.
            Self::Pair => distance.wrapping_add((distance & 0x800) << 1),
            Self::Set(_) | Self::Other(_) => sum,
        };
        for (low, bits, at) in pieces {
            word = word & !(mask(bits) << at) | (value >> low & mask(bits)) << at;
        }
        bytes.copy_from_slice(&word.to_le_bytes()[..length]);
        Some(())
    }
}

fn aarch64(kind: elf::RelocationType) -> Option<Field> {
    Some(match kind {
        elf::R_AARCH64_CALL26 | elf::R_AARCH64_JUMP26 => Field::Branch(4, &[(2, 26, 0)]),
        elf::R_AARCH64_CONDBR19 => Field::Branch(4, &[(2, 19, 5)]),
        elf::R_AARCH64_TSTBR14 => Field::Branch(4, &[(2, 14, 5)]),
        _ => return None,
    })
}

fn arm(kind: elf::RelocationType) -> Option<Field> {
    Some(match kind {
        elf::R_ARM_CALL | elf::R_ARM_JUMP24 | elf::R_ARM_PC24 => Field::Branch(4, &[(2, 24, 0)]),
        // Within 4 MiB, two further bits stay as the assembler has left them.
        elf::R_ARM_THM_PC22 | elf::R_ARM_THM_JUMP24 => {
            Field::Branch(4, &[(1, 11, 16), (12, 11, 0)])
        }
        elf::R_ARM_REL32 => Field::Distance(32),
        elf::R_ARM_PREL31 => Field::Distance(31),
        _ => return None,
    })
}

fn loongarch(kind: elf::RelocationType) -> Option<Field> {
    const BITS: [u8; 5] = [8, 16, 24, 32, 64];
    let bits =
        |first: elf::RelocationType| BITS.get(kind.0.checked_sub(first.0)? as usize).copied();
    Some(match kind {
        elf::R_LARCH_B16 => Field::Branch(4, &[(2, 16, 10)]),
        elf::R_LARCH_B21 => Field::Branch(4, &[(2, 16, 10), (18, 5, 0)]),
        elf::R_LARCH_B26 => Field::Branch(4, &[(2, 16, 10), (18, 10, 0)]),
        elf::R_LARCH_CALL36 => Field::Other(8),
        elf::R_LARCH_RELAX | elf::R_LARCH_ALIGN => Field::Other(0),
        elf::R_LARCH_ADD6 => Field::Add(6),
        elf::R_LARCH_SUB6 => Field::Subtract(6),
        elf::R_LARCH_ADD_ULEB128 => Field::Add(0),
        elf::R_LARCH_SUB_ULEB128 => Field::Subtract(0),
        _ => (bits(elf::R_LARCH_ADD8).map(Field::Add))
            .or(bits(elf::R_LARCH_SUB8).map(Field::Subtract))?,
    })
}

fn riscv(kind: elf::RelocationType) -> Option<Field> {
    const BITS: [u8; 4] = [8, 16, 32, 64];
    #[rustfmt::skip]
    const SHORT_JUMP: &[Piece] =
        &[(5, 1, 2), (1, 3, 3), (7, 1, 6), (6, 1, 7), (10, 1, 8), (8, 2, 9), (4, 1, 11), (11, 1, 12)];
    const SHORT_BRANCH: &[Piece] = &[(5, 1, 2), (1, 2, 3), (6, 2, 5), (3, 2, 10), (8, 1, 12)];
    let bits =
        |first: elf::RelocationType| BITS.get(kind.0.checked_sub(first.0)? as usize).copied();
    Some(match kind {
        elf::R_RISCV_CALL | elf::R_RISCV_CALL_PLT => Field::Pair,
        elf::R_RISCV_JAL => Field::Branch(4, &[(12, 8, 12), (11, 1, 20), (1, 10, 21), (20, 1, 31)]),
        elf::R_RISCV_BRANCH => Field::Branch(4, &[(11, 1, 7), (1, 4, 8), (5, 6, 25), (12, 1, 31)]),
        elf::R_RISCV_RVC_JUMP => Field::Branch(2, SHORT_JUMP),
        elf::R_RISCV_RVC_BRANCH => Field::Branch(2, SHORT_BRANCH),
        elf::R_RISCV_RELAX | elf::R_RISCV_ALIGN => Field::Other(0),
        elf::R_RISCV_32_PCREL => Field::Distance(32),
        elf::R_RISCV_SET6 => Field::Set(6),
        elf::R_RISCV_SET8 => Field::Set(8),
        elf::R_RISCV_SET16 => Field::Set(16),
        elf::R_RISCV_SET32 => Field::Set(32),
        elf::R_RISCV_SUB6 => Field::Subtract(6),
        elf::R_RISCV_SET_ULEB128 => Field::Set(0),
        elf::R_RISCV_SUB_ULEB128 => Field::Subtract(0),
        _ => (bits(elf::R_RISCV_ADD8).map(Field::Add))
            .or(bits(elf::R_RISCV_SUB8).map(Field::Subtract))?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The results are those of assemblers.
    #[test]
    fn a_branch_gets_its_distance() {
        for (field, before, distance, after) in [
            (aarch64(elf::R_AARCH64_CALL26), 0x9400_0000_u64, -8_i64, 0x97ff_fffe_u64),
            (arm(elf::R_ARM_CALL), 0xebff_fffe, 0x108, 0xeb00_0040),
            (arm(elf::R_ARM_THM_PC22), 0xfffe_f7ff, 0x1104, 0xf880_f001),
            (loongarch(elf::R_LARCH_B26), 0x5400_0000, -4, 0x57ff_ffff),
            (riscv(elf::R_RISCV_JAL), 0xef, -4, 0xffdf_f0ef),
            (riscv(elf::R_RISCV_BRANCH), 0x63, -4, 0xfe00_0ee3),
            (riscv(elf::R_RISCV_RVC_JUMP), 0xa001, -4, 0xbff5),
            (riscv(elf::R_RISCV_RVC_BRANCH), 0xc101, -4, 0xdd75),
            (riscv(elf::R_RISCV_CALL), 0x80e7_0000_0097, 0x1800, 0x8000_80e7_0000_2097),
        ] {
            let mut bytes = before.to_le_bytes();
            let target = 0x8000_u64.wrapping_add_signed(distance);
            field.unwrap().apply(&mut bytes, 0x8000, target, true).unwrap();
            assert_eq!(u64::from_le_bytes(bytes), after, "{before:#x}");
        }
    }

    #[test]
    fn a_difference_of_two_addresses_fits_a_short_field() {
        for (bits, before, after) in [(6, [0x40, 9], [0x45, 9]), (0, [0x80, 0], [0x85, 0])] {
            let mut bytes = before;
            Field::Set(bits).apply(&mut bytes, 0, 0x1000_0103, false);
            Field::Subtract(bits).apply(&mut bytes, 0, 0x1000_00fe, false);
            assert_eq!(bytes, after);
        }
    }
}
