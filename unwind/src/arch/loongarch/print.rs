//! The text of LoongArch's instructions, but for vectors and binary translation.

use super::Bits;

/// The first opcode of a run, how many bits lie below it, the operands, and each one's name.
///
/// `d`, `j` and `k` are registers, and as capitals the FPU's. `f`, `c` and `r` with a place and width are
/// one of its registers, flags or control registers. A number is `s` or `u`, for its sign, with its place and width;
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
    (0x0024_0000, 15, "d j k", "crc.w.b.w crc.w.h.w crc.w.w.w crc.w.d.w crcc.w.b.w crcc.w.h.w \
        crcc.w.w.w crcc.w.d.w"),
    (0x002a_0000, 15, "u0:15", "break dbcl syscall hvcl"),
    (0x002c_0000, 17, "d j k p15:2", "alsl.d"),
    (0x0040_8000, 15, "d j u10:5", "slli.w - - - - - - - srli.w - - - - - - - srai.w - - - - - - \
        - rotri.w"),
    (0x0041_0000, 16, "d j u10:6", "slli.d - - - srli.d - - - srai.d - - - rotri.d"),
    (0x0080_0000, 22, "d j u16:6 u10:6", "bstrins.d bstrpick.d"),
    (0x0100_8000, 15, "D J K", "fadd.s fadd.d - - fsub.s fsub.d - - fmul.s fmul.d - - fdiv.s fdiv.d \
        - - fmax.s fmax.d - - fmin.s fmin.d - - fmaxa.s fmaxa.d - - fmina.s fmina.d - - fscaleb.s \
        fscaleb.d - - fcopysign.s fcopysign.d"),
    (0x0114_0400, 10, "D J", "fabs.s fabs.d - - fneg.s fneg.d - - flogb.s flogb.d - - fclass.s \
        fclass.d - - fsqrt.s fsqrt.d - - frecip.s frecip.d - - frsqrt.s frsqrt.d - - frecipe.s \
        frecipe.d - - frsqrte.s frsqrte.d - - fmov.s fmov.d"),
    (0x0114_a400, 10, "D j", "movgr2fr.w movgr2fr.d movgr2frh.w"),
    (0x0114_b400, 10, "d J", "movfr2gr.s movfr2gr.d movfrh2gr.s"),
    (0x0114_c000, 10, "r0:5 j", "movgr2fcsr"),
    (0x0114_c800, 10, "d r5:5", "movfcsr2gr"),
    (0x0114_d000, 10, "c0:3 J", "movfr2cf"),
    (0x0114_d400, 10, "D c5:3", "movcf2fr"),
    (0x0114_d800, 10, "c0:3 j", "movgr2cf"),
    (0x0114_dc00, 10, "d c5:3", "movcf2gr"),
    (0x0119_1800, 10, "D J", "fcvt.s.d - - fcvt.d.s"),
    (0x011a_0400, 10, "D J", "ftintrm.w.s ftintrm.w.d - - - - - - ftintrm.l.s ftintrm.l.d - - - - - - \
        ftintrp.w.s ftintrp.w.d - - - - - - ftintrp.l.s ftintrp.l.d - - - - - - ftintrz.w.s \
        ftintrz.w.d - - - - - - ftintrz.l.s ftintrz.l.d - - - - - - ftintrne.w.s ftintrne.w.d - - - - \
        - - ftintrne.l.s ftintrne.l.d - - - - - - ftint.w.s ftint.w.d - - - - - - ftint.l.s ftint.l.d"),
    (0x011d_1000, 10, "D J", "ffint.s.w - ffint.s.l - ffint.d.w - ffint.d.l"),
    (0x011e_4400, 10, "D J", "frint.s frint.d"),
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
    (0x0810_0000, 20, "D J K f15:5", "fmadd.s fmadd.d - - fmsub.s fmsub.d - - fnmadd.s fnmadd.d - - \
        fnmsub.s fnmsub.d"),
    (0x0c10_0000, 15, "c0:3 J K", COMPARISONS),
    (0x0c20_0000, 15, "c0:3 J K", COMPARISONS),
    (0x0d00_0000, 18, "D J K c15:3", "fsel"),
    (0x1000_0000, 26, "d j s10:16", "addu16i.d"),
    (0x1400_0000, 25, "d s5:20", "lu12i.w lu32i.d pcaddi pcalau12i pcaddu12i pcaddu18i"),
    (0x2000_0000, 24, "d j w10:14", "ll.w sc.w ll.d sc.d ldptr.w stptr.w ldptr.d stptr.d"),
    (0x2800_0000, 22, "d j s10:12", "ld.b ld.h ld.w ld.d st.b st.h st.w st.d ld.bu ld.hu ld.wu"),
    (0x2ac0_0000, 22, "u0:5 j s10:12", "preld"),
    (0x2b00_0000, 22, "D j s10:12", "fld.s fst.s fld.d fst.d"),
    (0x3800_0000, 18, "d j k", "ldx.b ldx.h ldx.w ldx.d stx.b stx.h stx.w stx.d ldx.bu ldx.hu \
        ldx.wu"),
    (0x382c_0000, 15, "u0:5 j k", "preldx"),
    (0x3830_0000, 18, "D j k", "fldx.s fldx.d fstx.s fstx.d"),
    (0x3858_0000, 15, "d k j", "amcas.b amcas.h amcas.w amcas.d amcas_db.b amcas_db.h amcas_db.w \
        amcas_db.d amswap.b amswap.h amadd.b amadd.h amswap_db.b amswap_db.h amadd_db.b amadd_db.h"),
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

