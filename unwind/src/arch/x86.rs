//! x86_64 and i386.

pub mod sixteen;
mod traps;

use yaxpeax_arch::LengthedInstruction as _;

use super::cpu::bit;
use super::{Arch, Cpu, CpuModel, Opcodes, Paging, Privilege, Registers, SignalFrame, X86State};
use crate::code::Effect::{self, Add, Clobber, Compare, Load, PushConstant, Store};
use crate::code::{Control, Instruction, Target};

pub const X86_64: &Arch = &Arch {
    name: "x86_64",
    family: "x86_64",
    word: 8,
    registers: 17,
    sp: 7,
    fp: 6,
    return_address: 16,
    // Windows also saves rsi and rdi, and the processor saves rsp at a trap.
    saved: &[16, 6, 3, 12, 13, 14, 15, 4, 5, 7],
    signal_frame: Some(SignalFrame {
        // mov rax, 15; syscall
        way_back: &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05],
        offset: 40,
        registers: &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7],
    }),
    decode: long_mode::decode,
    #[cfg(feature = "print")]
    print: long_mode::print,
    ..*I386
};

pub const I386: &Arch = &Arch {
    name: "i386",
    family: "i386",
    word: 4,
    registers: 9,
    sp: 4,
    fp: 5,
    other_fp: None,
    return_address: 8,
    has_link: false,
    signs_addresses: false,
    mode_bits: 0,
    saved: &[8, 5, 3, 6, 7],
    record: 0,
    signal_frame: None,
    hardware_frame: None,
    alignment: 1,
    call_lengths: &[5, 6, 2, 3, 4, 7, 8],
    may_be_call: |bytes| bytes.starts_with(&[0xe8]),
    decode: protected_mode::decode,
    #[cfg(feature = "print")]
    print: protected_mode::print,
    system_call_before: |bytes| match bytes {
        [.., 0xcd, number] => Some((2, number)),
        [.., 0x0f, 0x05 | 0x34] => Some((2, 0)),
        _ => None,
    },
    wakes_masked: false,
    unmasks_late: true,
};

