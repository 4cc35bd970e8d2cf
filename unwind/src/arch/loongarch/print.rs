//! The text of LoongArch's integer and privileged instructions.

use super::Bits;

/// The first opcode of a run, how many bits lie below it, the operands, and each one's name.
///
/// `d`, `j` and `k` are registers. A number is `s` or `u`, for its sign, with its place and width;
/// `w` is a signed count of words, `p` one more than its bits say, and `b` a branch's distance with so many more bits.
#[rustfmt::skip]
const RUNS: &[(u32, u32, &str, &str)] = &[
    (0x0000_1000, 10, "d j", "clo.w clz.w cto.w ctz.w clo.d clz.d cto.d ctz.d revb.2h revb.4h \
        revb.2w revb.d revh.2w revh.d bitrev.4b bitrev.8b bitrev.w bitrev.d ext.w.h ext.w.b \
        rdtimel.w rdtimeh.w rdtime.d cpucfg"),
    (0x0004_0000, 17, "d j k p15:2", "alsl.w alsl.wu"),
    (0x0008_0000, 17, "d j k u15:2", "bytepick.w"),
    (0x000c_0000, 18, "d j k u15:3", "bytepick.d"),
    (0x0010_0000, 15, "d j k", "add.w add.d sub.w sub.d slt sltu maskeqz masknez nor and or xor \
        orn andn sll.w srl.w sra.w sll.d srl.d sra.d - - rotr.w rotr.d mul.w mulh.w mulh.wu \
        mul.d mulh.d mulh.du mulw.d.w mulw.d.wu div.w mod.w div.wu mod.wu div.d mod.d div.du \
        mod.du"),
    (0x002a_0000, 15, "u0:15", "break dbcl syscall"),
    (0x002c_0000, 17, "d j k p15:2", "alsl.d"),
    (0x0040_8000, 15, "d j u10:5", "slli.w - - - - - - - srli.w - - - - - - - srai.w - - - - - - \
        - rotri.w"),
    (0x0041_0000, 16, "d j u10:6", "slli.d - - - srli.d - - - srai.d - - - rotri.d"),
    (0x0080_0000, 22, "d j u16:6 u10:6", "bstrins.d bstrpick.d"),
    (0x0200_0000, 22, "d j s10:12", "slti sltui addi.w addi.d lu52i.d"),
    (0x0340_0000, 22, "d j u10:12", "andi ori xori"),
    (0x0400_0000, 24, "d j u10:14", "csrxchg"),
    (0x0600_0000, 22, "u0:5 j s10:12", "cacop"),
    (0x0640_0000, 18, "d j u10:8", "lddir"),
    (0x0644_0000, 18, "j u10:8", "ldpte"),
    (0x0648_0000, 10, "d j", "iocsrrd.b iocsrrd.h iocsrrd.w iocsrrd.d iocsrwr.b iocsrwr.h \
        iocsrwr.w iocsrwr.d"),
    (0x0648_2000, 10, "", "tlbclr tlbflush tlbsrch tlbrd tlbwr tlbfill ertn"),
    (0x0648_8000, 15, "u0:15", "idle"),
    (0x0649_8000, 15, "u0:5 j k", "invtlb"),
    (0x1000_0000, 26, "d j s10:16", "addu16i.d"),
    (0x1400_0000, 25, "d s5:20", "lu12i.w lu32i.d pcaddi pcalau12i pcaddu12i pcaddu18i"),
    (0x2000_0000, 24, "d j w10:14", "ll.w sc.w ll.d sc.d ldptr.w stptr.w ldptr.d stptr.d"),
    (0x2800_0000, 22, "d j s10:12", "ld.b ld.h ld.w ld.d st.b st.h st.w st.d ld.bu ld.hu ld.wu"),
    (0x3800_0000, 18, "d j k", "ldx.b ldx.h ldx.w ldx.d stx.b stx.h stx.w stx.d ldx.bu ldx.hu \
        ldx.wu"),
    (0x3860_0000, 15, "d k j", "amswap.w amswap.d amadd.w amadd.d amand.w amand.d amor.w amor.d \
        amxor.w amxor.d ammax.w ammax.d ammin.w ammin.d ammax.wu ammax.du ammin.wu ammin.du \
        amswap_db.w amswap_db.d amadd_db.w amadd_db.d amand_db.w amand_db.d amor_db.w amor_db.d \
        amxor_db.w amxor_db.d ammax_db.w ammax_db.d ammin_db.w ammin_db.d ammax_db.wu \
        ammax_db.du ammin_db.wu ammin_db.du"),
    (0x3872_0000, 15, "u0:15", "dbar ibar"),
    (0x4000_0000, 26, "j b0:5", "beqz bnez"),
    (0x4c00_0000, 26, "d j w10:16", "jirl"),
    (0x5000_0000, 26, "b0:10", "b bl"),
    (0x5800_0000, 26, "j d w10:16", "beq bne blt bge bltu bgeu"),
];

const REGISTERS: &str = "zero ra tp sp a0 a1 a2 a3 a4 a5 a6 a7 t0 t1 t2 t3 t4 t5 t6 t7 t8 r21 fp s0 s1 \
                         s2 s3 s4 s5 s6 s7 s8";

pub(super) fn print(bytes: &[u8]) -> Option<String> {
    let bits = Bits(u32::from_le_bytes(*bytes.first_chunk()?));
    let in_run = |&(first, shift, operands, names): &(u32, u32, &'static str, &'static str)| {
        let name = names.split(' ').nth((bits.0.checked_sub(first)? >> shift) as usize);
        Some((name.filter(|&name| name != "-")?, operands))
    };
    let (name, operands) = match (bits.0, bits.registers()) {
        (0x0340_0000, _) => ("nop", ""),
        (0x4c00_0020, _) => ("ret", ""),
        (0x0015_0000..0x0015_8000, [_, _, 0]) => ("move", "d j"),
        (0x0400_0000..0x0500_0000, [_, 0, _]) => ("csrrd", "d u10:14"),
        (0x0400_0000..0x0500_0000, [_, 1, _]) => ("csrwr", "d u10:14"),
        (0x0060_0000..0x0080_0000, _) if bits.0 & 0x8000 == 0 => ("bstrins.w", "d j u16:5 u10:5"),
        (0x0060_0000..0x0080_0000, _) => ("bstrpick.w", "d j u16:5 u10:5"),
        _ => RUNS.iter().find_map(in_run)?,
    };
    let operands = operands.split_whitespace().map(|operand| print_operand(bits, operand));
    let operands: Vec<String> = operands.collect::<Option<_>>()?;
    Some(format!("{name} {}", operands.join(", ")).trim_end().to_owned())
}

fn print_operand(bits: Bits, operand: &str) -> Option<String> {
    if let Some(index) = "djk".find(operand) {
        return Some(format!("${}", REGISTERS.split(' ').nth(bits.registers()[index].into())?));
    }
    let (shift, width) = operand[1..].split_once(':')?;
    let (shift, width): (u32, u32) = (shift.parse().ok()?, width.parse().ok()?);
    let unsigned = bits.0 >> shift & !(u32::MAX << width);
    Some(match &operand[..1] {
        "s" => bits.signed(shift, width).to_string(),
        "w" => (4 * bits.signed(shift, width)).to_string(),
        "b" => bits.distance(width).to_string(),
        "p" => (unsigned + 1).to_string(),
        _ => format!("{unsigned:#x}"),
    })
}