const COMPARISONS: &str = "caf saf clt slt ceq seq cle sle cun sun cult sult cueq sueq cule sule cne sne - - \
                           cor sor - - cune sune";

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
        (0x4800_0000..0x4c00_0000, [_, 0..8, _]) => ("bceqz", "c5:3 b0:5"),
        (0x4800_0000..0x4c00_0000, [_, 8..16, _]) => ("bcnez", "c5:3 b0:5"),
        _ => RUNS.iter().find_map(in_run)?,
    };
    let name: String = match bits.0 >> 20 {
        0xc1 => format!("fcmp.{name}.s"),
        0xc2 => format!("fcmp.{name}.d"),
        _ => name.to_owned(),
    };
    let operands = operands.split_whitespace().map(|operand| print_operand(bits, operand));
    let operands: Vec<String> = operands.collect::<Option<_>>()?;
    Some(format!("{name} {}", operands.join(", ")).trim_end().to_owned())
}

fn float_register(number: u32) -> String {
    match number {
        ..8 => format!("$fa{number}"),
        8..24 => format!("$ft{}", number - 8),
        _ => format!("$fs{}", number - 24),
    }
}

fn print_operand(bits: Bits, operand: &str) -> Option<String> {
    if let Some(index) = "djk".find(operand) {
        return Some(format!("${}", REGISTERS.split(' ').nth(bits.registers()[index].into())?));
    }
    if let Some(index) = "DJK".find(operand) {
        return Some(float_register(bits.registers()[index].into()));
    }
    let (shift, width) = operand[1..].split_once(':')?;
    let (shift, width): (u32, u32) = (shift.parse().ok()?, width.parse().ok()?);
    let unsigned = bits.0 >> shift & !(u32::MAX << width);
    Some(match &operand[..1] {
        "s" => bits.signed(shift, width).to_string(),
        "w" => (4 * bits.signed(shift, width)).to_string(),
        "b" => bits.distance(width).to_string(),
        "f" => float_register(unsigned),
        "c" => format!("$fcc{unsigned}"),
        "r" => format!("$fcsr{unsigned}"),
        "p" => (unsigned + 1).to_string(),
        _ => format!("{unsigned:#x}"),
    })
}