/// x86_64's DWARF numbers, by those that instructions use. On i386 they are the same.
pub(crate) const DWARF_NUMBERS: [u8; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
/// What points at the table of a library's slots, on i386.
const EBX: u8 = 3;

#[derive(Clone, Copy)]
enum Operand {
    Whole(u8),
    /// Less than all of a general register.
    Part(u8),
    Constant(i64),
    At(u8, i64),
    Absolute(u64),
    Other,
}

/// The decoder has a set of types for each mode, with mostly the same names in them.
macro_rules! mode {
    ($mode:ident, $arch:ident, $whole:ident, $counts:pat, [$($wide:ident)?], [$($push_all:pat, $pop_all:pat)?]) => {
        mod $mode {
            use yaxpeax_x86::$mode::Opcode::*;
            use yaxpeax_x86::$mode::{InstDecoder, Operand as Decoded, RegSpec, register_class};

            use super::Operand::*;
            use super::*;

            fn register(register: RegSpec) -> Operand {
                let index = register.num() % 16;
                let number = if $arch.word == 8 { DWARF_NUMBERS[index as usize] } else { index };
                match register.class() {
                    register_class::$whole => Whole(number),
                    // These have the numbers of the stack pointer and the three after it.
                    register_class::B if index >= 4 => Other,
                    class if [register_class::D, register_class::W].contains(&class) => Part(number),
                    class if class.width() == 1 => Part(number),
                    _ => Other,
                }
            }

            pub(super) fn operand(decoded: Decoded, next: u64) -> Operand {
                let at = |base: RegSpec, offset: i32| match register(base) {
                    Whole(base) => At(base, offset.into()),
                    Part(_) => Other,
                    // The only other base is the program counter.
                    _ => Absolute($arch.add(next, offset.into())),
                };
                match decoded {
                    Decoded::Register { reg } => register(reg),
                    Decoded::ImmediateI8 { imm } => Constant(imm.into()),
                    Decoded::ImmediateI16 { imm } => Constant(imm.into()),
                    Decoded::ImmediateU16 { imm } => Constant(imm.into()),
                    Decoded::ImmediateI32 { imm } => Constant(imm.into()),
                    $(Decoded::$wide { imm } => Constant(imm),)?
                    Decoded::MemDeref { base } => at(base, 0),
                    Decoded::Disp { base, disp } => at(base, disp),
                    Decoded::AbsoluteU32 { addr } => Absolute(addr.into()),
                    _ => Other,
                }
            }

            #[cfg(feature = "print")]
            pub(super) fn print(bytes: &[u8]) -> Option<String> {
                Some(InstDecoder::default().decode_slice(bytes).ok()?.to_string())
            }

            pub(super) fn decode(bytes: &[u8], address: u64) -> Option<Instruction> {
                let decoded = InstDecoder::default().decode_slice(bytes).ok()?;
                let length = decoded.len().to_const() as u8;
                let (next, word) = ($arch.add(address, length.into()), $arch.word as i64);
                let [first, second] = [0, 1].map(|index| match decoded.operand_present(index) {
                    true => operand(decoded.operand(index), next),
                    false => Other,
                });
                let (sp, fp) = ($arch.sp, $arch.fp);
                let goes = |control: Control| Instruction::new(length, control, []);
                let does = |effects: &[Effect]| {
                    Instruction::new(length, Control::Next, effects.iter().copied())
                };
                let move_sp = |offset: i64| Add { to: sp, from: sp, offset };
                let store = |register: u8| Store { register, base: sp, offset: 0 };
                let load = |register: u8| Load { register, base: sp, offset: 0 };
                let target = match first {
                    Constant(distance) => Target::Address($arch.add(next, distance)),
                    Absolute(slot) => Target::Slot(slot),
                    At(EBX, offset) if word == 4 => Target::InTable(offset),
                    _ => Target::Computed,
                };
                Some(match (decoded.opcode(), first, second) {
                    // How i386 code reads its own address: a push, not a call.
                    (CALL, Constant(0), _) if word == 4 => does(&[move_sp(-word)]),
                    (CALL, ..) => goes(Control::Call(target)),
                    (CALLF, ..) => goes(Control::Call(Target::Computed)),
                    (JMP, ..) => goes(Control::Jump(target)),
                    (JMPF, ..) => goes(Control::Jump(Target::Computed)),
                    (opcode, Constant(distance), _)
                        if opcode.is_jcc() || matches!(opcode, LOOP | LOOPZ | LOOPNZ | $counts) =>
                    {
                        goes(Control::Branch($arch.add(next, distance)))
                    }
                    (RETURN, ..) => goes(Control::Return),
                    (RETF | IRET | IRETD | IRETQ | UIRET | SYSRET | SYSEXIT | RSM, ..) => {
                        goes(Control::ReturnFromTrap)
                    }
                    (NOP, ..) => goes(Control::Padding),
                    (ENDBR64 | ENDBR32, ..) => goes(Control::LandingPad),
                    (HLT | MWAIT | MWAITX | UMWAIT | TPAUSE, ..) => goes(Control::Halt),
                    (UD0 | UD1 | UD2, ..) => goes(Control::Stop),
                    (INT, ..) if length == 1 => goes(Control::Stop),
                    (STI, ..) => goes(Control::Unmask),
                    (POPF, ..) => Instruction::new(length, Control::Unmask, [move_sp(word)]),

                    (PUSH, Whole(register), _) => does(&[move_sp(-word), store(register)]),
                    (PUSH, Constant(value), _) => does(&[move_sp(-word), PushConstant(value)]),
                    (PUSH | PUSHF, ..) => does(&[move_sp(-word)]),
                    (POP, Whole(register), _) => does(&[load(register), move_sp(word)]),
                    (POP, ..) => does(&[move_sp(word)]),
                    $(
                        ($push_all, ..) => does(&[move_sp(-8 * word)]),
                        ($pop_all, ..) => does(&[move_sp(8 * word), Clobber(fp)]),
                    )?
                    (LEAVE, ..) => {
                        does(&[Add { to: sp, from: fp, offset: 0 }, load(fp), move_sp(word)])
                    }
                    (ENTER, Constant(locals), _) => {
                        let set_fp = Add { to: fp, from: sp, offset: 0 };
                        does(&[move_sp(-word), store(fp), set_fp, move_sp(-locals)])
                    }
                    (ADD, Whole(to), Constant(offset)) => does(&[Add { to, from: to, offset }]),
                    (SUB, Whole(to), Constant(by)) => does(&[Add { to, from: to, offset: by.wrapping_neg() }]),
                    (LEA, Whole(to), At(from, offset)) => does(&[Add { to, from, offset }]),
                    (MOV, Whole(to), Whole(from)) => does(&[Add { to, from, offset: 0 }]),
                    (MOV, Whole(register), At(base, offset)) => {
                        does(&[Load { register, base, offset }])
                    }
                    (MOV, At(base, offset), Whole(register)) => {
                        does(&[Store { register, base, offset }])
                    }
                    (MOV | LEA | XCHG, Whole(to) | Part(to), _) | (XCHG, _, Whole(to)) if to == sp => {
                        let other = [first, second].into_iter().find_map(|operand| match operand {
                            Whole(other) if other != sp && decoded.opcode() == XCHG => Some(Clobber(other)),
                            _ => None,
                        });
                        let effects = [Clobber(sp), Effect::SwitchStack].into_iter().chain(other);
                        Instruction::new(length, Control::Next, effects)
                    }
                    (CMP, Whole(one), Whole(other)) => does(&[Compare(one), Compare(other)]),
                    (CMP, Whole(one), _) | (CMP, _, Whole(one)) => does(&[Compare(one)]),
                    (CMP | TEST | BT | MUL | DIV | IDIV, ..) => does(&[]),
                    (XCHG | XADD | MULX, Whole(one) | Part(one), Whole(other) | Part(other)) => {
                        does(&[Clobber(one), Clobber(other)])
                    }
                    (XCHG | XADD, _, Whole(written) | Part(written))
                    | (_, Whole(written) | Part(written), _) => does(&[Clobber(written)]),
                    _ => does(&[]),
                })
            }
        }
    };
}

mode!(long_mode, X86_64, Q, JRCXZ | JECXZ, [ImmediateI64], []);
mode!(protected_mode, I386, D, JECXZ | JCXZ, [], [PUSHA | PUSHAD, POPA | POPAD]);

pub const X86_64_CPU: &CpuModel =
    &CpuModel { arch: X86_64, narrower: Some(I386), stub_name: "i386:x86-64", ..*I386_CPU };
pub const I386_CPU: &CpuModel = &CpuModel {
    arch: I386,
    narrower: None,
    stub_name: "i386",
    own_register: "cr0",
    other_registers: "",
    needs_monitor: false,
    is_pc: true,
    opcodes: OPCODES,
    read: read_cpu,
};

fn read_cpu(registers: &Registers<'_>) -> Option<(Cpu, Paging)> {
    let get = |name: &str| registers.get(name);
    let (ip, flags) = (get("rip").or(get("eip"))?, get("eflags")?);
    let (cs, cr0, cr3) = (get("cs")?, get("cr0")?, get("cr3")?);
    let (is_real_mode, is_virtual_8086) = (!bit(cr0, 0), bit(flags, 17));
    let has_no_descriptors = is_real_mode || is_virtual_8086;
    let arch = if bit(get("efer")?, 10) { X86_64 } else { I386 };
    // The stub's order is that of the CPU, and DWARF's that of the mode.
    let numbers: &[u8] = match (registers.model.arch.word, arch.word) {
        (8, 8) => &[0, 3, 2, 1, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15],
        (8, _) => &[0, 3, 1, 2, 6, 7, 5, 4],
        _ => &[0, 1, 2, 3, 4, 5, 6, 7],
    };
    let privilege =
        if cs & 3 == 3 && !has_no_descriptors { Privilege::User } else { Privilege::Kernel };
    let selectors = [cs, get("ss")?];
    let (bases, is_16_bit) = match arch.word {
        _ if has_no_descriptors => (selectors.map(|selector| selector << 4), true),
        8 => ([0, 0], false),
        _ => (
            ["cs_base", "ss_base"].map(|name| get(name).unwrap_or(0)),
            get("cs_flags").is_some_and(|flags| !bit(flags, 22)),
        ),
    };
    let (is_paging, has_page_tables) = (bit(cr0, 31), cr3 != 0);
    let x86 = X86State { is_real_mode, is_paging, has_page_tables, is_16_bit, selectors, bases };
    let mut cpu = registers.cpu(Some(arch), numbers.iter().copied(), ip, privilege, !bit(flags, 9));
    cpu.x86 = Some(x86);
    let tables = [cr0, cr3, get("cr4")?, 0];
    cpu.system = (!x86.is_segmented()).then(|| traps::system(registers, arch, privilege, tables));
    Some((cpu, Paging { arch, registers: tables, hypervisor: None }))
}

/// Where a pattern has 0xc0 in the byte after the opcode, both operands are registers.
const OPCODES: &Opcodes = &Opcodes {
    prefixes: b"\x26\x2e\x36\x3e\x64\x65\x66\x67\xf2\xf3@ABCDEFGHIJKLMNO",
    harmless: &[
        [!0, 0, 1],                // `inc` and `dec`, which in 64 bits are prefixes
        [0xc0c4, 0xc000, 0],       // arithmetic
        [0xc6, 0x04, 0],           // with a constant and `eax`
        [0xc0f8, 0xc080, 0],       // with a constant; `test`, `xchg`
        [0xc0fc, 0xc088, 0],       // `mov`
        [0xff, 0x8d, 0],           // `lea`
        [0xf8, 0x90, 0],           // `nop`, `xchg`
        [0xfe, 0x98, 0],           // extending `eax`
        [0xfe, 0xa8, 0],           // `test`
        [0xf0, 0xb0, 0],           // `mov` of a constant
        [0xc0fe, 0xc0c6, 0],       // the same
        [0xc0fe, 0xc0c0, 0],       // shifts
        [0xc0fc, 0xc0d0, 0],       // the same
        [0xc0ff, 0xc063, 0],       // `movsxd`
        [0xc0fd, 0xc069, 0],       // `imul`
        [0xe0fe, 0xc0f6, 0],       // `test`, `not`, `neg`
        [0xf0fe, 0xe0f6, 0],       // `mul`
        [0xf0fe, 0xc0fe, 0],       // `inc`, `dec`
        [0xfeff, 0x1e0f, 0],       // `endbr`, `nop`
        [0xc0_f0ff, 0xc0_400f, 0], // `cmov`
        [0xc0_f0ff, 0xc0_900f, 0], // `set`
        [0xc0_ffff, 0xc0_af0f, 0], // `imul`
        [0xc0_f6ff, 0xc0_b60f, 0], // `movzx`, `movsx`
    ],
    naps: &[[0xff, 0xf4, 0], [0xff_ffff, 0xc9_010f, 0], [0xffff, 0xfeeb, 0]],
    repeat_prefixes: b"\xf2\xf3",
    // `ins`, `outs`, `movs`, `cmps`, `stos`, `lods` and `scas`. QEMU writes twice for the first.
    repeatable: &[
        [0xfe, 0x6c, 2],
        [0xfe, 0x6e, 1],
        [0xfe, 0xa4, 2],
        [0xfe, 0xa6, 2],
        [0xfe, 0xaa, 1],
        [0xfe, 0xac, 1],
        [0xfe, 0xae, 1],
    ],
};
