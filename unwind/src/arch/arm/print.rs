//! The text of an instruction: the decoder's, but for the few that it lacks or mistakes.

use yaxpeax_arm::armv7::{Opcode, Operand};

use super::decode::by_crate;
use super::float;

/// It names the wrong mode in `srs` and in another mode's registers.
fn by_decoder(bytes: &[u8], is_thumb: bool) -> Option<String> {
    let decoded = by_crate(bytes, is_thumb)?;
    let is_banked = |operand: &Operand| matches!(operand, Operand::BankedReg(..));
    let names_mode =
        matches!(decoded.opcode, Opcode::SRS(..)) || decoded.operands.iter().any(is_banked);
    (!names_mode).then(|| decoded.to_string())
}

pub(super) fn arm(bytes: &[u8]) -> Option<String> {
    let bits: u32 = u32::from_le_bytes(*bytes.first_chunk()?);
    let hint: u32 = bits.wrapping_sub(0xe320_f000);
    match ["nop", "yield", "wfe", "wfi", "sev"].get(hint as usize) {
        Some(&name) => Some(name.to_owned()),
        None => float::print(bits).or_else(|| by_decoder(bytes, false)),
    }
}

pub(super) fn thumb(bytes: &[u8]) -> Option<String> {
    let special = |number: u8| match number {
        8..=11 => Some(["msp", "psp", "msplim", "psplim"][usize::from(number) - 8]),
        16..=20 => Some(
            ["primask", "basepri", "basepri_max", "faultmask", "control"][usize::from(number) - 16],
        ),
        5 => Some("ipsr"),
        _ => None,
    };
    // A Cortex-M numbers its special registers in bits that other CPUs leave clear.
    match *bytes {
        [0xef, 0xf3, number @ 1..=31, to @ 0x80..=0x8f, ..] => {
            Some(format!("mrs r{}, {}", to & 15, special(number)?))
        }
        [from @ 0x80..=0x8f, 0xf3, number @ 1..=31, 0x88, ..] => {
            Some(format!("msr {}, r{}", special(number)?, from & 15))
        }
        [0x7f, 0xe9, 0x7f, 0xe9, ..] => Some("sg".to_owned()),
        [a, b @ 0xec..=0xee, c, d, ..] if d & 0xe == 0xa => {
            float::print(u32::from_le_bytes([c, d, a, b]))
        }
        _ => by_decoder(bytes, true),
    }
}
